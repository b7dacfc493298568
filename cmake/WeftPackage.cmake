# Debian packages, through CPack. The MPI front end has its own, so that only its users get an MPI library.

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/WeftDebianLayout.cmake)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT unspecified CACHE STRING "The packages' Maintainer field, as Name <address>")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
                                                ${PROJECT_BINARY_DIR}/bindings/nccl/stubs)

set(CPACK_DEBIAN_WEFT_PACKAGE_NAME weft)
set(CPACK_DEBIAN_WEFT_DESCRIPTION "The weft command, the library and its headers.")
# These are loaded or started when they are needed, and a site may have its own.
set(CPACK_DEBIAN_WEFT_PACKAGE_SUGGESTS "graphviz, ibverbs-providers, libibnetdisc5, libpmix2, libucx0, weft-mpi")

set(CPACK_DEBIAN_MPI_PACKAGE_NAME weft-mpi)
set(CPACK_DEBIAN_MPI_DESCRIPTION "The library that gives Weft to unchanged MPI programs through LD_PRELOAD.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "weft (= ${PROJECT_VERSION})")

include(CPack)
