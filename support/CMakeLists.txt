pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
weft_module(support
  SOURCES
    compression.cc error.cc file_descriptor.cc headroom.cc log.cc random.cc running_time.cc shared_library.cc text.cc
    units.cc user_files.cc
    socket/large_message.cc socket/local_socket.cc socket/poller.cc socket/stream_socket.cc socket/tcp.cc
  USES fmt::fmt Threads::Threads
  PRIVATE_USES ${CMAKE_DL_LIBS} PkgConfig::zstd)

add_library(weft_json STATIC json/json_codec.cc json/json_writer.cc)
target_link_libraries(weft_json PUBLIC weft_support nlohmann_json::nlohmann_json)
weft_cold(weft_json)
