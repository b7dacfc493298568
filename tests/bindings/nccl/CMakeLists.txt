add_library(stand_in_nccl SHARED stand_in_nccl.cc)
weft_expose_folder(stand_in_nccl tests)
target_link_libraries(stand_in_nccl PRIVATE weft_preload)

weft_test(nccl_front_end_test THREADS SOURCES front_end_test.cc scalar_test.cc stand_in_gpu.cc windows_test.cc
          USES weft_nccl_front stand_in_nccl weft_collectives)
foreach(function prepare plan alloc free register all_reduce reduce_scatter reduce all_gather all_to_all gather scatter
                 broadcast)
  target_link_options(nccl_front_end_test PRIVATE LINKER:--wrap=weft_${function})
endforeach()

# The real NCCL, on a GPU.
if(TARGET weft-nccl)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT TARGET weft-nccl OR NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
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
