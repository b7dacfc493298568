add_library(weft_topology_exercise STATIC EXCLUDE_FROM_ALL exercise.cc)
weft_expose_folder(weft_topology_exercise tests)
target_link_libraries(weft_topology_exercise PUBLIC weft_topology_tools)

if(WEFT_SANITIZE MATCHES fuzzer)
  add_custom_target(fuzzers)
  foreach(reader read_nccl_xml read_hwloc_xml read_nvidia_smi read_ibnetdiscover read_ibnetdiscover_ports
                 read_slurm_conf read_slurm_yaml from_json read_inventory)
    add_executable(fuzz_${reader} fuzz.cc)
    target_compile_definitions(fuzz_${reader} PRIVATE WEFT_FUZZ_READER=${reader})
    target_link_libraries(fuzz_${reader} PRIVATE weft_topology_exercise -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${reader})
  endforeach()
  return()
endif()

add_library(stand_in_nvml SHARED EXCLUDE_FROM_ALL stand_in_nvml.cc)
weft_expose_folder(stand_in_nvml topology)
set_target_properties(stand_in_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)

weft_test(topology_test
  SOURCES assumptions_test.cc bad_input_test.cc core_test.cc fabric_test.cc host_test.cc nvml_test.cc output_test.cc
          picture_test.cc preset_test.cc readers_test.cc warnings_test.cc
  USES weft_topology_exercise PkgConfig::formats)
add_dependencies(topology_test stand_in_nvml weft_command)
target_compile_definitions(topology_test PRIVATE STAND_IN_NVML_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/nvml")

find_path(NVML_INCLUDE_DIR nvml.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NVML_INCLUDE_DIR)
  target_include_directories(topology_test SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
endif()
