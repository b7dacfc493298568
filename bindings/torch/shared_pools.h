// The MemPools whose segments a group's ranks map from each other, so that calls on their tensors need no
// staging.
//
// Allocation is local, since the ranks' caching allocators may differ. Later the ranks meet, and pair their
// unshared segments in the order of allocation. Each call finds out whether its tensors lie in segments that
// were paired, and stages if not, so a bad pairing costs only time.
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "cuda_allocator.h"
#include "group.h"

namespace weft::pytorch {

class SharedPools {
 public:
  SharedPools(std::shared_ptr<Group> group, const c10::intrusive_ptr<c10d::Store>& store, int size);

  // These are local.
  at::Tensor allocate(int64_t size, at::TensorOptions options);
  void add(PoolId pool);
  // What is shared stays so until it is freed: to unmap it would be collective.
  void remove(PoolId pool);
  // Gives back what `allocate` has cached.
  void close();
  size_t count_shared();

  // In these, `calls` is the number of the group's collectives so far, those on the CPU included.

  // After add(). If `all_come`, it is collective. Otherwise the other ranks may stay away.
  void share_added(c10::Device device, uint64_t calls, bool all_come);
  // Before each CUDA collective. It seldom does more than count.
  void share_if_due(c10::Device device, uint64_t calls);

 private:
  Segments pooled();
  Segments unshared(c10::Device device);
  void share_if_all_come(c10::Device device, const std::string& meeting);
  bool meet(const std::string& meeting, bool has_segments);
  void share(const Segments& segments);

  std::shared_ptr<Group> group_;
  c10::intrusive_ptr<c10d::Store> store_;
  int size_;

  // The GIL guards these two.
  std::shared_ptr<MemPool> own_;
  std::set<PoolId> added_;

  std::atomic<bool> has_pools_ = false;
  std::atomic<bool> has_added_ = false;
  std::atomic<bool> has_allocated_ = false;  // since the last collective

  // These belong to the thread that makes the collectives.
  uint64_t collectives_ = 0;
  uint64_t chances_ = 0;  // collectives before which a pool may have grown
  uint64_t additions_ = 0;
  std::set<uint64_t> paired_;  // the numbers of the segments
  std::set<uint64_t> shared_;  // those of them that could be mapped
};

}  // namespace weft::pytorch
