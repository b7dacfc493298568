// An MPI call as one of Weft's, in which all ranks give the same size.
#pragma once

#include "bindings/mpi/communicator.h"

namespace weft::mpi {

struct Call {
  weft_collective collective = WEFT_BARRIER;
  size_t bytes = 0;  // of Weft's count, so for each rank in an all-gather; the same on every rank
  Buffer in;
  Buffer out;
  Arithmetic arithmetic;
  int root = 0;
  // Weft's result is all of `bytes`, and `out` gets the part that begins here.
  std::optional<size_t> out_offset;
};

// With these buffers in place of the call's own.
weft_status dispatch(const Communicator& comm, const Call& call, std::byte* in, std::byte* out, void* stream);

// The packed copies that a call needs on this rank, from its start to its end.
class Copies {
 public:
  void start(const Communicator& comm, const Call& call, void* stream);
  // Once Weft has completed the call.
  void finish(const Communicator& comm, const Call& call) const;

 private:
  Bytes in_;
  Bytes out_;
};

// Collective: whether Weft is to take the call.
Route agree_on_route(Communicator& comm, const Call& call);
// Runs it, unless the ranks agree on another route.
Route run(Communicator& comm, const Call& call);

}  // namespace weft::mpi
