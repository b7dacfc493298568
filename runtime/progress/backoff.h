// One stall of one thread: spins, then yields, then sleeps until the network stirs or, on one host, until a
// peer rings the status page's bell.
#pragma once

#include <cstdint>
#include <optional>

#include "control/status_page.h"
#include "support/deadline.h"
#include "transport/network/network_links.h"

namespace weft {

// Between two polls.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");  // `yield` does not delay Arm's server cores
#endif
}

struct WaitPolicy {
  bool spin = true;  // false where ranks outnumber cores: a spinner would hold up the rank that it waits for
  void (*progress)(void*) = nullptr;
  void* progress_context = nullptr;
};

class Backoff {
 public:
  Backoff(const WaitPolicy& policy, const StatusPage& page, NetworkLinks* network)
      : policy_(policy), page_(page), network_(network) {
    reset();
  }

  void reset() {
    spins_left_ = policy_.spin ? kSpins : 0;
    since_.reset();
    ticket_.reset();
  }

  // True if the stall has grown long enough for the caller to look for a cause.
  bool pause() {
    if (spins_left_ == 0) return pause_longer();
    --spins_left_;
    relax();
    return false;
  }

 private:
  static constexpr int kSpins = 1024;

  bool pause_longer();

  const WaitPolicy& policy_;
  const StatusPage& page_;
  NetworkLinks* network_;
  int spins_left_ = 0;
  std::optional<Clock::time_point> since_;
  std::optional<uint32_t> ticket_;
};

}  // namespace weft
