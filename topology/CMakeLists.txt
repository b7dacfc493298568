pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(formats REQUIRED IMPORTED_TARGET GLOBAL pugixml yaml-cpp)

# The catalogue is compiled in, so that an installation can move.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalogue/catalogue.json)
file(READ catalogue/catalogue.json catalogue)
file(CONFIGURE OUTPUT generated/built_in_catalogue.inc CONTENT "R\"json(@catalogue@)json\"\n" @ONLY)

# This target is linked into libweft, and so into other people's programs: it links nothing but hwloc and fmt.
weft_module(topology
  SOURCES
    catalogue/catalogue.cc catalogue/catalogue_json.cc
    discover/discover.cc discover/hwloc.cc discover/hwloc_object.cc discover/network.cc discover/nvml.cc
    discover/processors.cc discover/sysfs.cc discover/verbs.cc
    model/affinity.cc model/assumptions.cc model/hardware.cc model/host_type.cc model/notation.cc
    model/placement.cc model/switch_levels.cc model/team.cc model/tier_rates.cc model/tiers.cc
    model/topology.cc model/uplink_load.cc model/validate.cc
  USES weft_support
  PRIVATE_USES PkgConfig::hwloc weft_json)
target_include_directories(weft_topology PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# What only the weft command needs: topology files, presets, the switch fabric, and reports.
add_library(weft_topology_tools STATIC
  host_list.cc json.cc leaf_groups.cc
  catalogue/fat_tree.cc catalogue/presets.cc
  check/cabling.cc check/host.cc check/peers.cc check/warnings.cc
  probe/infiniband.cc probe/lldp.cc probe/run_program.cc
  read/assumption_notes.cc read/hwloc_xml.cc read/ibnetdiscover.cc read/infiniband_builder.cc read/merge.cc
  read/merge_hardware.cc read/names.cc read/nccl_xml.cc read/nvidia_smi.cc read/paste.cc read/read.cc
  read/slurm_builder.cc read/slurm_conf.cc read/slurm_yaml.cc read/xml.cc
  write/describe.cc write/draw_cluster.cc write/draw_host.cc write/draw_racks.cc write/graph.cc
  write/host_text.cc write/picture.cc write/report.cc write/slurm.cc)
target_link_libraries(weft_topology_tools PUBLIC weft_topology PRIVATE weft_json PkgConfig::formats)

weft_cold(weft_topology weft_topology_tools)
