// One resident block of a kernel. Only the scheduler's thread uses it.
#pragma once

#include <map>
#include <random>

#include "tests/simulator/scheduler.h"

namespace weft::simulator {

struct Fiber;

class Block {
 public:
  Block(Task& kernel, int index);

  Task& kernel() const { return kernel_; }
  bool has_ended() const { return all_.members == 0; }
  // Gives each thread that is not at a barrier one turn.
  void run(std::minstd_rand& random);

  // For the running thread.
  int sync(bool is_warp, bool vote);
  std::span<const uint32_t> share_in_warp(uint32_t word);
  std::byte* shared_variable(const void* key, size_t bytes);
  void overlap();
  void leave();

 private:
  struct Barrier {
    int members = 0;
    int votes = 0;
    size_t releases = 0;
    std::vector<Fiber*> waiting;
  };

  void release_if_complete(Barrier& barrier);

  Task& kernel_;
  unsigned index_;
  std::vector<Fiber*> runnable_;
  Barrier all_;
  std::vector<Barrier> warps_;
  std::array<std::vector<uint32_t>, 2> words_;  // by the parity of a warp's releases, and by thread
  std::vector<std::byte> dynamic_shared_;
  std::map<const void*, std::vector<std::byte>> variables_;
  bool overlaps_ = false;
};

}  // namespace weft::simulator
