# All but the calls to CUDA, for which the tests have a stand-in, and dlsym.
add_library(weft_nccl_front OBJECT EXCLUDE_FROM_ALL
  allocations.cc call.cc call_config.cc communicator.cc entry_points.cc errors.cc group.cc library.cc scalar.cc
  windows.cc)
weft_expose_folder(weft_nccl_front runtime/api) # for beside_nccl.h
target_link_libraries(weft_nccl_front PUBLIC weft_preload Threads::Threads ${CMAKE_DL_LIBS})

if(NOT WEFT_HAS_CUDA)
  return()
endif()

# Its tail call must be one in every kind of build.
add_library(weft_nccl_dlsym OBJECT dlsym.cc)
target_link_libraries(weft_nccl_dlsym PRIVATE weft_preload)
target_compile_options(weft_nccl_dlsym PRIVATE -O2 -foptimize-sibling-calls -fno-sanitize=all -fno-lto)

weft_front_end(weft-nccl gpu.cc)
target_link_libraries(weft-nccl PRIVATE weft_nccl_front weft_nccl_dlsym CUDA::cudart_static)
add_dependencies(front_ends weft-nccl)
install(TARGETS weft-nccl)

# weft_nccl_shim(<target> <NCCL's file name> <rpath>) makes a library that programs can load in NCCL's place. It has no
# code. It depends on the front end and then on NCCL, so the loader finds in NCCL whatever the front end lacks.
# The front end cannot depend on NCCL itself: as a preload, it would then load one before the program chose its own.
function(weft_nccl_shim target nccl rpath)
  set(empty ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  # Only gives the linker the name, so that building needs no NCCL.
  add_library(${target}-stub MODULE ${empty})
  target_link_options(${target}-stub PRIVATE LINKER:-soname,${nccl})
  set_target_properties(${target}-stub PROPERTIES PREFIX "" OUTPUT_NAME ${nccl} SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stubs)

  add_library(${target} MODULE ${empty})
  add_dependencies(${target} weft-nccl ${target}-stub)
  target_link_options(${target} PRIVATE LINKER:--no-as-needed LINKER:-z,nodelete $<TARGET_FILE:weft-nccl>
                                        $<TARGET_FILE:${target}-stub>)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${rpath} BUILD_WITH_INSTALL_RPATH ON)
  add_dependencies(front_ends ${target})
endfunction()

weft_nccl_shim(weft-nccl-dlopen libnccl.so.2 $ORIGIN)
install(TARGETS weft-nccl-dlopen DESTINATION ${CMAKE_INSTALL_LIBDIR})

# This one has NCCL's name, so it needs NCCL under its other one.
weft_nccl_shim(weft-nccl-namesake libnccl.so $ORIGIN/..)
set_target_properties(weft-nccl-namesake PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft-nccl)
target_link_options(weft-nccl-namesake PRIVATE LINKER:-soname,libnccl.so.2)
install(TARGETS weft-nccl-namesake DESTINATION ${CMAKE_INSTALL_LIBDIR}/weft-nccl)
