add_library(slow_sleep MODULE slow_sleep.cc)
target_compile_options(slow_sleep PRIVATE -fno-sanitize=all)
target_link_options(slow_sleep PRIVATE -fno-sanitize=all)

weft_test(check_test
          SOURCES blame_test.cc command_test.cc expectation_test.cc health_test.cc page_test.cc simulation.cc wire_test.cc
          USES weft_check nlohmann_json::nlohmann_json)
target_compile_definitions(check_test PRIVATE WEFT_SLOW_SLEEP="$<TARGET_FILE:slow_sleep>"
                           STAND_IN_NVML_FOLDER="$<TARGET_FILE_DIR:stand_in_nvml>")
add_dependencies(check_test weft_command slow_sleep stand_in_nvml)
# The harness and the check each have an Outcome.
set_source_files_properties(command_test.cc health_test.cc page_test.cc PROPERTIES UNITY_GROUP real_runs)
set_source_files_properties(blame_test.cc expectation_test.cc simulation.cc wire_test.cc PROPERTIES UNITY_GROUP simulated)
set_target_properties(check_test PROPERTIES UNITY_BUILD_MODE GROUP)

add_executable(check_campaign EXCLUDE_FROM_ALL campaign.cc)
target_link_libraries(check_campaign PRIVATE weft_test_harness GTest::gtest_main nlohmann_json::nlohmann_json)
add_dependencies(check_campaign weft_command)
