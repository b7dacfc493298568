pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(formats REQUIRED IMPORTED_TARGET GLOBAL pugixml yaml-cpp)

# The catalogue is compiled in, so that an installation can move.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalogue/catalogue.json)
file(READ catalogue/catalogue.json catalogue)
file(CONFIGURE OUTPUT generated/built_in_catalogue.inc CONTENT "R\"json(@catalogue@)json\"\n" @ONLY)

# This target is linked into libweft, and so into other people's programs: it links nothing but hwloc and fmt.
weft_module(topology
  SOURCES
    affinity.cc hardware.cc host_type.cc hwloc_object.cc json.cc json_codec.cc json_writer.cc
    notation.cc placement.cc switch_levels.cc team.cc tier_rates.cc tiers.cc topology.cc validate.cc
    catalogue/catalogue.cc catalogue/catalogue_json.cc catalogue/fat_tree.cc catalogue/presets.cc
    live/discover.cc live/hwloc.cc live/network.cc live/nvml.cc live/processors.cc live/sysfs.cc live/verbs.cc
  USES weft_support
  PRIVATE_USES PkgConfig::hwloc nlohmann_json::nlohmann_json)
target_include_directories(weft_topology PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# What only the weft command needs: other programs' files, the switch fabric, and reports.
add_library(weft_topology_tools STATIC
  host_list.cc infiniband_builder.cc leaf_groups.cc merge.cc merge_hardware.cc names.cc run_program.cc warnings.cc
  check/cabling.cc check/host.cc check/peers.cc
  probe/infiniband.cc probe/lldp.cc
  read/hwloc_xml.cc read/ibnetdiscover.cc read/nccl_xml.cc read/nvidia_smi.cc read/paste.cc read/read.cc
  read/slurm_builder.cc read/slurm_conf.cc read/slurm_yaml.cc read/xml.cc
  write/describe.cc write/draw_cluster.cc write/draw_host.cc write/graph.cc write/host_text.cc write/report.cc
  write/slurm.cc)
target_link_libraries(weft_topology_tools PUBLIC weft_topology PRIVATE PkgConfig::formats)

# Nothing here is on the path of a call.
target_compile_options(weft_topology PRIVATE -O1)
target_compile_options(weft_topology_tools PRIVATE -O1)
