// Asking what kind of memory a pointer is takes longer than a small collective, so it is asked once for each
// 2 MiB of addresses. CUDA reserves addresses in pieces at least that large. Thread-safe.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "runtime/call/call.h"
#include "runtime/call/transfer.h"

namespace weft {

class SeenAddresses {
 public:
  // Runs `check`, which throws, on each buffer, unless it has passed near that address before.
  template <class Check>
  [[gnu::always_inline]] void check_once(const Call& call, std::span<const Transfer> transfers,
                                         const Check& check) {
    check_once(call.in, check);
    check_once(call.out, check);
    check_once(call.feedback, check);
    for (const Transfer& transfer : transfers) check_once(transfer.buffer, check);
  }

  template <class Check>
  [[gnu::always_inline]] void check_once(const void* address, const Check& check) {
    if (address == nullptr) return;  // empty, or not used by this rank
    const uintptr_t region = (reinterpret_cast<uintptr_t>(address) >> 21) + 1;
    auto& [newer, older] = seen_[(region * 0x9e3779b97f4a7c15) >> (64 - kSlotBits)];
    if (newer.load(std::memory_order_relaxed) == region || older.load(std::memory_order_relaxed) == region)
      return;
    check(address);
    older = newer.exchange(region);
  }

 private:
  static constexpr int kSlotBits = 9;

  // In pairs, so that a call's input and output never evict each other.
  std::array<std::array<std::atomic<uintptr_t>, 2>, 1 << kSlotBits> seen_{};
};

}  // namespace weft
