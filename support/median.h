#pragma once

#include <algorithm>
#include <vector>

namespace weft {

// Of one value or more. Of two in the middle, the larger.
inline double upper_median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace weft
