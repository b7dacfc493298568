#include "bindings/mpi/call.h"

#include <bit>

namespace weft::mpi {
namespace {

bool is_reduction(weft_collective collective) {
  return collective == WEFT_ALL_REDUCE || collective == WEFT_REDUCE_SCATTER || collective == WEFT_REDUCE;
}

}  // namespace

weft_status dispatch(const Communicator& comm, const Call& call, std::byte* in, std::byte* out,
                     void* stream) {
  const auto [route, dtype, op, value_bytes] = call.arithmetic;
  const size_t count = call.bytes >> std::countr_zero(value_bytes);
  weft_comm* const weft = comm.weft();
  switch (call.collective) {
    case WEFT_ALL_REDUCE: return weft_all_reduce(weft, in, out, count, dtype, op, stream);
    case WEFT_ALL_GATHER: return weft_all_gather(weft, in, out, count, dtype, stream);
    case WEFT_REDUCE_SCATTER: return weft_reduce_scatter(weft, in, out, count, dtype, op, stream);
    case WEFT_REDUCE: return weft_reduce(weft, in, out, count, dtype, op, call.root, stream);
    case WEFT_ALL_TO_ALL: return weft_all_to_all(weft, in, out, count, dtype, stream);
    case WEFT_BROADCAST: return weft_broadcast(weft, out ? out : in, count, dtype, call.root, stream);
    case WEFT_GATHER: return weft_gather(weft, in, out, count, dtype, call.root, stream);
    case WEFT_SCATTER:  // a root without an output keeps its part in place
      return weft_scatter(weft, in, out ? out : in + call.root * call.bytes, count, dtype, call.root, stream);
    default: return weft_barrier(weft, stream);
  }
}

void Copies::start(const Communicator& comm, const Call& call, void* stream) {
  const auto attempt = [&](bool copies_in, bool copies_out) {
    if (copies_in && !in_) {
      in_ = allocate(call.in.bytes());
      call.in.pack(in_.get(), comm.mpi());
    }
    if (copies_out && !out_) out_ = allocate(call.out_offset ? call.bytes : call.out.bytes());
    return dispatch(comm, call, copies_in ? in_.get() : call.in.address(),
                    copies_out ? out_.get() : call.out.address(), stream);
  };
  // In place, an all-to-all overwrites what is still to be sent, and a reduce-scatter's result goes to the
  // start of the buffer.
  const bool is_in_place = call.in.address() == call.out.address();
  weft_status status = attempt(
      !call.in.is_dense() || (is_in_place && call.collective == WEFT_ALL_TO_ALL),
      !call.out.is_dense() || call.out_offset || (is_in_place && call.collective == WEFT_REDUCE_SCATTER));
  // Weft has refused, before sending anything, buffers that overlap, are misaligned or are on a device.
  if (status == WEFT_ERROR_INVALID_ARGUMENT) status = attempt(true, true);
  comm.check(status);
}

void Copies::finish(const Communicator& comm, const Call& call) const {
  if (out_) call.out.unpack(out_.get() + call.out_offset.value_or(0), comm.mpi());
}

Route agree_on_route(Communicator& comm, const Call& call) {
  if (call.in.is_missing() || call.out.is_missing()) return Route::invalid;
  const weft_collective collective = call.collective;
  const bool is_whole =
      collective == WEFT_ALL_REDUCE || collective == WEFT_REDUCE || collective == WEFT_BROADCAST;
  const bool has_root =
      collective == WEFT_BROADCAST || (collective >= WEFT_REDUCE && collective <= WEFT_SCATTER);
  const Route route = comm.enter(call.bytes * (is_whole ? 1 : comm.size()), has_root);
  if (route != Route::weft || call.bytes < kAskAboutDevicesFrom) return route;
  if (is_reproducible() && is_reduction(collective)) return route;
  return comm.ask_about_devices(call.in, call.out) ? Route::device_memory : route;
}

Route run(Communicator& comm, const Call& call) {
  const Route route = agree_on_route(comm, call);
  if (route != Route::weft) return route;
  Copies copies;
  copies.start(comm, call, WEFT_HOST);
  copies.finish(comm, call);
  return route;
}

}  // namespace weft::mpi
