weft_module(collectives
  SOURCES
    candidates.cc collective.cc gpu_candidates.cc gpu_kernel_plan.cc job_model.cc kernel_plan.cc norm_plan.cc
    planner.cc transfer_plan.cc tuning_table.cc
    cost/hops.cc cost/nccl_model.cc cost/rounds_cost.cc cost/schedule_cost.cc
    moe/plan.cc
    patterns/butterfly.cc patterns/all_pairs.cc patterns/dissemination.cc patterns/lanes.cc patterns/parts.cc
    patterns/ring.cc patterns/route.cc patterns/trees.cc
    schedule/cursor.cc schedule/grouping.cc schedule/schedule.cc schedule/step_writer.cc
  USES weft_topology
  PRIVATE_USES weft_json)
# What only `weft plan` needs.
add_library(weft_plan_tools STATIC cost/simulator.cc cost/traffic.cc moe/cost.cc)
target_link_libraries(weft_plan_tools PUBLIC weft_collectives)

# These are not on the path of a call, and are slow to optimise.
set_source_files_properties(tuning_table.cc cost/traffic.cc PROPERTIES COMPILE_OPTIONS -O0)
# Their stages have the same names.
set_source_files_properties(patterns/dissemination.cc patterns/lanes.cc patterns/parts.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
