// What a rank has called on a communicator so far, by kind and algorithm.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <string_view>

#include "collectives/collective.h"
#include "support/fixed_text.h"

namespace weft::control {

// The algorithm of the calls that have no plan.
inline constexpr std::string_view kDirect = "direct";

// One thread writes at a time, and the agent reads.
struct Tally {
  void add(uint64_t more_bytes, uint64_t more_time) {
    constexpr auto relaxed = std::memory_order_relaxed;
    calls.store(calls.load(relaxed) + 1, relaxed);
    bytes.store(bytes.load(relaxed) + more_bytes, relaxed);
    time.store(time.load(relaxed) + more_time, relaxed);
  }

  alignas(64) std::atomic<uint64_t> calls;
  std::atomic<uint64_t> bytes;  // of the longer buffer
  std::atomic<uint64_t> time;   // in ticks on the host, and nanoseconds on a GPU
  CollectiveKind kind;
  bool is_timed;
  FixedText<38> algorithm;
};

// All zero is the initial state.
class Tallies {
 public:
  static constexpr size_t kRows = 64;

  // For the writer. Once there is no room, the last row takes whatever has none.
  Tally& row(CollectiveKind kind, std::string_view algorithm, bool is_timed = true) {
    // A plan's name is static, so its address will do.
    const Key key{algorithm.data(), kind, is_timed};
    return rows_[keys_[last_] == key ? last_ : find(key, algorithm)];
  }

  size_t index_of(const Tally& row) const { return &row - rows_.data(); }
  std::span<Tally> rows() { return {rows_.data(), std::min(count_.load(), kRows)}; }

 private:
  struct Key {
    const char* algorithm;
    CollectiveKind kind;
    bool is_timed;

    bool operator==(const Key&) const = default;
  };

  size_t find(const Key& key, std::string_view algorithm);

  size_t last_;
  std::atomic<size_t> count_;
  std::array<Key, kRows> keys_;
  std::array<Tally, kRows> rows_;
};

}  // namespace weft::control
