add_executable(start_up_benchmark start_up.cc)
target_link_libraries(start_up_benchmark PRIVATE weft weft_support)

if(NOT WEFT_SANITIZE)
  add_executable(control_plane_benchmark control_plane.cc)
  target_link_libraries(control_plane_benchmark PRIVATE weft_launcher weft_runtime)
endif()

add_executable(topology_benchmark topology.cc)
target_link_libraries(topology_benchmark PRIVATE weft_topology_tools)

add_executable(plan_benchmark plan.cc)
target_link_libraries(plan_benchmark PRIVATE weft_collectives weft_topology_tools)

add_library(weft_plan_published STATIC plan_published.cc)
weft_expose_folder(weft_plan_published benchmarks)
target_link_libraries(weft_plan_published PUBLIC weft_collectives weft_topology_tools)
add_executable(plan_fit_nccl plan_fit_nccl.cc)
target_link_libraries(plan_fit_nccl PRIVATE weft_plan_published)

add_library(weft_comparison STATIC comparison.cc)
weft_expose_folder(weft_comparison benchmarks)
target_link_libraries(weft_comparison PUBLIC weft_bench)

add_executable(compare_reproducible compare_reproducible.cc)
target_link_libraries(compare_reproducible PRIVATE weft_comparison)

# Debian installs MPICH beside Open MPI. Intel MPI has the same ABI.
pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
if(mpich_FOUND)
  add_executable(compare_mpich compare_mpi.cc)
  target_link_libraries(compare_mpich PRIVATE weft_comparison PkgConfig::mpich)
  target_compile_definitions(compare_mpich PRIVATE MPICH_SKIP_MPICXX)
endif()

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(compare_mpi compare_mpi.cc)
  target_link_libraries(compare_mpi PRIVATE weft_comparison MPI::MPI_C)
  target_compile_definitions(compare_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

  add_executable(mpi_habits mpi_habits.cc)
  target_link_libraries(mpi_habits PRIVATE MPI::MPI_C)
  target_compile_definitions(mpi_habits PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

  add_executable(link_speed link_speed.cc)
  target_link_libraries(link_speed PRIVATE weft_transport MPI::MPI_C)
  target_compile_definitions(link_speed PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(WEFT_HAS_CUDA)
  add_executable(launch_benchmark launch.cu)
  target_link_libraries(launch_benchmark PRIVATE weft_comparison)

  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(NCCL_INCLUDE_DIR)
    add_executable(compare_nccl compare_nccl.cc)
    target_include_directories(compare_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_libraries(compare_nccl PRIVATE weft_comparison)
  endif()
endif()
