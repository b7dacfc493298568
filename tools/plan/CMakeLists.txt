add_library(weft_plan STATIC
  assumptions.cc call.cc command.cc comparison.cc csv.cc groups.cc job.cc mesh.cc report.cc sharing.cc step.cc
  text.cc timing.cc)
weft_expose_folder(weft_plan tools)
target_link_libraries(weft_plan PUBLIC weft_bench weft_plan_tools weft_runtime weft_topology_tools CLI11::CLI11
                                       nlohmann_json::nlohmann_json)
weft_cold(weft_plan)
