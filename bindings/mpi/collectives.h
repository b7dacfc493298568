// MPI's collectives, with MPI's arguments. Each runs on Weft or names the reason why MPI must take it. The
// reason rests only on what the standard makes equal on every rank; to move data, that is the number of
// bytes, not the count or the datatype.
#pragma once

#include <vector>

#include "bindings/mpi/call.h"

namespace weft::mpi {

Route barrier(Communicator& comm);
Route broadcast(Communicator& comm, const Data& data, int root);
Route all_gather(Communicator& comm, const Data& send, const Data& receive);
Route all_to_all(Communicator& comm, const Data& send, const Data& receive);
Route gather(Communicator& comm, const Data& send, const Data& receive, int root);
Route scatter(Communicator& comm, const Data& send, const Data& receive, int root);

Route all_reduce(Communicator& comm, const void* send, const Data& receive, MPI_Op op);
Route reduce(Communicator& comm, const void* send, const Data& receive, MPI_Op op, int root);
Route reduce_scatter_block(Communicator& comm, const void* send, const Data& receive, MPI_Op op);
Route reduce_scatter(Communicator& comm, const void* send, void* receive,
                     const std::vector<MPI_Count>& counts, MPI_Datatype type, MPI_Op op);
// Returns at once.
Route start_all_reduce(Communicator& comm, const void* send, const Data& receive, MPI_Op op,
                       MPI_Request* request);

}  // namespace weft::mpi
