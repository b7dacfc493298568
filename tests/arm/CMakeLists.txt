# The fold and the host kernels, built for aarch64 and run under qemu-user. That checks arithmetic and NEON code,
# not memory ordering. Only headers are taken from this machine's packages, so no Arm library is needed.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
project(weft_arm_tests LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/WeftCompiler.cmake)
include(${root}/runtime/host/kernels/sources.cmake)

set(googletest /usr/src/googletest/googletest)
set(test_sources ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc
                 ${root}/tests/runtime/host/fold_test.cc ${root}/tests/runtime/host/kernels_test.cc
                 ${root}/collectives/collective.cc)
set_source_files_properties(${test_sources} PROPERTIES COMPILE_OPTIONS "-O0;-w")

add_executable(arm_test ${test_sources} ${weft_host_kernel_sources}
                        ${root}/tools/bench/reference.cc ${root}/tools/bench/traffic.cc ${root}/tools/bench/workload.cc)
target_include_directories(arm_test PRIVATE ${root} ${googletest} ${googletest}/include)
target_compile_definitions(arm_test PRIVATE FMT_HEADER_ONLY HWY_COMPILE_ONLY_STATIC)
target_link_options(arm_test PRIVATE -static)

enable_testing()
add_test(NAME Arm.FoldAndKernels COMMAND arm_test)
