#pragma once

#include <cstddef>
#include <span>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {

// All that the front end asks of CUDA, for one communicator. Failures throw Error.
class Gpu {
 public:
  // For a thread of the front end, as enter() is.
  Gpu(int device, size_t scratch_bytes);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  // Lets every GPU that can reach the current one use this weft_alloc, as they can use ncclMemAlloc's memory.
  static bool open_to_peers(void* allocation);

  // For a thread of the front end: makes the device current there, and lets it allocate during others'
  // captures.
  void enter() const;
  bool has_multicast() const;

  // Host memory that kernels can use. It is kept to the end, as freeing it would wait for the whole device.
  std::byte* scratch() const { return scratch_; }
  Stream own_stream() const { return stream_; }
  bool own_stream_is_idle() const;

  void copy(void* to, const void* from, size_t bytes, Stream stream) const;
  void record(Event event, Stream stream) const;
  // Makes each stream wait for what is in all of them now.
  void join(std::span<const Stream> streams) const;

 private:
  int device_;
  std::byte* scratch_ = nullptr;
  Stream stream_ = nullptr;
  void* event_ = nullptr;
};

}  // namespace weft::nccl_front
