#include "transport/shm/lifeline.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "support/deadline.h"
#include "support/error.h"

namespace weft {
namespace {

// Every communicator asks in each round of the watchdog, and one system call serves them all.
constexpr Seconds kFreshFor{0.005};

struct Lifelines {
  std::mutex mutex;
  FileDescriptor reader;
  FileDescriptor writer;
  std::map<ino_t, std::weak_ptr<Lifeline>> accepted;
  Deadline fresh{Seconds(0)};
  Lifelines* parent = nullptr;
};

// Never destroyed: the writer closes with the process.
Lifelines* lifelines = new Lifelines;

}  // namespace

FileDescriptor Lifeline::offer() {
  // A child that kept the writer would hide its parent's death. It starts afresh, as a thread that it does
  // not have may hold the lock.
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] {
    lifelines->writer = {};
    lifelines = new Lifelines{.parent = lifelines};
  });
  Lifelines& all = *lifelines;
  const std::scoped_lock lock(all.mutex);
  if (!all.reader) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("open a pipe");
    all.reader = FileDescriptor(ends[0]);
    all.writer = FileDescriptor(ends[1]);
  }
  return {::fcntl(all.reader.get(), F_DUPFD_CLOEXEC, 0), "share a pipe"};
}

std::shared_ptr<const Lifeline> Lifeline::accept(FileDescriptor offered) {
  struct stat status{};
  if (::fstat(offered.get(), &status) != 0) fail_errno("identify a peer's pipe");
  Lifelines& all = *lifelines;
  const std::scoped_lock lock(all.mutex);
  std::weak_ptr<Lifeline>& known = all.accepted[status.st_ino];
  std::shared_ptr<Lifeline> lifeline = known.lock();
  if (!lifeline) known = lifeline = std::make_shared<Lifeline>(std::move(offered));
  return lifeline;
}

int Lifeline::count_uncut() {
  Lifelines& all = *lifelines;
  const std::scoped_lock lock(all.mutex);
  return static_cast<int>(std::ranges::count_if(all.accepted, [](const auto& entry) {
    const std::shared_ptr<Lifeline> lifeline = entry.second.lock();
    return lifeline && !lifeline->is_cut();
  }));
}

void Lifeline::refresh_all() {
  Lifelines& all = *lifelines;
  const std::scoped_lock lock(all.mutex);
  if (!all.fresh.expired()) return;
  all.fresh = Deadline(kFreshFor);
  std::erase_if(all.accepted, [](const auto& entry) { return entry.second.expired(); });
  std::vector<std::shared_ptr<Lifeline>> held;
  std::vector<pollfd> watched;
  for (const auto& [inode, known] : all.accepted) {
    if (std::shared_ptr<Lifeline> lifeline = known.lock())
      watched.push_back({.fd = held.emplace_back(std::move(lifeline))->pipe_.get(), .events = POLLIN});
  }
  if (::poll(watched.data(), watched.size(), 0) <= 0) return;
  for (size_t index = 0; index < held.size(); ++index) {
    if (watched[index].revents & POLLHUP) held[index]->is_cut_ = true;
  }
}

}  // namespace weft
