// The collectives with a count for each rank. Ranks see different sizes, so none of those decides the route.
#pragma once

#include "bindings/mpi/communicator.h"

namespace weft::mpi {

// Fills in `parts`, and returns it.
template <class Count, class Displacement>
Parts& describe(Parts& parts, int ranks, const void* address, const Count* counts, const Displacement* places,
                MPI_Datatype type) {
  parts.clear();
  if (ranks == 0 || counts == nullptr || places == nullptr || !is_valid(type) || address == MPI_IN_PLACE)
    return parts;
  const Buffer whole(address, 0, type, layout_of(type));
  for (int rank = 0; rank < ranks && counts[rank] >= 0; ++rank)
    parts.push_back(whole.part(places[rank], counts[rank]));
  if (std::ssize(parts) < ranks) parts.clear();
  return parts;
}

Route all_gather_v(Communicator& comm, const Data& send, const Parts& receive);
Route all_to_all_v(Communicator& comm, const Parts& send, const Parts& receive);
// Only the root has parts.
Route gather_v(Communicator& comm, const Data& send, Parts& receive, int root);
Route scatter_v(Communicator& comm, Parts& send, const Data& receive, int root);

}  // namespace weft::mpi
