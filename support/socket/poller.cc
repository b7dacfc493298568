#include "support/socket/poller.h"

#include <algorithm>

#include "support/error.h"

namespace weft {

Poller::Poller() : set_(::epoll_create1(EPOLL_CLOEXEC), "make a set of sockets") {}

void Poller::add(int socket, epoll_event event) const {
  if (::epoll_ctl(fd(), EPOLL_CTL_ADD, socket, &event) != 0) fail_errno("watch a socket");
}

void Poller::change(int socket, epoll_event event) const {
  if (::epoll_ctl(fd(), EPOLL_CTL_MOD, socket, &event) != 0) fail_errno("watch a socket");
}

void Poller::remove(int socket) const { ::epoll_ctl(fd(), EPOLL_CTL_DEL, socket, nullptr); }

std::span<epoll_event> Poller::wait(std::span<epoll_event> room, std::chrono::milliseconds limit) const {
  const int count =
      ::epoll_wait(fd(), room.data(), static_cast<int>(room.size()), static_cast<int>(limit.count()));
  return room.first(std::max(count, 0));
}

}  // namespace weft
