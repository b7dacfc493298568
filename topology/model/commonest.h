#pragma once

#include <algorithm>
#include <map>

namespace weft {

// The entry with the highest count; of equals, the one with the greatest key. The tally must not be empty.
template <class Key>
const std::pair<const Key, int>& commonest(const std::map<Key, int>& tally) {
  return *std::max_element(tally.rbegin(), tally.rend(),
                           [](const auto& a, const auto& b) { return a.second < b.second; });
}

}  // namespace weft
