#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>
#include <weft/weft.h>

#include <chrono>
#include <exception>
#include <string>

namespace weft::pytorch {

// Lets weft_init exchange its addresses through PyTorch's store.
//
// A store outlives restarts and destroyed groups, whose names are used again, so the keys need a prefix that
// is new. Each rank draws a ticket from a counter, and rank 0's ticket is the prefix. Rank 0 publishes it
// with the highest ticket that it has seen: a rank whose own is not above that knows that the note is not
// stale.
class StoreBootstrap {
 public:
  // Waits for rank 0.
  StoreBootstrap(c10d::Store& store, int rank, std::chrono::milliseconds timeout);

  void attach_to(weft_options& options);
  // Throws what the store has thrown inside weft_init, if anything.
  void rethrow() const;
  // The same on all ranks, and no earlier group has had it.
  std::string prefix() const { return std::to_string(note_.prefix) + "/"; }

 private:
  struct Note {
    int64_t prefix = 0;
    int64_t last_ticket = 0;
  };

  void await_note(int64_t ticket, std::chrono::milliseconds timeout);
  void renew_note();
  int set(const char* key, const void* value, size_t bytes) noexcept;
  int get(const char* key, void* value, size_t bytes) noexcept;
  std::string prefixed(const char* key) const { return prefix() + key; }

  c10d::Store& store_;
  bool leads_;
  Note note_;
  std::exception_ptr failure_;
};

}  // namespace weft::pytorch
