#include "transport/network/ucx/locked_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <fstream>

#include "support/error.h"
#include "support/text.h"
#include "support/units.h"

namespace weft::network {
namespace {

// UCX's default queues, and as much again for messages.
constexpr size_t kWorkerBytes = 128 * kMiB;

size_t pinned_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    const std::vector<std::string_view> words = split(line);  // "VmPin: 1024 kB"
    if (words.size() == 3 && words[0] == "VmPin:") return to_integer<size_t>(words[1]).value_or(0) * kKiB;
  }
  return 0;
}

// CAP_IPC_LOCK lifts the limit, though not from inside a user namespace. Trying touches no page.
bool may_lock(size_t bytes) {
  void* const region = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return region != MAP_FAILED && ::munmap(region, bytes) == 0;
}

}  // namespace

void require_lockable_memory() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  const size_t needed = pinned_bytes() + kWorkerBytes;
  if (needed <= limit.rlim_cur || may_lock(needed)) return;
  fail(ErrorCode::unsupported, "this process may lock {} of memory and needs {}; raise ulimit -l",
       format_bytes(limit.rlim_cur), format_bytes(needed));
}

}  // namespace weft::network
