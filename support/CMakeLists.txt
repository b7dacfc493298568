weft_module(support
  SOURCES error.cc file_descriptor.cc headroom.cc local_socket.cc log.cc running_time.cc shared_library.cc text.cc units.cc
  USES fmt::fmt Threads::Threads
  PRIVATE_USES ${CMAKE_DL_LIBS})
