# Debian has mpicc in one package and its headers in another. Where only the first is installed, FindMPI stops with
# an error instead of finding nothing, so it is not asked.
block(PROPAGATE CMAKE_DISABLE_FIND_PACKAGE_MPI)
  find_program(mpicc NAMES ${MPI_C_COMPILER} mpicc HINTS ${MPI_HOME} ENV MPI_HOME PATH_SUFFIXES bin NO_CACHE)
  if(mpicc)
    execute_process(COMMAND ${mpicc} -show OUTPUT_VARIABLE command ERROR_QUIET)
    string(REGEX MATCH " -I(/[^ \n]+)" headers "${command}")
    if(headers AND NOT EXISTS ${CMAKE_MATCH_1})
      set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)
    endif()
  endif()
endblock()
