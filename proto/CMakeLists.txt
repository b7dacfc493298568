pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(WEFT_PROTOC protoc REQUIRED)
find_program(WEFT_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(root ${PROJECT_BINARY_DIR}/generated)
set(generated control.pb.cc control.pb.h control.grpc.pb.cc control.grpc.pb.h)
list(TRANSFORM generated PREPEND ${root}/proto/)
file(MAKE_DIRECTORY ${root})
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${WEFT_PROTOC} --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${root} --grpc_out=${root}
          --plugin=protoc-gen-grpc=${WEFT_GRPC_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/control.proto
  DEPENDS control.proto
  VERBATIM)
add_custom_target(weft_proto_sources DEPENDS ${generated})

# For the weft executable alone: a library that links Protobuf crashes inside PyTorch, which has its own.
add_library(weft_proto STATIC ${generated})
add_dependencies(weft_proto weft_proto_sources)
target_include_directories(weft_proto SYSTEM PUBLIC ${root})
target_link_libraries(weft_proto PUBLIC PkgConfig::grpc)
# Without it, the headers of Abseil call functions that a packaged library lacks.
target_compile_definitions(weft_proto PUBLIC NDEBUG)
target_compile_options(weft_proto PRIVATE -O1 -w)
