add_library(stand_in_nccl SHARED stand_in_nccl.cc)
weft_expose_folder(stand_in_nccl tests)
target_link_libraries(stand_in_nccl PRIVATE weft_preload)

weft_test(nccl_front_end_test THREADS SOURCES front_end_test.cc scalar_test.cc stand_in_gpu.cc windows_test.cc
          USES weft_nccl_front stand_in_nccl weft_collectives)
foreach(function private_prepare_beside_nccl plan alloc free register all_reduce reduce_scatter reduce all_gather
                 all_to_all gather scatter broadcast)
  target_link_options(nccl_front_end_test PRIVATE LINKER:--wrap=weft_${function})
endforeach()

if(NOT TARGET weft-nccl)
  return()
endif()

# The libraries that are installed, over the stand-in under NCCL's names.
add_library(stand_in_as_nccl SHARED stand_in_nccl.cc)
set_target_properties(stand_in_as_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
add_library(nccl_profiler MODULE profiler.cc)
set_target_properties(nccl_profiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(nccl_loader loader.cc)
target_link_libraries(nccl_loader PRIVATE weft_transport)
foreach(target stand_in_as_nccl nccl_profiler nccl_loader)
  weft_expose_folder(${target} tests)
  target_link_libraries(${target} PRIVATE weft_preload ${CMAKE_DL_LIBS})
endforeach()
# The front end's dlsym under flags that put code after a function's last call.
add_library(instrumented_dlsym MODULE ${PROJECT_SOURCE_DIR}/bindings/nccl/dlsym.cc
                                      ${PROJECT_SOURCE_DIR}/bindings/nccl/library.cc)
set_target_properties(instrumented_dlsym PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(instrumented_dlsym PRIVATE weft_preload ${CMAKE_DL_LIBS})
target_compile_options(instrumented_dlsym PRIVATE -finstrument-functions -fstack-protector-all
                       $<TARGET_PROPERTY:weft_nccl_dlsym,COMPILE_OPTIONS>)
weft_test(nccl_loading_test SOURCES loading_test.cc)
target_compile_definitions(nccl_loading_test PRIVATE FRONT_END="$<TARGET_FILE:weft-nccl>"
                           STAND_IN="$<TARGET_FILE:stand_in_as_nccl>" PROFILER="$<TARGET_FILE:nccl_profiler>"
                           INSTRUMENTED="$<TARGET_FILE:instrumented_dlsym>")
add_dependencies(nccl_loading_test front_ends stand_in_as_nccl nccl_profiler nccl_loader instrumented_dlsym)

# The real NCCL, on a GPU.
find_program(PYTHON3 python3)
if(PYTHON3)
  foreach(case jax cupy ctypes ctypes-by-path ctypes-on-library-path)
    add_test(NAME NcclFrontEndOnGpu.${case}
             COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/frameworks.py ${PROJECT_BINARY_DIR}/lib ${case})
    set_tests_properties(NcclFrontEndOnGpu.${case} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
                         ENVIRONMENT ${weft_test_environment})
  endforeach()
endif()

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  return()
endif()
add_executable(nccl_scenarios program.cc)
weft_expose_folder(nccl_scenarios bindings)
weft_expose_folder(nccl_scenarios transport/nccl)
target_include_directories(nccl_scenarios SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(nccl_scenarios PRIVATE ${NCCL_LIBRARY} CUDA::cudart_static)
add_dependencies(nccl_scenarios weft-nccl weft_command)

function(weft_nccl_scenario scenario report)
  add_test(NAME NcclFrontEndOnGpu.${scenario}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_gpu.sh ${PROJECT_BINARY_DIR} ${scenario} ${report})
  set_tests_properties(NcclFrontEndOnGpu.${scenario} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
                       ENVIRONMENT ${weft_test_environment})
endfunction()
weft_nccl_scenario(graph "took 1 and passed on 0")
weft_nccl_scenario(group "took 2 and passed on 2")
weft_nccl_scenario(non-blocking "took 2 and passed on 2")
weft_nccl_scenario(split "took 2 and passed on 1")
weft_nccl_scenario(configured "took 1 and passed on 1")
weft_nccl_scenario(window "took 5 and passed on 0")
weft_nccl_scenario(abort "took 2 and passed on 0")
