weft_test(bench_test SOURCES bench_test.cc on_gpu_test.cc race_test.cc saved_tuning_test.cc tune_test.cc
          USES weft_test_job weft_tune nlohmann_json::nlohmann_json)
add_dependencies(bench_test weft_command)
weft_on_simulated_gpus(bench_test ${weft_gpu_tests})
weft_test(command_test SOURCES completion_test.cc released_test.cc usage_test.cc
          USES weft_check nlohmann_json::nlohmann_json)
add_dependencies(command_test weft_command)
add_subdirectory(check)
