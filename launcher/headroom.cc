#include "launcher/headroom.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "support/file_descriptor.h"
#include "support/headroom.h"
#include "support/units.h"

namespace weft::launcher {
namespace {

// The usual 8 MiB for each of gRPC's threads would be most of this process's address space.
constexpr size_t kStackBytes = kMiB;
constexpr size_t kSpareBytes = 16 * kMiB;
constexpr int kSpareDescriptors = 16;

rlimit limit_on(decltype(RLIMIT_AS) resource) noexcept {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit;
}

const rlimit kInheritedFileLimit = limit_on(RLIMIT_NOFILE);

// gRPC's pool has one for each core, up to 32. Its timers, its executors and Weft take the rest.
int threads_needed() { return 10 + std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 2, 32); }

bool can_map(size_t bytes) {
  void* const memory =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory != MAP_FAILED && ::munmap(memory, bytes) == 0;
}

// Only what is safe in a signal handler.
std::string_view shortage() {
  if (!can_map(4 * kStackBytes)) return "weft: error: out of address space; raise `ulimit -v`\n";
  if (::dup(STDERR_FILENO) < 0) return "weft: error: out of file descriptors; raise `ulimit -n`\n";
  // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork,bugprone-unsafe-functions): fork runs handlers
  const pid_t child = ::vfork();
  if (child == 0) ::_exit(0);
  return child < 0 ? "weft: error: out of threads; raise `ulimit -u`, or the cgroup's pids.max\n" : "";
}

void explain_abort(int /*signal*/) {
  const std::string_view text = shortage();
  if (text.empty()) return void(::raise(SIGABRT));
  ::_exit(::write(STDERR_FILENO, text.data(), text.size()) < 0 ? 2 : 1);
}

}  // namespace

void make_room_for_grpc() {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
  // Each further arena reserves 64 MiB.
  if (limit_on(RLIMIT_AS).rlim_cur != RLIM_INFINITY) ::mallopt(M_ARENA_MAX, 1);

  make_room_for_files(0);
  require_address_space(threads_needed() * kStackBytes + kSpareBytes, "for the control plane");
  require_threads(threads_needed());
  struct sigaction action{};
  action.sa_handler = explain_abort;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  ::sigaction(SIGABRT, &action, nullptr);
}

void make_room_for_files(int count) {
  raise_file_limit();
  require_descriptors(count + kSpareDescriptors, "for the control plane and the ranks' output");
}

void restore_file_limit() { ::setrlimit(RLIMIT_NOFILE, &kInheritedFileLimit); }

}  // namespace weft::launcher
