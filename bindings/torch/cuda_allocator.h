// Weft's memory in PyTorch's caching allocator. That is reached through Python, as its C++ headers need CUDA.
#pragma once

#include <ATen/ATen.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <optional>
#include <set>
#include <vector>

namespace weft::pytorch {

using PoolId = std::pair<uint64_t, uint64_t>;

// One weft_alloc, which a MemPool divides among its tensors.
struct Segment {
  void* data;
  size_t bytes;
  c10::DeviceIndex device;
  uint64_t number;  // in the order of allocation
};
using Segments = std::vector<std::shared_ptr<const Segment>>;

// For torch.cuda.MemPool, and with the GIL. It allocates and frees without any other rank.
pybind11::object mem_allocator();

// The rest takes the GIL itself.

// What these pools have from mem_allocator, oldest first. A segment is not freed while it is held.
Segments segments_of(const std::set<PoolId>& pools);
bool current_stream_is_capturing();

// A torch.cuda.MemPool on mem_allocator, for the current device.
class MemPool {
 public:
  MemPool();
  MemPool(const MemPool&) = delete;
  MemPool& operator=(const MemPool&) = delete;
  ~MemPool();

  // Not if PyTorch uses cudaMallocAsync, or an allocator of the program's.
  static bool is_available();

  PoolId id() const { return id_; }
  c10::Device device() const { return device_; }
  // Nothing if the pool cannot grow.
  std::optional<at::Tensor> empty(int64_t size, at::TensorOptions options) const;

 private:
  pybind11::object pool_;
  PoolId id_;
  c10::Device device_;
};

}  // namespace weft::pytorch
