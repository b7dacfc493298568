# The simulated GPU machine. build/simulated/ is laid out like an installation: under its `run` script, a
# program that links the shared CUDA runtime finds simulated GPUs, and a libweft whose kernels run on them.
find_package(Boost REQUIRED COMPONENTS context)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${weft_simulated}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${weft_simulated}/lib)
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_UNITY_BUILD OFF)
add_compile_options(-O2 -fno-strict-aliasing)

set(cudart libcudart.so.${CUDAToolkit_VERSION_MAJOR})
file(CONFIGURE OUTPUT versions.map CONTENT "${cudart} { global: *; };")
add_library(simulated_cuda SHARED block.cc graphs.cc machine.cc memory.cc scheduler.cc streams.cc)
weft_expose_folder(simulated_cuda tests)
target_include_directories(simulated_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(simulated_cuda PRIVATE weft_support Boost::context)
target_link_options(simulated_cuda PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cudart SOVERSION ${CUDAToolkit_VERSION_MAJOR} UNITY_BUILD ON)
configure_file(run ${weft_simulated}/run COPYONLY)
file(MAKE_DIRECTORY ${weft_simulated}/lib)
file(CREATE_LINK ${cudart} ${weft_simulated}/lib/libcuda.so.1 SYMBOLIC)
file(CREATE_LINK ../../tests/topology/nvml/libnvidia-ml.so.1 ${weft_simulated}/lib/libnvidia-ml.so.1 SYMBOLIC)

add_library(simulated_nccl SHARED nccl.cc)
weft_expose_folder(simulated_nccl transport/nccl)
target_link_libraries(simulated_nccl PRIVATE simulated_cuda weft_collectives)
set_target_properties(simulated_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
# As in NCCL's profiling interface, each function has a second name.
file(READ nccl.cc source)
string(REGEX MATCHALL "\n(Result|const char\\*) nccl[A-Za-z]+" functions "${source}")
list(TRANSFORM functions REPLACE ".* (.*)" "LINKER:--defsym=p\\1=\\1")
target_link_options(simulated_nccl PRIVATE ${functions})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS nccl.cc)

weft_front_end(simulated_front_end ${PROJECT_SOURCE_DIR}/bindings/nccl/gpu.cc)
target_link_libraries(simulated_front_end PRIVATE weft_nccl_front weft_nccl_dlsym simulated_cuda)
set_target_properties(simulated_front_end PROPERTIES OUTPUT_NAME weft-nccl)

# weft_for_simulator(<target>) compiles its sources as the host's, with the twin of memory_ops.cuh.
function(weft_for_simulator target)
  target_include_directories(${target} BEFORE PRIVATE twin)
  target_link_libraries(${target} PRIVATE weft_runtime simulated_cuda)
  set_target_properties(${target} PROPERTIES WEFT_CUDART simulated_cuda CXX_VISIBILITY_PRESET hidden)
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  # nvcc checks them for warnings.
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-O1;-w")
endfunction()

get_target_property(kernels weft SOURCES)
list(FILTER kernels INCLUDE REGEX "\\.cu$")
add_library(simulated_kernels OBJECT ${kernels})
weft_for_simulator(simulated_kernels)
target_compile_options(simulated_kernels PRIVATE $<$<BOOL:${WEFT_COVERAGE}>:--coverage>)

# A rank that leaves by _exit() must be able to save the library's coverage.
file(READ ${PROJECT_SOURCE_DIR}/runtime/exports.map exports)
string(REPLACE "local:" "__gcov_dump; local:" exports "${exports}")
file(CONFIGURE OUTPUT exports.map CONTENT "@exports@" @ONLY)

# weft_simulated_library(<target> [SOURCE]) makes a libweft. The source replaces the product's file of the same name.
function(weft_simulated_library target)
  cmake_path(GET ARGN FILENAME replaced)
  set(objects "$<TARGET_OBJECTS:weft_api>;$<TARGET_OBJECTS:simulated_kernels>")
  add_library(${target} SHARED ${ARGN} "$<FILTER:${objects},EXCLUDE,/${replaced}.o$>")
  weft_for_simulator(${target})
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  target_link_options(${target} PRIVATE "$<$<BOOL:${WEFT_COVERAGE}>:--coverage;-u__gcov_dump>")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME weft SOVERSION 0)
endfunction()
weft_simulated_library(simulated_weft)

add_executable(simulated_command)
target_link_libraries(simulated_command PRIVATE weft_subcommands)
set_target_properties(simulated_command PROPERTIES OUTPUT_NAME weft WEFT_CUDART simulated_cuda)

add_custom_target(simulated_machine)
add_dependencies(simulated_machine simulated_command simulated_front_end simulated_nccl simulated_weft stand_in_nvml)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_executable(simulated_test front_end_test.cc links_test.cc machines_test.cc racks_test.cc simulator_test.cu
                              ../runtime/cuda/device_api_test.cc ../runtime/cuda/ring_kernel.cu)
weft_for_simulator(simulated_test)
target_compile_options(simulated_test PRIVATE -O0)
set_source_files_properties(simulator_test.cu PROPERTIES COMPILE_OPTIONS -w)
target_link_libraries(simulated_test PRIVATE weft_test_main weft_test_job)
add_dependencies(simulated_test front_ends)
weft_on_simulated_gpus(simulated_test *-LargestDomain.*:Racks.*)
# A hundred ranks would starve whatever ran beside them.
weft_on_simulated_gpus(simulated_test Racks.* RUN_SERIAL ON)

add_test(NAME Simulated.EveryKernel COMMAND ${weft_simulated}/run weft run -n 3 -- $<TARGET_FILE:every_kernel>)
set_tests_properties(Simulated.EveryKernel PROPERTIES TIMEOUT 300 ENVIRONMENT ${weft_test_environment})

include(mutants.cmake)
