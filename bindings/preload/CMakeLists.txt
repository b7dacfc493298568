add_custom_target(front_ends) # those that this machine can build

add_library(weft_preload STATIC start_up.cc tally.cc)
weft_expose_folder(weft_preload bindings)
weft_expose_folder(weft_preload transport/nccl) # for abi.h
target_link_libraries(weft_preload PUBLIC weft)

# weft_front_end(<target> SOURCE...) makes a library for LD_PRELOAD, which finds libweft beside itself.
function(weft_front_end target)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE weft_preload)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN
                                             INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()
