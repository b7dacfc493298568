pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0)
pkg_check_modules(pmix QUIET pmix)
include(bootstrap/sources.cmake)
include(host/kernels/sources.cmake)

add_library(weft_headers INTERFACE)
target_include_directories(weft_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)

weft_module(runtime
  SOURCES
    api/arguments.cc call/call_label.cc call/shared_buffers.cc
    comm/directory_tree.cc comm/introductions.cc comm/join.cc comm/network_start.cc
    monitor/call_log.cc monitor/hang_detector.cc monitor/health.cc monitor/liveness_check.cc
    monitor/mismatch_detector.cc monitor/mismatch_vote.cc
    monitor/recorder.cc monitor/signature_check.cc monitor/spread.cc monitor/transfer_check.cc monitor/verdict.cc
    monitor/watchdog.cc
    progress/backoff.cc progress/engine.cc progress/peer_links.cc progress/transfer_waits.cc
    host/call_runner.cc host/exchange.cc host/executor.cc host/landings.cc host/step_runner.cc
    host/mailbox_check.cc host/transfer_cursor.cc
    host/moe/combine.cc host/moe/dispatch.cc host/moe/moe_runner.cc host/moe/record_stream.cc host/moe/route.cc
    host/simd/norm.cc host/simd/rows.cc host/simd/wire.cc
    ${weft_host_kernel_sources}
  USES weft_headers weft_collectives weft_control weft_transport PkgConfig::highway
  PRIVATE_USES weft_bootstrap)
target_compile_definitions(weft_runtime PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(host/simd/copy.cc host/simd/fold.cc host/simd/rows.cc host/simd/wire.cc
                            PROPERTIES COMPILE_DEFINITIONS "${weft_highway_targets}")

# conda-forge has pmix.pc in one package, and the headers in another.
if(pmix_FOUND AND EXISTS ${pmix_INCLUDEDIR}/pmix.h)
  target_sources(weft_runtime PRIVATE bootstrap/rendezvous/pmix.cc)
  target_include_directories(weft_runtime SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  set_source_files_properties(bootstrap/rendezvous/pmix.cc PROPERTIES
                              COMPILE_DEFINITIONS WEFT_PMIX_LIBRARY="${pmix_LIBDIR}/libpmix.so.2")
else()
  message(WARNING "No PMIx with headers on PKG_CONFIG_PATH: this build will not start under mpirun or srun")
  target_sources(weft_runtime PRIVATE bootstrap/rendezvous/without_pmix.cc)
endif()

# What only libweft has, but for the kernels. The tests link it a second time, for their simulated GPU machine.
add_library(weft_api OBJECT api/calls.cc api/failures.cc api/fused_arguments.cc api/life_cycle.cc api/moe_arguments.cc
                            api/requests.cc api/transfers.cc comm/communicator.cc comm/shrink.cc comm/split.cc)
target_link_libraries(weft_api PUBLIC weft_runtime)

add_library(weft SHARED)
add_library(weft::weft ALIAS weft)
target_link_libraries(weft PRIVATE weft_api)

if(WEFT_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cc cuda/backends/*.cc cuda/backends/peer/*.cc cuda/stream/*.cc)
  list(FILTER cuda_sources EXCLUDE REGEX without_cuda)
  target_sources(weft_api PRIVATE ${cuda_sources})
  file(GLOB kernels CONFIGURE_DEPENDS cuda/kernels/*.cu cuda/kernels/*/*.cu)
  target_sources(weft PRIVATE ${kernels})
  set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(weft_api PRIVATE cuda/without_cuda.cc)
endif()

find_path(WEFT_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(WEFT_NVTX_INCLUDE_DIR)
  target_include_directories(weft_api SYSTEM PRIVATE ${WEFT_NVTX_INCLUDE_DIR})
  target_compile_definitions(weft_api PRIVATE WEFT_HAS_NVTX)
endif()
target_include_directories(weft PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# nodelete: a watchdog thread and a fork handler may outlive a dlclose.
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
