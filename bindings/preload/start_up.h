#pragma once

#include <weft/weft.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace weft::preload {

struct Failure {
  weft_status status;
  std::string message;
};

// Starts Weft through a communicator of the other library. The ranks agree on every step's outcome, so a rank
// that fails alone never leaves the others inside a collective, and all of them take the same route
// afterwards.
class StartUp {
 public:
  // Blocks until `all` holds every rank's bytes. False if it has failed.
  using AllGather = std::function<bool(const void* mine, void* all, size_t bytes)>;

  StartUp(int rank, int size, AllGather all_gather);

  // Collective. Null on every rank or on none. It fills in the options that start a communicator.
  std::shared_ptr<weft_comm> init(weft_options options);
  // Collective. Whether this and all earlier steps have gone well on every rank.
  bool agree(weft_status mine, const char* reason = weft_last_error());

  // The same on every rank, and almost surely different for every communicator.
  uint64_t id() const { return id_; }

  // After a failure: the error that calls must return. If there is none, the other library can have them, and
  // rank 0 has said so.
  std::optional<Failure> conclude(const char* library) const;

 private:
  bool gather(const void* mine, void* all, size_t bytes);

  int rank_;
  int size_;
  AllGather all_gather_;
  uint64_t id_;
  std::optional<Failure> failure_;
};

}  // namespace weft::preload
