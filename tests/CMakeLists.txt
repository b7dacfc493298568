find_package(GTest REQUIRED)
include(GoogleTest)

# Tests are many and run briefly, so they are compiled for a short build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

add_library(weft_test_harness STATIC harness/cluster.cc harness/process.cc)
weft_expose_folder(weft_test_harness tests)
target_link_libraries(weft_test_harness PUBLIC weft_support GTest::gtest GTest::gmock)
target_compile_definitions(weft_test_harness PUBLIC
  WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  WEFT_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

add_library(weft_test_main STATIC harness/main.cc)
target_link_libraries(weft_test_main PUBLIC weft_test_harness)
# Jobs' records and saved tuning tables stay apart from the user's own.
set(weft_test_environment XDG_STATE_HOME=${PROJECT_BINARY_DIR}/state)
target_compile_definitions(weft_test_main PRIVATE WEFT_TEST_STATE="${PROJECT_BINARY_DIR}/state")

option(WEFT_COVERAGE "Count the lines of runtime/cuda that run" OFF)
if(WEFT_COVERAGE)
  target_compile_options(weft_api PRIVATE --coverage -O0)
  target_link_options(weft_api INTERFACE --coverage)
endif()

# The tests link CUDA's shared runtime, so that the same programs run on real GPUs and on simulated ones.
# The simulated machine has the functions of CUDA 13.
set(weft_simulated ${PROJECT_BINARY_DIR}/simulated)
if(WEFT_HAS_CUDA AND CUDAToolkit_VERSION_MAJOR GREATER_EQUAL 13)
  set(weft_has_simulator ON)
else()
  message(STATUS "No CUDA 13: the GPU tests will not run on simulated GPUs")
endif()

# weft_on_simulated_gpus(<program> <filter> [<property> <value>]...) runs those of its tests a second time, where none
# may be skipped.
function(weft_on_simulated_gpus name filter)
  if(NOT weft_has_simulator)
    return()
  endif()
  add_dependencies(${name} simulated_machine)
  set_property(TARGET ${name} PROPERTY CROSSCOMPILING_EMULATOR env SKIPS_FAIL=1 ${weft_simulated}/run)
  gtest_discover_tests(${name} TEST_PREFIX Simulated. TEST_FILTER ${filter} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 900 ENVIRONMENT ${weft_test_environment} ${ARGN})
  set_property(TARGET ${name} PROPERTY CROSSCOMPILING_EMULATOR)
endfunction()
# All that need a GPU, but for those that need UCX to read its memory, or take too long there.
set(weft_gpu_tests "OnGpu.*:*/cuda*:*/kernels:*/trays:*/nccl*:*/staged-*OverUcx:*UcxMoves*:*OverManyCalls")

# weft_test(<name> SOURCES ... [USES ...] [THREADS]) makes one GoogleTest program.
# THREADS puts it in the ThreadSanitizer run.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "THREADS" "" "SOURCES;USES")
  if(WEFT_SANITIZE STREQUAL thread AND NOT arg_THREADS)
    set(exclude EXCLUDE_FROM_ALL)
  endif()
  add_executable(${name} ${exclude} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE weft_test_main ${arg_USES})
  set_target_properties(${name} PROPERTIES WEFT_CUDART CUDA::cudart)
  if(NOT exclude)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES TIMEOUT 300 ENVIRONMENT ${weft_test_environment})
  endif()
endfunction()

# Jobs of threads or forked processes that use the public API, on host or GPU memory.
add_library(weft_test_job STATIC harness/checked_call.cc harness/checked_moe.cc harness/every_call.cc harness/device.cc
                                 harness/forced_algorithm.cc harness/job.cc)
foreach(function all_reduce reduce_scatter all_gather broadcast)
  target_link_options(weft_test_job INTERFACE LINKER:--wrap=weft_${function})
endforeach()
target_link_libraries(weft_test_job PUBLIC weft_test_harness weft_bench PRIVATE weft_runtime)
if(WEFT_HAS_CUDA)
  target_compile_definitions(weft_test_job PUBLIC WEFT_HAS_CUDA)
endif()

add_subdirectory(bindings)
add_subdirectory(collectives)
add_subdirectory(control)
add_subdirectory(deploy)
add_subdirectory(install)
add_subdirectory(launcher)
add_subdirectory(runtime)
if(weft_has_simulator)
  add_subdirectory(simulator)
endif()
add_subdirectory(tools)
add_subdirectory(support)
add_subdirectory(topology)
add_subdirectory(transport)
