#include "support/socket/stream_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "support/error.h"

namespace weft {

void StreamSocket::write(std::string_view bytes, Seconds limit) const {
  for (const Deadline deadline(limit); !bytes.empty();) {
    require(POLLOUT, deadline);
    const ssize_t sent = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) fail_errno("write to " + peer_);
    if (sent > 0) bytes.remove_prefix(sent);
  }
}

std::string StreamSocket::read(size_t bytes, Seconds limit) const {
  std::string data(bytes, '\0');
  const Deadline deadline(limit);
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = ::recv(fd(), &data[done], bytes - done, MSG_DONTWAIT);
    if (count == 0) fail(ErrorCode::system, "{} has closed the connection", peer_);
    if (count > 0) {
      done += count;
    } else if (errno == EAGAIN || errno == EINTR) {
      require(POLLIN, deadline);
    } else {
      fail_errno("read from " + peer_);
    }
  }
  return data;
}

std::string StreamSocket::read_line(Seconds limit) const {
  std::string line;
  for (const Deadline deadline(limit); !line.ends_with('\n');) {
    require(POLLIN, deadline);
    std::string ahead(2048, '\0');
    const ssize_t waiting = ::recv(fd(), ahead.data(), ahead.size(), MSG_PEEK | MSG_DONTWAIT);
    line += read(std::min<size_t>(ahead.find('\n'), std::max<ssize_t>(waiting, 1) - 1) + 1, limit);
  }
  line.pop_back();
  return line;
}

bool StreamSocket::await(short events, Seconds limit) const {
  pollfd watched{.fd = fd(), .events = events};
  for (const Deadline deadline(limit); ::poll(&watched, 1, 20) <= 0;) {
    if (deadline.expired()) return false;
  }
  return true;
}

void StreamSocket::require(short events, const Deadline& deadline) const {
  if (await(events, deadline.limit() - deadline.waited())) return;
  fail(ErrorCode::timeout, "{} has not answered in {:g} s (WEFT_TIMEOUT)", peer_, deadline.limit().count());
}

}  // namespace weft
