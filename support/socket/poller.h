// Linux's epoll.
#pragma once

#include <sys/epoll.h>

#include <chrono>
#include <span>

#include "support/file_descriptor.h"

namespace weft {

class Poller {
 public:
  Poller();

  // Readable while any of its sockets is ready.
  int fd() const { return set_.get(); }

  void add(int socket, epoll_event event) const;
  void change(int socket, epoll_event event) const;
  // Closing alone would leave it in the set while a child, between its fork and its exec, still has it.
  void remove(int socket) const;

  // Returns the part of `room` that it has filled. A signal ends the wait early.
  std::span<epoll_event> wait(std::span<epoll_event> room, std::chrono::milliseconds limit) const;

 private:
  FileDescriptor set_;
};

}  // namespace weft
