// A connection to another launcher's server. Errors name it as `peer`.
#pragma once

#include <string>
#include <string_view>

#include "support/deadline.h"
#include "support/file_descriptor.h"

namespace weft {

class StreamSocket {
 public:
  StreamSocket(FileDescriptor fd, std::string peer) : fd_(std::move(fd)), peer_(std::move(peer)) {}

  int fd() const { return fd_.get(); }

  void write(std::string_view bytes, Seconds limit) const;
  std::string read(size_t bytes, Seconds limit) const;
  // Without its line feed. It reads no further, so another library can share the socket.
  std::string read_line(Seconds limit) const;
  // False if nothing has come by then.
  bool await(short events, Seconds limit) const;

 private:
  void require(short events, const Deadline& deadline) const;

  FileDescriptor fd_;
  std::string peer_;
};

}  // namespace weft
