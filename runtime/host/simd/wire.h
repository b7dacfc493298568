// Folds that read or write a wire format, with SIMD.
#pragma once

#include <vector>

#include "collectives/wire.h"

namespace weft::host {

class WireFold {
 public:
  struct Source {
    const std::byte* data;
    Format format;
    double factor;
  };

  void add(const Source& source) { sources_.push_back(source); }
  // Sums the sources in float32 by the contract's tree, and forgets them. `feedback` may be null.
  void finish(int divisor, float* feedback, Format format, std::byte* out, size_t count);

 private:
  std::vector<Source> sources_;
  std::vector<float> values_;  // a piece of each source, and then of their sum
  std::vector<const std::byte*> pieces_;
  std::vector<double> factors_;
};

}  // namespace weft::host
