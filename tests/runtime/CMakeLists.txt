weft_test(host_kernels_test SOURCES host/fold_test.cc host/kernels_test.cc USES weft_runtime weft_bench)
weft_test(threads_test THREADS SOURCES threads_test.cc arguments_test.cc USES weft_test_job weft_runtime)

# Its ranks are forked, so the parent itself must call neither Weft nor CUDA.
weft_test(runtime_test
  SOURCES collectives_test.cc failure_test.cc life_cycle_test.cc limits_test.cc moe_test.cc nan_test.cc norm_test.cc
          run_ahead_test.cc scale_out_test.cc start_up_test.cc timeouts_test.cc transfer_check_test.cc
          transfers_test.cc users_terms_test.cc wire_test.cc
  USES weft_test_job weft_runtime)
add_dependencies(runtime_test weft_command)
weft_on_simulated_gpus(runtime_test ${weft_gpu_tests})
if(WEFT_HAS_CUDA)
  target_sources(runtime_test PRIVATE cuda/buffers_test.cc cuda/deadlines_test.cc cuda/fused_graph_test.cc
                                      cuda/graph_order_test.cc cuda/held_streams_test.cc cuda/moe_graph_test.cc
                                      cuda/nccl_test.cc cuda/streams_test.cc cuda/trays_test.cc cuda/uneven_test.cc
                                      ${PROJECT_SOURCE_DIR}/runtime/cuda/backends/batches.cc)
  target_sources(runtime_test PRIVATE cuda/stream_example_test.cc)
  add_dependencies(runtime_test cuda_all_reduce)
  add_library(stand_in_imex SHARED cuda/stand_in_imex.cc ../topology/stand_in_nvml.cc)
  weft_expose_folder(stand_in_imex topology)
  target_include_directories(stand_in_imex SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(stand_in_imex PRIVATE weft_support)
  target_compile_options(stand_in_imex PRIVATE -O2)
  set_target_properties(stand_in_imex PROPERTIES UNITY_BUILD OFF)
  weft_test(device_api_test SOURCES cuda/device_api_test.cc cuda/device_example_test.cc cuda/ring_kernel.cu
            USES weft_test_job weft_runtime)
  add_dependencies(device_api_test matmul_reduce_scatter weft_command)
  add_executable(every_kernel cuda/every_kernel.cc)
  target_link_libraries(every_kernel PRIVATE weft_test_main weft_test_job)
  set_target_properties(every_kernel PROPERTIES WEFT_CUDART CUDA::cudart)
endif()

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND AND NOT WEFT_SANITIZE) # MPI libraries leak
  add_executable(mpi_program mpi_program.c)
  target_link_libraries(mpi_program PRIVATE weft MPI::MPI_C)
  add_dependencies(runtime_test mpi_program)
endif()
