// The collectives that libweft-mpi.so puts in front of the MPI library's, and its start and end.
#include <new>

#include "bindings/mpi/collectives.h"
#include "bindings/mpi/interpose.h"
#include "bindings/mpi/uneven.h"

#if defined(OPEN_MPI) && MPI_VERSION < 4
#include <mpi-ext.h>
#endif

namespace weft::mpi {
namespace {

template <Function Which>
using Is = std::integral_constant<Function, Which>;
using enum Function;

// MPI 4 has each function twice, with an int and with an MPI_Count. The communicator comes first here, and
// its handle is not used.

Route take(Is<Barrier>, Communicator& comm, MPI_Comm) { return barrier(comm); }

Route take(Is<Bcast>, Communicator& comm, void* buffer, MPI_Count count, MPI_Datatype type, int root,
           MPI_Comm) {
  return broadcast(comm, {buffer, count, type}, root);
}

template <Function Which>
  requires(Which == Allgather || Which == Alltoall)
Route take(Is<Which>, Communicator& comm, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
           MPI_Count out_count, MPI_Datatype out_type, MPI_Comm) {
  return (Which == Allgather ? all_gather : all_to_all)(comm, {in, in_count, in_type},
                                                        {out, out_count, out_type});
}

template <Function Which>
  requires(Which == Gather || Which == Scatter)
Route take(Is<Which>, Communicator& comm, const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
           MPI_Count out_count, MPI_Datatype out_type, int root, MPI_Comm) {
  return (Which == Gather ? gather : scatter)(comm, {in, in_count, in_type}, {out, out_count, out_type},
                                              root);
}

Route take(Is<Allgatherv>, Communicator& comm, const void* in, MPI_Count in_count, MPI_Datatype in_type,
           void* out, const auto* counts, const auto* places, MPI_Datatype out_type, MPI_Comm) {
  return all_gather_v(comm, {in, in_count, in_type},
                      describe(comm.uneven.receive, comm.size(), out, counts, places, out_type));
}

Route take(Is<Alltoallv>, Communicator& comm, const void* in, const auto* in_counts, const auto* in_places,
           MPI_Datatype in_type, void* out, const auto* out_counts, const auto* out_places,
           MPI_Datatype out_type, MPI_Comm) {
  const Parts& receive = describe(comm.uneven.receive, comm.size(), out, out_counts, out_places, out_type);
  if (in == MPI_IN_PLACE) return all_to_all_v(comm, receive, receive);
  return all_to_all_v(comm, describe(comm.uneven.send, comm.size(), in, in_counts, in_places, in_type),
                      receive);
}

Route take(Is<Gatherv>, Communicator& comm, const void* in, MPI_Count in_count, MPI_Datatype in_type,
           void* out, const auto* counts, const auto* places, MPI_Datatype out_type, int root, MPI_Comm) {
  const int parts = comm.rank() == root ? comm.size() : 0;
  return gather_v(comm, {in, in_count, in_type},
                  describe(comm.uneven.receive, parts, out, counts, places, out_type), root);
}

Route take(Is<Scatterv>, Communicator& comm, const void* in, const auto* counts, const auto* places,
           MPI_Datatype in_type, void* out, MPI_Count out_count, MPI_Datatype out_type, int root, MPI_Comm) {
  const int parts = comm.rank() == root ? comm.size() : 0;
  return scatter_v(comm, describe(comm.uneven.send, parts, in, counts, places, in_type),
                   {out, out_count, out_type}, root);
}

template <Function Which>
  requires(Which == Allreduce || Which == Reduce_scatter_block)
Route take(Is<Which>, Communicator& comm, const void* in, void* out, MPI_Count count, MPI_Datatype type,
           MPI_Op op, MPI_Comm) {
  return (Which == Allreduce ? all_reduce : reduce_scatter_block)(comm, in, {out, count, type}, op);
}

Route take(Is<Iallreduce>, Communicator& comm, const void* in, void* out, MPI_Count count, MPI_Datatype type,
           MPI_Op op, MPI_Comm, MPI_Request* request) {
  return start_all_reduce(comm, in, {out, count, type}, op, request);
}

Route take(Is<Reduce>, Communicator& comm, const void* in, void* out, MPI_Count count, MPI_Datatype type,
           MPI_Op op, int root, MPI_Comm) {
  return reduce(comm, in, {out, count, type}, op, root);
}

Route take(Is<Reduce_scatter>, Communicator& comm, const void* in, void* out, const auto* counts,
           MPI_Datatype type, MPI_Op op, MPI_Comm) {
  return counts ? reduce_scatter(comm, in, out, {counts, counts + comm.size()}, type, op) : Route::invalid;
}

template <class Take>
Route attempt(MPI_Comm handle, bool blocks, const Take& take) {
  if (handle == MPI_COMM_NULL) return Route::invalid;
  Communicator& comm = Communicator::of(handle);
  if (blocks) comm.count_call();
  if (comm.route() != Route::weft) return comm.route();
  // After a failure of this rank's alone, the peers would wait for ever.
  try {
    return take(comm);
  } catch (const Raised&) {
    if (comm.weft() != nullptr && weft_comm_error(comm.weft()) == WEFT_OK) weft_abort(comm.weft());
    throw;
  } catch (const std::bad_alloc&) {
    if (comm.weft() != nullptr) weft_abort(comm.weft());
    comm.raise("out of memory for a packed copy of the call's buffers");
  }
}

// `Comm` counts the parameters up to the communicator.
template <Function Which, size_t Comm, bool Reduces>
constexpr auto route = [](auto* next, auto... arguments) {
  const std::tuple all(arguments...);
  Route route = Route::foreign_function;
  if constexpr (requires(Communicator& comm) { take(Is<Which>(), comm, arguments...); }) {
    try {
      route = attempt(std::get<Comm - 1>(all), Which != Iallreduce,
                      [&](Communicator& comm) { return take(Is<Which>(), comm, arguments...); });
    } catch (const Raised& raised) {
      count(Which, Route::weft);
      return raised.error;
    }
  }
  count(Which, route);
  if (route == Route::weft) return MPI_SUCCESS;
  if constexpr (Reduces)
    warn_of_lost_promise(Which, route, std::get<3>(all), std::get<4>(all), std::get<Comm - 1>(all));
  // No tail call: a profiler's own could make it seem that Fortran's binding has called again.
  const volatile int error = next(arguments...);
  return +error;
};

constexpr auto init = [](auto* next, auto... arguments) {
  require_matching_library();
  const int error = next(arguments...);
  if (error == MPI_SUCCESS) Communicator::start_world();
  return error;
};

// The report comes last, because attributes' callbacks may make calls inside MPI_Finalize.
constexpr auto finalize = [](auto* next) {
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int error = next();
  report(rank);
  return error;
};

}  // namespace
}  // namespace weft::mpi

using weft::mpi::Function;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
WEFT_INTERPOSE(MPI_Init, 2, weft::mpi::init)
WEFT_INTERPOSE(MPI_Init_thread, 4, weft::mpi::init)
WEFT_INTERPOSE(MPI_Finalize, 0, weft::mpi::finalize)

#define WEFT_FORM(symbol, function, parameters, comm, reduces) \
  WEFT_INTERPOSE(symbol, parameters, weft::mpi::route<Function::function, comm, reduces>)

#define WEFT_PLAIN(name, non_blocking, parameters, with_request, with_info, reduces) \
  WEFT_FORM(MPI_##name, name, parameters, parameters, reduces)                       \
  WEFT_FORM(MPI_##non_blocking, non_blocking, with_request, parameters, reduces)
WEFT_COLLECTIVES(WEFT_PLAIN)

#if MPI_VERSION >= 4
#define WEFT_PERSISTENT(name, non_blocking, parameters, with_request, with_info, reduces) \
  WEFT_FORM(MPI_##name##_init, name##_init, with_info, parameters, reduces)
WEFT_COLLECTIVES(WEFT_PERSISTENT)

#define WEFT_LARGE_COUNTS(name, non_blocking, parameters, with_request, with_info, reduces) \
  WEFT_FORM(MPI_##name##_c, name, parameters, parameters, reduces)                          \
  WEFT_FORM(MPI_##non_blocking##_c, non_blocking, with_request, parameters, reduces)        \
  WEFT_FORM(MPI_##name##_init_c, name##_init, with_info, parameters, reduces)
WEFT_COLLECTIVES_WITH_COUNTS(WEFT_LARGE_COUNTS)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define WEFT_PERSISTENT(name, non_blocking, parameters, with_request, with_info, reduces) \
  WEFT_FORM(MPIX_##name##_init, name##_init, with_info, parameters, reduces)
WEFT_COLLECTIVES(WEFT_PERSISTENT)
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
