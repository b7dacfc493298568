// A communicator's claim on a GPU's blocks. Its kernels wait for the peers' kernels, so those of all
// communicators should fit on the GPU at once: otherwise ranks that launch them in different orders can shut
// each other out. Each claim takes at most half of what is left, so the sum fits until the floor is reached.
#pragma once

namespace weft::cuda {

class BlockBudget {
 public:
  // `sharers` ranks of this communicator run on the GPU, and this rank accounts for its part of it. `cap` is
  // the user's; 0 leaves the choice to Weft.
  BlockBudget(int device, int multiprocessors, int sharers, int cap);
  BlockBudget(const BlockBudget&) = delete;
  BlockBudget& operator=(const BlockBudget&) = delete;
  ~BlockBudget();

  int blocks() const { return blocks_; }

 private:
  int device_;
  int sharers_;
  int blocks_;
};

}  // namespace weft::cuda
