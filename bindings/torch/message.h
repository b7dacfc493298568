// A send or receive of a CPU tensor. Weft matches transfers by their order, but Gloo's programs count on
// tags, so a header goes before each tensor.
#pragma once

#include <ATen/ATen.h>
#include <weft/weft.h>

#include <limits>

namespace weft::pytorch {

inline constexpr int kAnySource = -1;
// Tags from here on are the backend's own: a program's are ints.
inline constexpr int64_t kFirstOwnTag = int64_t{std::numeric_limits<int>::max()} + 1;

struct Message {
  int peer;
  int64_t tag;
  at::Tensor tensor;  // contiguous and aligned
};

struct Header {
  int64_t tag;
  int64_t elements;
  int64_t type;  // an at::ScalarType

  weft_transfer transfer(weft_direction direction, int peer) {
    return {direction, peer, this, sizeof(Header) / sizeof(int64_t), WEFT_INT64};
  }
};

}  // namespace weft::pytorch
