#include <sys/mman.h>

#include <memory>
#include <thread>

#include "support/error.h"
#include "support/units.h"
#include "tools/check/probe/cpu_watch.h"
#include "tools/check/probe/pattern.h"
#include "tools/check/probe/probes.h"
#include "tools/check/results.h"

namespace weft::checking {

// The fastest of a few copies, because other work can only slow one.
Outcome probe_shared_memory() {
  constexpr size_t kBytes = 16 * kMiB;
  constexpr int kCopies = 4;
  void* const address =
      ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (address == MAP_FAILED) fail_errno("map shared memory");
  const std::shared_ptr<void> mapping(address, [](void* mapped) { ::munmap(mapped, kBytes); });
  const std::span shared(static_cast<std::byte*>(address), kBytes);
  std::vector<std::byte> own(kBytes);
  Outcome outcome;
  CpuWatch watch;
  for (int copy = 0; copy < kCopies; ++copy) {
    fill_pattern(shared, copy);
    const Clock::time_point start = Clock::now();
    watch.take_wait();
    std::memcpy(own.data(), shared.data(), kBytes);
    const Seconds wait = watch.take_wait();
    const Seconds time = Clock::now() - start;
    if (const double rate = kBytes / time.count() / 1e9; rate > outcome.gbyte_per_s) {
      outcome.gbyte_per_s = rate;
      outcome.cpu_share = wait / time;
    }
    fill_pattern(shared, copy);
    outcome.wrong_bytes += count_wrong_bytes(own, shared);
  }
  return outcome;
}

// Between its calls a training rank waits, and then computes. The lower quartile ignores a stray
// interruption.
Outcome probe_step() {
  constexpr int kSteps = 40;
  constexpr std::chrono::microseconds kNap{200};
  constexpr int kWork = 50'000;
  std::vector<double> times_us;
  std::vector<double> own_times_us;  // without the waits for a core
  CpuWatch watch;
  volatile uint64_t state = 1;
  for (int step = 0; step < kSteps; ++step) {
    const Clock::time_point start = Clock::now();
    std::this_thread::sleep_for(kNap);
    for (int turn = 0; turn < kWork; ++turn) state = state * kPatternStep + 1;
    times_us.push_back(Seconds(Clock::now() - start).count() * 1e6);
    own_times_us.push_back(times_us.back() - watch.take_wait().count() * 1e6);
  }
  Outcome outcome;
  outcome.time_us = quantile(times_us, 0.25);
  outcome.cpu_delay_us = outcome.time_us - quantile(own_times_us, 0.25);
  return outcome;
}

}  // namespace weft::checking
