#include "support/socket/local_socket.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>
#include <vector>

#include "support/socket/abstract_address.h"

namespace weft {
namespace {

struct MessageHeader {
  MessageHeader(const char* data, size_t bytes) : part{const_cast<char*>(data), bytes} {}

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

FileDescriptor open_socket(int type = SOCK_SEQPACKET) {
  return {::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a local socket"};
}

// Abstract sockets have no file permissions.
bool is_same_user(const FileDescriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == ::geteuid();
}

LocalSocket::Result result_of_errno(std::string_view action) {
  // ETOOMANYREFS: too many descriptors are in flight, until peers receive theirs.
  if (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS) return LocalSocket::Result::later;
  if (errno == EPIPE || errno == ECONNRESET) return LocalSocket::Result::closed;
  fail_errno(action);
}

}  // namespace

FileDescriptor listen_local_stream(std::string_view name) {
  FileDescriptor socket = open_socket(SOCK_STREAM);
  const AbstractAddress address(name);
  if (::bind(socket.get(), address.get(), address.length) != 0 || ::listen(socket.get(), SOMAXCONN) != 0)
    fail_errno("listen on a local socket");
  return socket;
}

FileDescriptor connect_local_stream(std::string_view name) {
  FileDescriptor socket = open_socket(SOCK_STREAM);
  const AbstractAddress address(name);
  return ::connect(socket.get(), address.get(), address.length) == 0 ? std::move(socket) : FileDescriptor();
}

LocalSocket LocalSocket::connect(std::string_view name) {
  FileDescriptor socket = open_socket();
  const AbstractAddress address(name);
  constexpr int kAttempts = 5000;  // while the listener's backlog is full
  for (int attempt = 0; ::connect(socket.get(), address.get(), address.length) != 0; ++attempt) {
    if (errno == ECONNREFUSED) return {};
    if (errno != EAGAIN || attempt == kAttempts) fail_errno("connect to a local socket");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return is_same_user(socket) ? LocalSocket(std::move(socket)) : LocalSocket();
}

LocalSocket::Result LocalSocket::send(std::string_view bytes, int file) const {
  MessageHeader message(bytes.data(), bytes.size());
  if (file >= 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_len = CMSG_LEN(sizeof file);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  } else {
    message.header.msg_controllen = 0;
  }
  return ::sendmsg(fd(), &message.header, MSG_NOSIGNAL) >= 0 ? Result::ok
                                                             : result_of_errno("send to a local socket");
}

LocalSocket::Result LocalSocket::receive(Message& received) const {
  const auto next_size = [&] { return ::recv(fd(), nullptr, 0, MSG_PEEK | MSG_TRUNC); };
  ssize_t size = next_size();
  // A peer that closed with messages unread causes one reset, ahead of what it had sent.
  if (size < 0 && errno == ECONNRESET) size = next_size();
  if (size == 0) return Result::closed;
  if (size < 0) return result_of_errno("read from a local socket");

  std::string bytes(size, '\0');
  MessageHeader message(bytes.data(), bytes.size());
  while (::recvmsg(fd(), &message.header, MSG_CMSG_CLOEXEC) < 0) {
    if (errno != ECONNRESET && errno != EINTR) fail_errno("read from a local socket");
  }
  int file = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header))
    std::memcpy(&file, CMSG_DATA(rights), sizeof file);
  received = {std::move(bytes), FileDescriptor(file)};
  if (message.header.msg_flags & MSG_CTRUNC) {
    errno = EMFILE;
    fail_errno("receive a peer's memory");
  }
  return Result::ok;
}

LocalListener::LocalListener() : fd_(open_socket()) {
  std::array<uint64_t, 2> random{};
  if (::getrandom(random.data(), sizeof random, 0) < 0) fail_errno("draw a socket name");
  name_ = fmt::format("weft-{:016x}{:016x}", random[0], random[1]);
  const AbstractAddress address(name_);
  if (::bind(fd(), address.get(), address.length) != 0 || ::listen(fd(), SOMAXCONN) != 0) {
    fail_errno("listen on a local socket");
  }
}

std::optional<LocalListener> LocalListener::claim(const std::string& name) {
  LocalListener listener(open_socket());
  listener.name_ = name;
  const AbstractAddress address(name);
  if (::bind(listener.fd(), address.get(), address.length) == 0 && ::listen(listener.fd(), SOMAXCONN) == 0)
    return listener;
  if (errno != EADDRINUSE) fail_errno("listen on a local socket");
  return std::nullopt;
}

LocalSocket LocalListener::accept() const {
  for (;;) {
    const int accepted = ::accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0 && (errno == EAGAIN || errno == EINTR)) return {};
    FileDescriptor socket(accepted, "accept a local connection");
    if (is_same_user(socket)) return LocalSocket(std::move(socket));
  }
}

void wait_readable(std::span<const int> fds, std::chrono::milliseconds limit) {
  std::vector<pollfd> watched;
  watched.reserve(fds.size());
  for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
  if (::poll(watched.data(), watched.size(), static_cast<int>(limit.count())) < 0 && errno != EINTR) {
    fail_errno("wait for a local socket");
  }
}

}  // namespace weft
