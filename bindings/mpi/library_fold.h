// A reduction whose arithmetic Weft lacks. Weft moves the values, and MPI_Reduce_local combines them in the
// order of Weft's tree, which also suits an operator that does not commute.
#pragma once

#include <span>

#include "bindings/mpi/call.h"

namespace weft::mpi {

// Collective. `shares` are the counts of a reduce-scatter whose parts differ.
void fold_with_library(Communicator& comm, const Call& call, MPI_Op op, std::span<const MPI_Count> shares);

}  // namespace weft::mpi
