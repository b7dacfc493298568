#include "bindings/mpi/collectives.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "bindings/mpi/library_fold.h"
#include "bindings/mpi/requests.h"

namespace weft::mpi {
namespace {

// A rank folds all ranks' values by itself, so beyond this many MPI's trees are quicker.
constexpr int kMostRanksOfALibraryFold = 64;

// The usual call is short, and its type has no gaps. To describe it in general would take as long as to run
// it. False if it is not such a call, or if Weft has refused its arguments before sending anything.
template <class Dispatch>
bool run_directly(const Communicator& comm, const Data& data, const Dispatch& dispatch) {
  if (comm.weft() == nullptr || !is_valid(data.type)) return false;
  const Layout layout = layout_of(data.type);
  const size_t bytes = data.count * layout.size;
  if (!layout.is_dense || data.count > MPI_Count{kAskAboutDevicesFrom} || data.count <= 0 || bytes == 0 ||
      bytes >= kAskAboutDevicesFrom)
    return false;
  const weft_status status = dispatch(layout, bytes);
  if (status != WEFT_ERROR_INVALID_ARGUMENT) comm.check(status);
  return status == WEFT_OK;
}

// A root of -1 is for an all-reduce.
bool reduce_directly(const Communicator& comm, const void* send, const Data& receive, MPI_Op op, int root) {
  return run_directly(comm, receive, [&](const Layout& layout, size_t bytes) {
    const Arithmetic how = arithmetic_of(layout, op);
    if (how.route != Route::weft) return WEFT_ERROR_INVALID_ARGUMENT;
    void* const out = const_cast<void*>(receive.address);
    const size_t count = bytes >> std::countr_zero(how.value_bytes);
    return root < 0 ? weft_all_reduce(comm.weft(), send, out, count, how.dtype, how.op, WEFT_HOST)
                    : weft_reduce(comm.weft(), send, out, count, how.dtype, how.op, root, WEFT_HOST);
  });
}

// Completes `call`, whose buffers are of `array`'s type. `shares` are a reduce-scatter's counts, if they
// differ.
Route run_reduction(Communicator& comm, const Array& array, MPI_Op op, Call&& call,
                    std::span<const MPI_Count> shares = {}) {
  if (array.route != Route::weft) return array.route;
  call.bytes = array.bytes;
  call.arithmetic = arithmetic_of(array.layout, op);
  if (call.arithmetic.route == Route::weft) return run(comm, call);

  if (!(is_logical_or_location(array.layout, op) && comm.size() <= kMostRanksOfALibraryFold) &&
      !(is_reproducible() && may_depend_on_order(array.layout, op)))
    return call.arithmetic.route;
  if (array.route_to_move() != Route::weft) return array.route_to_move();
  const Route route = agree_on_route(comm, call);
  if (route == Route::weft) fold_with_library(comm, call, op, shares);
  return route;
}

// An all-gather, an all-to-all or a gather's root: `receive` describes one rank's part of its buffer.
Route run_in_parts(Communicator& comm, weft_collective collective, const Data& send, const Data& receive,
                   int root = 0) {
  const Array part(receive);
  if (const Route route = part.route_to_move(); route != Route::weft) return route;
  const bool gathers = collective != WEFT_ALL_TO_ALL;
  Call call{collective, part.bytes, part.buffer(comm.size()), part.buffer(comm.size()), {}, root};
  if (send.address != MPI_IN_PLACE) {
    const Array sent(send);
    if (sent.route == Route::invalid) return Route::invalid;
    if (sent.bytes != part.bytes) return comm.refuse_own_counts(sent.bytes, part.bytes);
    call.in = sent.buffer(gathers ? 1 : comm.size());
  } else if (gathers) {
    call.in = call.out.part(receive.count * comm.rank(), receive.count);
  }
  return run(comm, call);
}

// For a rank that only sends, or only receives.
Route run_one_way(Communicator& comm, weft_collective collective, const Data& data, bool sends, int root) {
  const Array array(data);
  if (!comm.is_rank(root)) return Route::invalid;
  if (const Route route = array.route_to_move(); route != Route::weft) return route;
  return run(comm, {.collective = collective,
                    .bytes = array.bytes,
                    .in = sends ? array.buffer() : Buffer(),
                    .out = sends ? Buffer() : array.buffer(),
                    .root = root});
}

const void* input_of(const void* send, const void* receive) { return send == MPI_IN_PLACE ? receive : send; }

Call all_reduce_of(const void* send, const Array& array) {
  return {WEFT_ALL_REDUCE, array.bytes, array.at(input_of(send, array.data.address)), array.buffer()};
}

}  // namespace

Route barrier(Communicator& comm) { return run(comm, {}); }

Route broadcast(Communicator& comm, const Data& data, int root) {
  const auto directly = [&](const Layout&, size_t bytes) {
    return weft_broadcast(comm.weft(), const_cast<void*>(data.address), bytes, WEFT_UINT8, root, WEFT_HOST);
  };
  if (run_directly(comm, data, directly)) return Route::weft;
  return run_one_way(comm, WEFT_BROADCAST, data, comm.rank() == root, root);
}

Route all_gather(Communicator& comm, const Data& send, const Data& receive) {
  return run_in_parts(comm, WEFT_ALL_GATHER, send, receive);
}

Route all_to_all(Communicator& comm, const Data& send, const Data& receive) {
  return run_in_parts(comm, WEFT_ALL_TO_ALL, send, receive);
}

Route gather(Communicator& comm, const Data& send, const Data& receive, int root) {
  return comm.rank() == root ? run_in_parts(comm, WEFT_GATHER, send, receive, root)
                             : run_one_way(comm, WEFT_GATHER, send, true, root);
}

Route scatter(Communicator& comm, const Data& send, const Data& receive, int root) {
  if (comm.rank() != root) return run_one_way(comm, WEFT_SCATTER, receive, false, root);
  const Array part(send);
  if (const Route route = part.route_to_move(); route != Route::weft) return route;
  Call call{.collective = WEFT_SCATTER, .bytes = part.bytes, .in = part.buffer(comm.size()), .root = root};
  if (receive.address != MPI_IN_PLACE) {
    const Array kept(receive);
    if (kept.route == Route::invalid) return Route::invalid;
    if (kept.bytes != part.bytes) return comm.refuse_own_counts(part.bytes, kept.bytes);
    call.out = kept.buffer();
  }
  return run(comm, call);
}

Route all_reduce(Communicator& comm, const void* send, const Data& receive, MPI_Op op) {
  if (reduce_directly(comm, input_of(send, receive.address), receive, op, -1)) return Route::weft;
  const Array array(receive);
  return run_reduction(comm, array, op, all_reduce_of(send, array));
}

// To start Weft, or to ask about devices, would block.
Route start_all_reduce(Communicator& comm, const void* send, const Data& receive, MPI_Op op,
                       MPI_Request* request) {
  const Array array(receive);
  if (array.route != Route::weft) return array.route;
  Call call = all_reduce_of(send, array);
  call.arithmetic = arithmetic_of(array.layout, op);
  if (call.arithmetic.route != Route::weft) return call.arithmetic.route;
  if (call.in.is_missing() || call.out.is_missing() || request == nullptr) return Route::invalid;
  if (comm.weft() == nullptr) return Route::not_started;
  if (call.bytes >= kAskAboutDevicesFrom && comm.may_have_devices() && !is_reproducible())
    return Route::device_memory;
  *request = start_request(comm, call);
  return Route::weft;
}

Route reduce(Communicator& comm, const void* send, const Data& receive, MPI_Op op, int root) {
  if (!comm.is_rank(root)) return Route::invalid;
  const bool is_root = comm.rank() == root;
  if (is_root) send = input_of(send, receive.address);
  if (reduce_directly(comm, send, receive, op, root)) return Route::weft;
  const Array array(receive);
  return run_reduction(comm, array, op,
                       {.collective = WEFT_REDUCE,
                        .in = array.at(send),
                        .out = is_root ? array.buffer() : Buffer(),
                        .root = root});
}

Route reduce_scatter_block(Communicator& comm, const void* send, const Data& receive, MPI_Op op) {
  const Array part(receive);
  return run_reduction(comm, part, op,
                       {.collective = WEFT_REDUCE_SCATTER,
                        .in = part.at(input_of(send, receive.address), comm.size()),
                        .out = part.buffer()});
}

// Weft has no reduce-scatter with uneven parts, so each rank keeps its part of an all-reduce.
Route reduce_scatter(Communicator& comm, const void* send, void* receive,
                     const std::vector<MPI_Count>& counts, MPI_Datatype type, MPI_Op op) {
  const auto [least, most] = std::ranges::minmax(counts);
  if (least == most) return reduce_scatter_block(comm, send, {receive, least, type}, op);
  if (least < 0) return Route::invalid;
  const Array whole({input_of(send, receive), std::reduce(counts.begin(), counts.end()), type});
  const MPI_Count before = std::reduce(counts.begin(), counts.begin() + comm.rank());
  return run_reduction(comm, whole, op,
                       {.collective = WEFT_ALL_REDUCE,
                        .in = whole.buffer(),
                        .out = whole.at(receive).part(0, counts[comm.rank()]),
                        .out_offset = before * whole.layout.size},
                       counts);
}

}  // namespace weft::mpi
