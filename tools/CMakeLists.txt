# What `weft bench` shares with the comparisons in benchmarks/.
add_library(weft_bench STATIC bench/host_bed.cc bench/measure.cc bench/reference.cc bench/traffic.cc
                              bench/workload.cc collective_names.cc)
weft_expose_folder(weft_bench tools)
weft_expose_folder(weft_bench runtime/api)
target_link_libraries(weft_bench PUBLIC weft weft_collectives)
if(WEFT_HAS_CUDA)
  target_sources(weft_bench PRIVATE bench/cuda_bed.cc bench/nccl.cc)
  target_link_libraries(weft_bench PUBLIC weft_transport)
else()
  target_sources(weft_bench PRIVATE bench/without_cuda.cc)
endif()

add_subdirectory(html)
add_subdirectory(check)
add_subdirectory(plan)

# How `weft tune` judges its times, apart so that tests can give it made-up ones.
add_library(weft_tune STATIC tune/race.cc)
weft_expose_folder(weft_tune tools)
target_link_libraries(weft_tune PUBLIC weft_collectives)

# Apart, because the launcher's Call and Progress are not the runtime's.
add_library(weft_status STATIC status/command.cc status/json.cc status/overview.cc status/prometheus.cc
                               status/screen.cc status/terminal.cc status/text.cc)
weft_expose_folder(weft_status tools)
target_link_libraries(weft_status PUBLIC weft_launcher CLI11::CLI11 nlohmann_json::nlohmann_json)
weft_cold(weft_status)

add_library(weft_subcommands OBJECT
  bench/algorithms.cc bench/command.cc bench/layer.cc bench/moe.cc bench/norm.cc bench/options.cc
  bench/page.cc bench/pairs.cc
  bench/rank_threads.cc bench/report.cc
  check/command.cc check/job.cc
  topo/live.cc topo/topo.cc
  tune/command.cc tune/report.cc tune/table_file.cc
  main.cc info.cc moe_options.cc output_file.cc run.cc)
weft_expose_folder(weft_subcommands tools)
target_link_libraries(weft_subcommands PUBLIC
  weft_bench weft_check weft_launcher weft_plan weft_runtime weft_status weft_topology_tools weft_tune
  CLI11::CLI11 nlohmann_json::nlohmann_json)
if(WEFT_HAS_CUDA)
  string(REPLACE ";" " " architectures "${CMAKE_CUDA_ARCHITECTURES}")
  set(cuda_build "${CMAKE_CUDA_COMPILER_VERSION} for ${architectures}")
endif()
target_compile_definitions(weft_subcommands PRIVATE WEFT_CUDA_BUILD="${cuda_build}" WEFT_PMIX_BUILD="${pmix_VERSION}")
weft_cold(weft_subcommands)
add_subdirectory(completion)
add_executable(weft_command)
target_link_libraries(weft_command PRIVATE weft_subcommands)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
