// What a waiting kernel and Weft's watchdog tell each other. Programs do not use it by name, but their
// kernels have its layout compiled in, so it can only grow at its end.
#pragma once

#include <cstdint>

namespace weft::device::detail {

inline constexpr int kNobody = -1;
inline constexpr int kWatchedRanks = 576;

enum class StopReason : uint32_t {
  none,
  mismatch,
  dispute,  // over the count of a part
  timeout,
  peer_gone,
  peer_failed,
  aborted,
  routing,
  out_of_range,
  not_finite,
};

// As a kernel's timeout: the one in the Watch, which reaches a graph after its capture.
inline constexpr uint64_t kPresentTimeout = 0;

// In pinned host memory. Kernels touch it only when a wait grows long.
struct Watch {
  // From the host.
  uint32_t abort;
  uint32_t release;  // a kernel that has failed may end
  uint64_t now_ns;   // the process's running time at the watchdog's last round; never 0
  uint64_t timeout_ns;
  uint8_t gone[kWatchedRanks];  // by local rank: it will launch nothing more

  // From the kernels.
  uint8_t awaited[kWatchedRanks];  // a kernel has waited long for that peer; the host clears it
  struct SignalReport {
    uint32_t reason;  // a StopReason, written last
    int32_t peer;
    int32_t slot;
  } signal_failure;
};

// One for each slot and peer, on each rank's GPU. A word that tells of a failure comes before them.
struct Signals {
  uint64_t arrived;  // written by that peer
  uint64_t sent;
  uint64_t taken;
};

}  // namespace weft::device::detail
