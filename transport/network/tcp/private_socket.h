// A socket that a forked child closes at once. Left open there, it would hide the parent's death from its
// peers.
#pragma once

#include "support/file_descriptor.h"

namespace weft::network {

class PrivateSocket {
 public:
  PrivateSocket() = default;
  explicit PrivateSocket(FileDescriptor socket);
  PrivateSocket(PrivateSocket&&) = default;
  PrivateSocket& operator=(PrivateSocket other) noexcept {
    std::swap(socket_, other.socket_);
    return *this;
  }
  ~PrivateSocket();

  int get() const { return socket_.get(); }
  explicit operator bool() const { return static_cast<bool>(socket_); }

 private:
  FileDescriptor socket_;
};

// How many forks lie between the first PrivateSocket and this process.
int fork_count();

}  // namespace weft::network
