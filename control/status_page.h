// What the ranks of one communicator on one host know of each other, in memory that they share and that
// outlives any of them. This class is a view; all zero is the initial state.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "support/deadline.h"
#include "support/error.h"

namespace weft {

enum class Presence : uint32_t {
  present,
  destroyed,  // called weft_destroy
  aborted,    // called weft_abort
  ended,      // its process is gone, without either
};

inline constexpr size_t kLongestVerdict = 3000;

// A rank writes its own, except that peers note its end and their control messages.
struct RankStatus {
  // Written at every call; peers read them only when a wait grows long.
  alignas(128) std::atomic<uint64_t> calls_entered;
  std::atomic<uint64_t> calls_completed;

  alignas(128) std::atomic<Presence> presence;
  std::atomic<Clock::time_point> heartbeat;  // of its watchdog, which stands still in a stopped process
  std::atomic<bool> has_control_messages;    // set by the peer that has sent one

  // Valid once the page names this rank as the reporter.
  ErrorCode verdict_code;
  int verdict_culprit;
  Failure::About verdict_about;
  char verdict_text[kLongestVerdict];
};

class StatusPage {
 public:
  static size_t bytes_for(int ranks) { return sizeof(Header) + ranks * sizeof(RankStatus); }

  explicit StatusPage(std::byte* memory) : header_(reinterpret_cast<Header*>(memory)) {}

  RankStatus& operator[](int rank) const { return reinterpret_cast<RankStatus*>(header_ + 1)[rank]; }

  bool has_verdict() const { return header_->reporter_plus_one.load(std::memory_order_acquire) != 0; }
  std::optional<Failure> verdict() const;
  // The first verdict stays. One thread a rank may call it at a time.
  void report(int rank, const Failure& failure) const;

  // Sleeping has two steps, so that the caller can look once more in between.
  uint32_t prepare_to_sleep() const;
  void sleep(uint32_t ticket, std::chrono::microseconds limit) const;
  // Costs one load unless somebody sleeps. There is no fence before that load, so a wake-up can be lost; the
  // sleep's limit covers that.
  void wake_sleepers() const {
    if (header_->doorbell.load(std::memory_order_relaxed) & 1) ring();
  }

 private:
  struct Header {
    alignas(128) std::atomic<int32_t> reporter_plus_one;
    std::atomic<uint32_t> doorbell;  // a futex; odd while a rank may be asleep
  };

  void ring() const;

  Header* header_;
};

}  // namespace weft
