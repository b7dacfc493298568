#include "tools/check/probe/cpu_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/text.h"

namespace weft::checking {
namespace {

// A shorter turn is not worth a system call.
constexpr std::chrono::microseconds kShortestStall{100};
// No turn works for longer, or sleeps that much too long, unless it has lost its core.
constexpr std::chrono::microseconds kLongestWork{1500};
constexpr double kMostWork = 0.75;

}  // namespace

CpuWatch::CpuWatch() : statistics_(::open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)) {
  take_wait();
}

// The file has the nanoseconds on a core, then those in a run queue.
Seconds CpuWatch::take_wait() {
  std::array<char, 80> text{};
  if (!statistics_ || ::pread(statistics_.get(), text.data(), text.size() - 1, 0) <= 0) return {};
  const std::vector<std::string_view> fields = split(text.data());
  if (fields.size() < 2) return {};
  const Seconds total = std::chrono::nanoseconds(to_integer<int64_t>(fields[1]).value_or(0));
  return total - std::exchange(waited_, total);
}

void CpuWatch::end_turn(bool has_worked, Seconds nap) {
  const Clock::time_point now = Clock::now();
  const Seconds length = now - std::exchange(turn_start_, now);
  Seconds stall{};
  if (length > kShortestStall) {
    // The kernel's account lacks what a hypervisor takes, and a stop by a signal or a quota.
    const Seconds overrun = length > nap + kLongestWork ? length - nap : Seconds(0);
    stall = std::min(std::max(take_wait(), overrun), length);
    if (stall > kShortestStall) stalls_.push_back(stall);
  }
  (has_worked ? sums_.work : sums_.idle) += length - stall;
  sums_.delay += stall;
  sums_.stalls = stalls_.size();
}

void CpuWatch::account(const Mark& start, Seconds cover, Measured& measured) const {
  const Seconds work = sums_.work - start.work;
  const Seconds idle = sums_.idle - start.idle;
  Seconds lost{};
  for (size_t index = start.stalls; index < stalls_.size(); ++index)
    lost += std::max(stalls_[index] - cover, Seconds(0));
  const Seconds all = std::max(work + idle + sums_.delay - start.delay, Seconds(1e-9));
  measured.cpu_share = work >= kMostWork * (work + idle) ? 1 : lost / all;
  measured.work_share = work / all;
}

}  // namespace weft::checking
