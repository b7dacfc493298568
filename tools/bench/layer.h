// What the benchmarks of a model's layers share: their arrays, their timing and their table.
#pragma once

#include <nlohmann/json.hpp>

#include "support/units.h"
#include "tools/bench/report.h"

namespace weft::bench {

// They last as long as this does.
class BedArrays {
 public:
  explicit BedArrays(Bed& bed) : bed_(bed) {}

  template <class T>
  T* allocate(size_t count, BufferKind kind = BufferKind::ordinary) {
    return reinterpret_cast<T*>(
        memory_.emplace_back(bed_.allocate(round_up(count * sizeof(T), 4 * kKiB), kind)).get());
  }
  template <class T>
  T* upload(const std::vector<T>& values, BufferKind kind = BufferKind::ordinary) {
    T* const copy = allocate<T>(values.size(), kind);
    bed_.copy(copy, values.data(), values.size() * sizeof(T));
    return copy;
  }
  template <class T = std::byte>
  std::vector<T> download(const void* from, size_t count, size_t skipped = 0) const {
    std::vector<T> values(count);
    bed_.copy(values.data(), static_cast<const T*>(from) + skipped, count * sizeof(T));
    return values;
  }

 private:
  Bed& bed_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

// The median of the samples, each of which is its slowest rank's.
double median_us(Communicator& comm, Bed& bed, const Method& method, const std::function<void(void*)>& call);

// Collective. Rank 0 prints the rows, each of which has the field "wrong". Returns whether none was.
bool report_layers(Communicator& comm, const Bed& bed, const char* name, const std::string& description,
                   Format format, size_t count,
                   const std::function<nlohmann::ordered_json(size_t index)>& measure);

}  // namespace weft::bench
