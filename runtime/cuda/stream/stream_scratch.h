// GPU memory for the calls of one order, each of which has it all to itself.
#pragma once

#include "transport/memory/virtual_memory.h"

namespace weft::cuda {

// It grows in place, also during a capture. So no part is ever outgrown: a graph might still use that, and
// freeing it would wait for every stream.
class StreamScratch {
 public:
  void start_call() { used_ = 0; }

  template <class T>
  T* take(size_t count) {
    return reinterpret_cast<T*>(take_bytes(count * sizeof(T)));
  }

 private:
  std::byte* take_bytes(size_t bytes);
  void grow_to(size_t bytes);

  std::optional<AddressRange> range_;
  std::byte* start_ = nullptr;
  size_t mapped_ = 0;
  size_t used_ = 0;
};

}  // namespace weft::cuda
