# Lets a target and its users include this folder's headers as "<folder>/name.h". Only this folder is exposed,
# through a link in the build tree, so including a header of a module that is not linked fails to compile.
function(weft_expose_folder target folder)
  string(REPLACE / _ name ${folder})
  set(include_root ${PROJECT_BINARY_DIR}/modules/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_root}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${include_root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${include_root})
endfunction()

# weft_module(<folder> SOURCES ... [USES ...] [PRIVATE_USES ...]) makes the static library weft_<folder>.
function(weft_module folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE_USES")
  add_library(weft_${folder} STATIC ${arg_SOURCES})
  weft_expose_folder(weft_${folder} ${folder})
  target_link_libraries(weft_${folder} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE_USES})
endfunction()

# weft_cold(<target>...) is for code that is not on the path of a call. It is compiled for a short build: with -O1,
# and in a unity build as one file, so that each header is read and each template instantiated once.
function(weft_cold)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE -O1)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  endforeach()
endfunction()
