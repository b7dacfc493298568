# All of `weft check` but its options and its start-up, which need a launcher.
add_library(weft_check STATIC
  crew.cc find_layout.cc interrupt.cc passes.cc
  judge/blame.cc judge/coverage.cc judge/expectation.cc judge/figures.cc judge/health.cc judge/history.cc
  judge/inventory.cc judge/judge.cc judge/missing_gpus.cc judge/network.cc judge/network_fault.cc
  probe/counters.cc probe/cpu_watch.cc probe/gpu_sensors.cc probe/health_monitor.cc probe/host.cc probe/pci.cc
  probe/versions.cc probe/wire.cc probe/worker.cc
  report/baseline.cc report/json.cc report/page.cc report/provenance.cc report/summary.cc report/text.cc
  survey/flows.cc survey/hosts.cc survey/rails.cc survey/schedule.cc survey/survey.cc)
target_compile_definitions(weft_check PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
weft_expose_folder(weft_check tools)
target_link_libraries(weft_check PUBLIC weft_html weft_transport PRIVATE nlohmann_json::nlohmann_json)
if(WEFT_HAS_CUDA)
  target_sources(weft_check PRIVATE probe/gpu.cc)
else()
  target_sources(weft_check PRIVATE probe/without_cuda.cc)
endif()
# Only the probes need speed.
weft_cold(weft_check)
set_source_files_properties(probe/host.cc probe/wire.cc PROPERTIES COMPILE_OPTIONS -O2)
