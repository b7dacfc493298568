#include "transport/network/tcp/private_socket.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace weft::network {
namespace {

// A bit for each descriptor up to Linux's default limit. A lock would be lost with its thread in the child.
std::array<std::atomic<uint64_t>, (1 << 20) / 64> private_sockets;
int forks = 0;

void close_private_sockets() {
  ++forks;
  for (size_t word = 0; word < private_sockets.size(); ++word) {
    if (private_sockets[word] == 0) continue;
    for (uint64_t bits = private_sockets[word].exchange(0); bits != 0; bits &= bits - 1)
      ::close(static_cast<int>(64 * word + std::countr_zero(bits)));
  }
}

void mark(int fd, bool is_private) {
  if (fd < 0 || fd / 64 >= std::ssize(private_sockets)) return;
  const uint64_t bit = uint64_t{1} << fd % 64;
  is_private ? private_sockets[fd / 64] |= bit : private_sockets[fd / 64] &= ~bit;
}

}  // namespace

PrivateSocket::PrivateSocket(FileDescriptor socket) : socket_(std::move(socket)) {
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, close_private_sockets);
  mark(get(), true);
}

PrivateSocket::~PrivateSocket() { mark(get(), false); }

int fork_count() { return forks; }

}  // namespace weft::network
