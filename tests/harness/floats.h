// Arrays of any floating type, as the tests' references see them.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "tools/bench/reference.h"

namespace weft::testing {

inline reference::Bytes encode_all(DataType type, std::span<const double> values) {
  reference::Bytes bytes(values.size() * size_of(type));
  for (size_t i = 0; i < values.size(); ++i)
    reference::set_element(bytes, type, i, reference::encode(type, values[i]));
  return bytes;
}

inline std::vector<double> decode_all(DataType type, std::span<const std::byte> bytes) {
  std::vector<double> values(bytes.size() / size_of(type));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = reference::decode(type, reference::element(bytes, type, i));
  return values;
}

template <class Distribution = std::normal_distribution<>>
std::vector<double> random_values(size_t count, unsigned seed, Distribution distribution = Distribution()) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  std::ranges::generate(values, [&] { return distribution(random); });
  return values;
}

}  // namespace weft::testing
