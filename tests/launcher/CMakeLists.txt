# These tests are about processes, which ThreadSanitizer does not follow.
if(WEFT_SANITIZE STREQUAL thread)
  set_target_properties(weft_proto weft_launcher weft_status weft_subcommands weft_command PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

add_executable(scenario scenario.cc)
target_link_libraries(scenario PRIVATE weft_test_job)
set_target_properties(scenario PROPERTIES WEFT_CUDART CUDA::cudart)

weft_test(launcher_test SOURCES diagnosis_test.cc helpers.cc placement_test.cc session_test.cc status_test.cc
                        streams_test.cc trust_test.cc waits_test.cc USES weft_launcher weft_proto)
if(NOT WEFT_SANITIZE) # these mostly wait, for deadlines and for other launchers
  target_sources(launcher_test PRIVATE failover_test.cc hangs_test.cc launchers_test.cc limits_test.cc
                                       live_test.cc outages_test.cc restore_test.cc run_test.cc soak_test.cc)
endif()
add_dependencies(launcher_test deadlock scenario stand_in_nvml survive_a_loss weft_command)
weft_on_simulated_gpus(launcher_test *GpuHangs.*:GpuLive.*:GpuRestore.*)
target_compile_definitions(launcher_test PRIVATE STAND_IN_NVML="$<TARGET_FILE:stand_in_nvml>")

if(WEFT_NVTX_INCLUDE_DIR)
  add_library(stand_in_profiler MODULE stand_in_profiler.cc)
  target_include_directories(stand_in_profiler SYSTEM PRIVATE ${WEFT_NVTX_INCLUDE_DIR})
  add_dependencies(launcher_test stand_in_profiler)
endif()
