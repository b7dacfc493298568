// What one rank of one communicator shows to its host's agent, which keeps it after the rank's end. All zero
// is the initial state.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/collective.h"
#include "control/tallies.h"
#include "support/deadline.h"
#include "support/file_descriptor.h"

namespace weft::control {

// The processor's own counter, at a third of a clock's cost. The reader converts it.
inline uint64_t ticks() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  uint64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#endif
}

// Each has its own sequence.
enum class Side { host, cuda, send, receive };

struct CallRecord {
  uint64_t sequence = 0;
  Collective collective;
  Side side = Side::host;
  int peer = -1;  // of a send or a receive
  uint64_t entered = 0;
  uint64_t completed = 0;  // 0 until then
  // Since when the rank has waited for it without progress. Zero if nobody waits for a transfer, and in the
  // first moments of any wait.
  Clock::time_point stalled_since;
  uint64_t number = 0;  // in its ring
};

// A rank's last calls. One thread writes at a time, without waiting; any thread or process reads at any
// moment.
template <size_t Calls>
class CallRing {
 public:
  // Returns what complete() takes.
  uint64_t enter(Side side, uint64_t sequence, const Collective& collective, int peer = -1) {
    const auto signature = std::bit_cast<Signature>(collective);
    constexpr auto relaxed = std::memory_order_relaxed;
    const uint64_t number = written_.load(relaxed) + 1;
    Slot& slot = slots_[number % Calls];
    // Release stores keep each word behind the mark that the slot is being rewritten.
    constexpr auto release = std::memory_order_release;
    slot.number.store(0, relaxed);
    slot.sequence.store(sequence, release);
    slot.signature[0].store(signature[0], release);
    slot.signature[1].store(signature[1], release);
    slot.side.store(side, release);
    slot.peer.store(peer, release);
    slot.completed.store(0, release);
    slot.stalled_since.store({}, release);
    slot.entered.store(ticks(), release);
    slot.number.store(number, release);
    written_.store(number, release);
    return number;
  }

  // Returns the ticks that it has taken.
  uint64_t complete(uint64_t number) {
    if (!holds(number)) return 0;
    Slot& slot = slots_[number % Calls];
    const uint64_t now = ticks();
    slot.completed.store(now, std::memory_order_release);
    return now - slot.entered.load(std::memory_order_relaxed);
  }

  // False once later calls have taken its place.
  bool holds(uint64_t number) const {
    return slots_[number % Calls].number.load(std::memory_order_relaxed) == number;
  }

  // Again and again during a wait. `stalled` is running time, so the reader sees no suspension in it.
  void note_wait(uint64_t number, Seconds stalled) {
    if (holds(number))
      slots_[number % Calls].stalled_since =
          Clock::now() - std::chrono::duration_cast<Clock::duration>(stalled);
  }
  void end_wait(uint64_t number) {
    if (holds(number)) slots_[number % Calls].stalled_since = Clock::time_point();
  }

  uint64_t entered() const { return written_.load(); }
  // Empty if that call is still to come, or has been overwritten.
  std::optional<CallRecord> find(uint64_t number) const {
    if (number == 0 || number > entered()) return std::nullopt;
    const Slot& slot = slots_[number % Calls];
    const CallRecord call{
        slot.sequence,      std::bit_cast<Collective>(Signature{slot.signature[0], slot.signature[1]}),
        slot.side,          slot.peer,
        slot.entered,       slot.completed,
        slot.stalled_since, number};
    return slot.number == number ? std::optional(call) : std::nullopt;
  }
  // Up to `most` calls, the oldest first.
  std::vector<CallRecord> read(size_t most) const {
    const uint64_t last = entered();
    std::vector<CallRecord> calls;
    for (uint64_t number = last - std::min<uint64_t>({last, most, Calls}) + 1; number <= last; ++number) {
      if (const std::optional<CallRecord> call = find(number)) calls.push_back(*call);
    }
    return calls;
  }

 private:
  using Signature = std::array<uint64_t, 2>;

  struct Slot {
    std::atomic<uint64_t> number;  // 0 while it is rewritten
    std::atomic<uint64_t> sequence;
    std::array<std::atomic<uint64_t>, 2> signature;
    std::atomic<Side> side;
    std::atomic<int> peer;
    std::atomic<uint64_t> entered;
    std::atomic<uint64_t> completed;
    std::atomic<Clock::time_point> stalled_since;
  };

  alignas(128) std::atomic<uint64_t> written_;
  alignas(64) std::array<Slot, Calls> slots_;
};

inline constexpr size_t kCallsShown = 128;
inline constexpr size_t kLongestLabel = 183;

// With the program's labels, which lie apart so that a call without one does not touch them.
class ShownCalls : public CallRing<kCallsShown> {
 public:
  uint64_t enter(Side side, uint64_t sequence, const Collective& collective, int peer = -1,
                 std::string_view label = {}) {
    if (!label.empty()) set_label(entered() + 1, label);
    return CallRing::enter(side, sequence, collective, peer);
  }

  std::string label_of(uint64_t number) const;

 private:
  using Words = std::array<uint64_t, kLongestLabel / 8 + 1>;

  struct Label {
    std::atomic<uint64_t> number;  // 0 while it is rewritten
    std::array<std::atomic<uint64_t>, std::tuple_size_v<Words>> words;
  };

  void set_label(uint64_t number, std::string_view text);

  std::array<Label, kCallsShown> labels_;
};

struct CallPage {
  std::atomic<Clock::time_point> heartbeat;
  std::atomic<bool> aborted;
  std::atomic<bool> has_own_timeout;  // that WEFT_TIMEOUT does not change

  // How far the GPU had come a moment ago, in CUDA calls outside graphs. A kernel of a graph that stands
  // still counts as one more that has started.
  std::atomic<uint64_t> cuda_started;
  std::atomic<uint64_t> cuda_completed;

  ShownCalls host;
  ShownCalls cuda;  // as they are enqueued
  ShownCalls pairs;
  // Ticks. A receive may be posted long before it is needed, so only the waits for transfers are timed.
  std::atomic<uint64_t> waited_for_transfers;
  Tallies host_tallies;
  Tallies cuda_tallies;

  // Once, with the GPU's PCI address.
  void set_gpu(std::string_view bus_id);
  std::string gpu() const;

 private:
  std::atomic<size_t> gpu_length_;
  std::array<char, 32> gpu_;
};

// "4 int32"
std::string describe_elements(const Collective& transfer);
// That for a send or a receive, and otherwise "all_reduce(count=4, int32, sum)".
std::string describe_call(const Collective& call);

struct UnmapCallPage {
  void operator()(CallPage* page) const;
};
using MappedCallPage = std::unique_ptr<CallPage, UnmapCallPage>;

FileDescriptor create_call_page();
MappedCallPage map_call_page(const FileDescriptor& file);

}  // namespace weft::control
