// A checksum that ranks can compare. Unlike std::hash, it is the same in every build.
#pragma once

#include <bit>
#include <cstdint>

namespace weft {

class Checksum {
 public:
  void add(uint64_t value) { sum_ = (std::rotl(sum_, 29) + value + 1) * kGoldenRatio; }
  uint64_t top_bits(int count) const { return sum_ >> (64 - count); }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t sum_ = 0;
};

}  // namespace weft
