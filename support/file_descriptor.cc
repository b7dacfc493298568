#include "support/file_descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "support/error.h"
#include "support/units.h"

namespace weft {

FileDescriptor::FileDescriptor(int fd, std::string_view action) : fd_(fd) {
  if (fd < 0) fail_errno(action);
}

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) ::close(fd_);
}

FileDescriptor create_memory_file(const char* name) {
  return {::memfd_create(name, MFD_CLOEXEC), "create shared memory"};
}

void resize_memory_file(int file, size_t bytes) {
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  errno = EFBIG;
  if (bytes > limit.rlim_cur || ::ftruncate(file, static_cast<off_t>(bytes)) != 0)
    fail_errno(fmt::format("make {} of shared memory", format_bytes(bytes)));
}

// poll() tells which numbers are free without taking any, and the highest usually are.
int spare_descriptors(int enough) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  int spare = 0;
  std::array<pollfd, 64> numbers{};
  for (int end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX)); end > 0 && spare < enough;) {
    const int count = std::min<int>(end, numbers.size());
    for (int index = 0; index < count; ++index) numbers[index] = {.fd = --end};
    if (::poll(numbers.data(), count, 0) < 0) return enough;
    for (int index = 0; index < count; ++index) spare += numbers[index].revents == POLLNVAL;
  }
  return std::min(spare, enough);
}

void reserve_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) >= 0) continue;
    const int opened = ::open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    if (opened > STDERR_FILENO) ::close(opened);  // another thread was quicker
  }
}

void raise_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace weft
