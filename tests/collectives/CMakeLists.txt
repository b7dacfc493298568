add_library(weft_test_plans STATIC EXCLUDE_FROM_ALL jobs.cc)
target_link_libraries(weft_test_plans PUBLIC weft_test_harness weft_plan_tools weft_topology_tools)

weft_test(planning_test
  SOURCES bounds_test.cc nccl_model_test.cc numbers_test.cc planner_test.cc simulator_test.cc sweep_test.cc
          tuning_table_test.cc verifier_test.cc verify/symbolic_rank.cc verify/symbols.cc verify/verifier.cc
          wire_bounds_test.cc
  USES weft_test_plans weft_plan_published weft_topology_tools)
weft_test(plan_allocation_test SOURCES allocation_test.cc USES weft_test_plans)
weft_test(plan_command_test SOURCES plan_command_test.cc plan_mesh_test.cc plan_step_test.cc
          USES weft_test_plans nlohmann_json::nlohmann_json)
add_dependencies(plan_command_test weft_command)
