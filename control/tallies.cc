#include "control/tallies.h"

#include <algorithm>

namespace weft::control {

size_t Tallies::find(const Key& key, std::string_view algorithm) {
  const size_t count = count_.load(std::memory_order_relaxed);
  const size_t index = std::find(keys_.begin(), keys_.begin() + count, key) - keys_.begin();
  if (index < count) return last_ = index;
  if (count == kRows) return kRows - 1;
  Tally& added = rows_[count];
  keys_[count] = key;
  added.kind = key.kind;
  added.is_timed = key.is_timed;
  added.algorithm = count + 1 < kRows ? algorithm : "others";
  count_.store(count + 1, std::memory_order_release);
  return last_ = count;
}

}  // namespace weft::control
