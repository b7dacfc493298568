pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0)
pkg_check_modules(pmix QUIET pmix)
include(bootstrap/sources.cmake)
include(host/kernels.cmake)

add_library(weft_headers INTERFACE)
target_include_directories(weft_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)

weft_module(runtime
  SOURCES
    communicator.cc health.cc job_topology.cc join.cc planning.cc set_up.cc shared_buffers.cc split.cc
    recorder.cc shrink.cc
    verdict.cc watchdog.cc
    api/arguments.cc api/transfers.cc
    engine/backoff.cc engine/engine.cc engine/mesh.cc engine/transfer_waits.cc
    inquiry/audit.cc inquiry/inquiry.cc inquiry/roll_call.cc inquiry/spread.cc inquiry/transfer_audit.cc
    ${weft_bootstrap_sources}
    host/call_runner.cc host/conveyor.cc host/exchange.cc host/executor.cc host/step_runner.cc
    ${weft_host_kernel_sources}
  USES weft_headers weft_collectives weft_control weft_transport PkgConfig::highway)
target_compile_definitions(weft_runtime PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(host/simd_copy.cc host/simd_fold.cc
                            PROPERTIES COMPILE_DEFINITIONS "${weft_highway_targets}")

# conda-forge has pmix.pc in one package, and the headers in another.
if(pmix_FOUND AND EXISTS ${pmix_INCLUDEDIR}/pmix.h)
  target_sources(weft_runtime PRIVATE bootstrap/pmix_bootstrap.cc)
  target_include_directories(weft_runtime SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  set_source_files_properties(bootstrap/pmix_bootstrap.cc PROPERTIES
                              COMPILE_DEFINITIONS WEFT_PMIX_LIBRARY="${pmix_LIBDIR}/libpmix.so.2")
else()
  message(WARNING "No PMIx with headers on PKG_CONFIG_PATH: this build will not start under mpirun or srun")
  target_sources(weft_runtime PRIVATE bootstrap/without_pmix.cc)
endif()

if(WEFT_HAS_CUDA)
  target_sources(weft_runtime PRIVATE
    cuda/backends.cc cuda/batches.cc cuda/block_budget.cc cuda/call_tracker.cc cuda/device_team.cc cuda/executor.cc
    cuda/failure_relay.cc cuda/gpu_survey.cc cuda/local_step.cc cuda/nccl_backend.cc cuda/nccl_comms.cc
    cuda/nccl_watchdog.cc cuda/plan_runner.cc cuda/staged_operations.cc cuda/staging.cc cuda/stream_order.cc
    cuda/direct_exchange.cc cuda/direct_rail.cc cuda/rounds.cc cuda/stream_starter.cc
    cuda/graph_order.cc cuda/replay_marks.cc cuda/stream_hold.cc)
  set(kernels
    cuda/fold_kernel.cu cuda/mark_kernel.cu cuda/packet_kernel.cu cuda/pipeline_kernel.cu cuda/probe_kernel.cu
    cuda/transfer_kernel.cu)
  target_sources(weft_runtime PRIVATE ${kernels})
  set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(weft_runtime PRIVATE cuda/without_cuda.cc)
endif()

add_library(weft SHARED api/calls.cc api/life_cycle.cc)
add_library(weft::weft ALIAS weft)
target_link_libraries(weft PRIVATE weft_runtime)
find_path(WEFT_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(WEFT_NVTX_INCLUDE_DIR)
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_NVTX_INCLUDE_DIR})
  target_compile_definitions(weft PRIVATE WEFT_HAS_NVTX)
endif()
target_include_directories(weft PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# nodelete: a watchdog thread and a fork handler may outlive a dlclose.
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
