# weft_mpi_front_end(<target> <MPI library>) is also for the tests, which build it for a second library.
function(weft_mpi_front_end target library)
  set(sources buffer.cc call.cc collectives.cc communicator.cc datatypes.cc entry_points.cc interpose.cc
              library_fold.cc requests.cc routes.cc uneven.cc)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  weft_front_end(${target} ${sources})
  target_link_libraries(${target} PRIVATE ${library} ${CMAKE_DL_LIBS})
  # Thread-local caches are on the path of every call, and the library is loaded with the program.
  target_compile_options(${target} PRIVATE -ftls-model=initial-exec)
  target_compile_definitions(${target} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endfunction()

if(WEFT_SANITIZE) # a sanitizer's runtime must be the first library to load
  return()
endif()
find_package(MPI 3.0 QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "No MPI library: building without libweft-mpi.so")
  return()
endif()
weft_mpi_front_end(weft-mpi MPI::MPI_C)
add_dependencies(front_ends weft-mpi)
install(TARGETS weft-mpi)
