# All but the calls to CUDA, for which the tests have a stand-in.
add_library(weft_nccl_front OBJECT EXCLUDE_FROM_ALL
  allocations.cc call.cc call_config.cc communicator.cc entry_points.cc errors.cc group.cc library.cc scalar.cc
  windows.cc)
target_link_libraries(weft_nccl_front PUBLIC weft_preload Threads::Threads ${CMAKE_DL_LIBS})

if(WEFT_HAS_CUDA)
  weft_front_end(weft-nccl gpu.cc)
  target_link_libraries(weft-nccl PRIVATE weft_nccl_front CUDA::cudart_static)
  add_dependencies(front_ends weft-nccl)
  install(TARGETS weft-nccl)
endif()
