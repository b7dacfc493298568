#include "support/headroom.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <vector>

#include "support/deadline.h"
#include "support/error.h"
#include "support/file_descriptor.h"
#include "support/signals_blocked.h"
#include "support/units.h"

namespace weft {

void require_descriptors(int count, std::string_view purpose) {
  if (const int spare = spare_descriptors(count); spare < count)
    fail(ErrorCode::system, "only {} more files can be opened, and {} are needed {}; raise `ulimit -n`",
         spare, count, purpose);
}

void require_address_space(size_t bytes, std::string_view purpose) {
  void* const room = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED)
    fail_errno(fmt::format("find {} of address space {}", format_bytes(bytes), purpose));
  ::munmap(room, bytes);
}

void require_threads(int count) {
  const SignalsBlocked blocked;
  std::vector<pid_t> ids(count);
  {
    std::mutex gate;
    std::vector<std::jthread> threads;
    threads.reserve(ids.size());
    const std::scoped_lock closed(gate);
    for (pid_t& id : ids) {
      threads.emplace_back([&] {
        const std::scoped_lock passed(gate);
        id = ::gettid();
      });
    }
  }
  // The kernel counts a thread for a moment after it has been joined.
  const Deadline patience(Seconds(0.01));
  for (const pid_t id : ids) {
    while (::tgkill(::getpid(), id, 0) == 0 && !patience.expired()) std::this_thread::yield();
  }
}

}  // namespace weft
