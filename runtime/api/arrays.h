// Checks of the numbers and arrays in the C API's structures. They throw ErrorCode::invalid_argument.
#pragma once

#include <climits>
#include <utility>

#include "runtime/api/arguments.h"
#include "support/error.h"

namespace weft {

int in_range(const char* name, auto value, int64_t least, int64_t most) {
  if (std::cmp_less(value, least) || std::cmp_greater(value, most))
    fail(ErrorCode::invalid_argument, "{} is {}, but must be from {} to {}", name, value, least, most);
  return static_cast<int>(value);
}

// An empty array becomes null. What a call writes must lie apart from all else that it uses.
class Arrays {
 public:
  static constexpr size_t kMostArrays = 18;

  template <class T>
  T* take(const char* role, T* array, size_t bytes, DataType type, bool is_written) {
    if (bytes == 0) return nullptr;
    const uintptr_t begin = check_buffer(role, array, bytes, type);
    for (const Range& other : std::span(ranges_).first(count_)) {
      if ((is_written || other.is_written) && begin < other.end && other.begin < begin + bytes)
        fail(ErrorCode::invalid_argument, "the {} buffer overlaps the {} buffer", role, other.role);
    }
    ranges_.at(count_++) = {role, begin, begin + bytes, is_written};
    return array;
  }

 private:
  struct Range {
    const char* role;
    uintptr_t begin;
    uintptr_t end;
    bool is_written;
  };

  std::array<Range, kMostArrays> ranges_{};
  size_t count_ = 0;
};

// Of rows that are summed or cast.
inline DataType read_row_type(weft_dtype dtype) {
  const DataType type = read_type(dtype);
  if (type != DataType::bfloat16 && type != DataType::float16 && type != DataType::float32)
    fail(ErrorCode::invalid_argument, "this takes bfloat16, float16 or float32, and not {}", name_of(type));
  return type;
}

}  // namespace weft
