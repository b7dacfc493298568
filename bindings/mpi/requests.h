// Non-blocking calls. The program gets a generalised request, which only an MPI call may complete. So the
// functions that wait and test look at Weft's requests first.
#pragma once

#include "bindings/mpi/call.h"

namespace weft::mpi {

MPI_Request start_request(Communicator& comm, const Call& call);

}  // namespace weft::mpi
