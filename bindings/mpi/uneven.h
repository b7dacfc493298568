// The collectives with a count for each rank. Ranks see different sizes, so none of those decides the route.
#pragma once

#include <vector>

#include "bindings/mpi/communicator.h"

namespace weft::mpi {

// A buffer's part for each rank. Empty if the arguments are invalid.
using Parts = std::vector<Buffer>;

template <class Count, class Displacement>
Parts parts_of(const Communicator& comm, const void* address, const Count* counts, const Displacement* places,
               MPI_Datatype type) {
  Parts parts;
  if (counts == nullptr || places == nullptr || !is_valid(type) || address == MPI_IN_PLACE) return parts;
  const Buffer whole(address, 0, type, layout_of(type));
  parts.reserve(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (counts[rank] < 0) return {};
    parts.push_back(whole.part(places[rank], counts[rank]));
  }
  return parts;
}

Route all_gather_v(Communicator& comm, const Data& send, const Parts& receive);
// In place, the two are one object.
Route all_to_all_v(Communicator& comm, const Parts& send, const Parts& receive);
// Only the root has parts.
Route gather_v(Communicator& comm, const Data& send, const Parts& receive, int root);
Route scatter_v(Communicator& comm, const Parts& send, const Data& receive, int root);

}  // namespace weft::mpi
