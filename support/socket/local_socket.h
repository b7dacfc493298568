// A non-blocking connection between two processes of one user. It keeps message boundaries and can carry a
// file descriptor. Names are in Linux's abstract namespace, so nothing is left behind in any file system.
#pragma once

#include <chrono>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "support/codec.h"
#include "support/file_descriptor.h"

namespace weft {

struct Message {
  std::string bytes;  // never empty
  FileDescriptor file;
};

class LocalSocket {
 public:
  enum class Result { ok, later, closed };

  LocalSocket() = default;
  explicit LocalSocket(FileDescriptor fd) : fd_(std::move(fd)) {}

  // Empty if this user has no such listener.
  static LocalSocket connect(std::string_view name);

  Result send(std::string_view bytes, int file = -1) const;
  Result receive(Message& received) const;

  int fd() const { return fd_.get(); }
  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  FileDescriptor fd_;
};

class LocalListener {
 public:
  // Listens under a new random name.
  LocalListener();
  // Takes over a listener that this process has inherited.
  explicit LocalListener(FileDescriptor fd) : fd_(std::move(fd)) {}
  // Unset if somebody has that name.
  static std::optional<LocalListener> claim(const std::string& name);

  const std::string& name() const { return name_; }
  int fd() const { return fd_.get(); }

  // Empty if nobody is waiting. Other users' connections are dropped.
  LocalSocket accept() const;

 private:
  std::string name_;
  FileDescriptor fd_;
};

// Returns when one of them has something to read or has been closed, or after `limit`.
void wait_readable(std::span<const int> fds, std::chrono::milliseconds limit);

// A stream of bytes, for a protocol that runs over TCP too, and checks for itself who is at the other end.
FileDescriptor listen_local_stream(std::string_view name);
// Empty if nobody takes the connection now.
FileDescriptor connect_local_stream(std::string_view name);

}  // namespace weft
