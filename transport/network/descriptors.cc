#include "transport/network/descriptors.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "support/text.h"

namespace weft::network {

std::vector<int> sockets_listening_on(const IpAddress& address) {
  std::vector<int> sockets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t length = sizeof listens;
    if (::getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) == 0 && listens != 0 &&
        IpAddress::bound_to(fd) == address) {
      sockets.push_back(fd);
    }
  }
  std::ranges::sort(sockets);
  return sockets;
}

std::vector<int> sockets_watched_by(int epoll) {
  std::vector<int> sockets;
  std::ifstream info(fmt::format("/proc/self/fdinfo/{}", epoll));
  for (std::string line; std::getline(info, line);) {
    // "tfd: 7 events: 19 data: 55d0c8 pos:0 ino:1a2b sdev:8"
    const std::vector<std::string_view> words = split(line);
    const int fd = words.size() > 1 && words[0] == "tfd:" ? to_integer(words[1]).value_or(-1) : -1;
    struct stat status{};
    if (::fstat(fd, &status) != 0) continue;
    // A forked child shares the set with its parent, in which the number may mean another file by now.
    if (std::ranges::count(words, fmt::format("ino:{:x}", status.st_ino)) == 0) continue;
    const std::vector<int> found = S_ISSOCK(status.st_mode) ? std::vector{fd} : sockets_watched_by(fd);
    sockets.insert(sockets.end(), found.begin(), found.end());
  }
  return sockets;
}

}  // namespace weft::network
