#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>
#include <weft/weft.h>

#include <exception>
#include <string>

namespace weft::pytorch {

// Lets weft_init pass rank 0's address and key through PyTorch's store. A store outlives restarts and
// destroyed groups, whose names are used again; weft_init reads on until a record leads to a living rank.
class StoreBootstrap {
 public:
  explicit StoreBootstrap(c10d::Store& store);

  void attach_to(weft_options& options);
  // Throws what the store has thrown inside weft_init, if anything.
  void rethrow() const;
  // After weft_init: the same on all ranks, and no earlier group has had it.
  std::string prefix() const { return std::to_string(std::hash<std::string>()(record_)) + "/"; }

 private:
  int set(const char* key, const void* value, size_t bytes) noexcept;
  int get(const char* key, void* value, size_t bytes) noexcept;

  c10d::Store& store_;
  std::string record_;  // the last that has passed, which holds a random key
  std::exception_ptr failure_;
};

}  // namespace weft::pytorch
