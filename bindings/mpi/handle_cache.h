// What a thread has last learnt about a few handles or addresses. To ask again takes as long as a short call.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

namespace weft::mpi {

template <class Handle, class Value>
class HandleCache {
 public:
  const Value* find(Handle handle) const {
    const Entry& entry = entries_[index_of(handle)];
    return entry.is_used && entry.handle == handle ? &entry.value : nullptr;
  }
  void put(Handle handle, const Value& value) { entries_[index_of(handle)] = {true, handle, value}; }

 private:
  static constexpr int kIndexBits = 4;

  struct Entry {
    bool is_used = false;
    Handle handle{};
    Value value{};
  };

  static size_t index_of(Handle handle) {
    return std::hash<Handle>()(handle) * 0x9e3779b97f4a7c15 >> (64 - kIndexBits);
  }

  std::array<Entry, 1 << kIndexBits> entries_{};
};

}  // namespace weft::mpi
