// Where calls go, and what the user is told about that.
#pragma once

#include <mpi.h>

#include "bindings/mpi/functions.h"
#include "bindings/preload/environment.h"

namespace weft::mpi {

// To Weft, or why not. In a correct program each reason holds on all the ranks of a call or on none.
enum class Route {
  weft,
  foreign_function,
  inter_communicator,
  one_rank,
  young,
  not_started,
  empty,
  too_large,
  foreign_operator,
  foreign_type,
  device_memory,
  invalid
};

// The environment is read once, as calls ask often.
inline bool is_reproducible() {
  static const bool is_on = preload::is_reproducible();
  return is_on;
}

void count(Function function, Route route);
// If the user has asked for it.
void report(int world_rank);

// For a reduction that goes to MPI. In reproducible mode, it warns if the result may depend on MPI's order.
void warn_of_lost_promise(Function function, Route route, MPI_Datatype type, MPI_Op op, MPI_Comm comm);

}  // namespace weft::mpi
