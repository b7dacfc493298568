// GPU memory for the calls of one order, each of which has it all to itself.
#pragma once

#include <vector>

#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

// It grows on demand, also during a capture. Nothing is freed before it is, since a graph may still use any
// of it.
class StreamScratch {
 public:
  void start_call() { block_ = used_ = 0; }

  template <class T>
  T* take(size_t count) {
    return reinterpret_cast<T*>(take_bytes(count * sizeof(T)));
  }

 private:
  struct Block {
    DeviceMemory memory;
    size_t bytes;
  };

  std::byte* take_bytes(size_t bytes);

  std::vector<Block> blocks_;
  size_t block_ = 0;
  size_t used_ = 0;  // of that block
};

}  // namespace weft::cuda
