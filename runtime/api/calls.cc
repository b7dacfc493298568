// The C API for calls that move data.
#include "runtime/api/arguments.h"
#include "runtime/api/boundary.h"
#include "runtime/api/fused_arguments.h"
#include "runtime/api/moe_arguments.h"
#include "runtime/api/nvtx_range.h"
#include "runtime/api/requests.h"
#include "runtime/api/transfers.h"

namespace weft {
namespace {

template <class Body>
weft_status make_call(const char* function, weft_comm* handle, void* stream, const Body& body) noexcept {
  const NvtxRange range(function);
  return guarded(function, [&] {
    weft_request** const request = begin_call(stream);
    runtime::Communicator& comm = usable(handle);
    try {
      body(comm, request);
    } catch (const AgreedFailure&) {
      throw;  // of a first call's weft_prepare
    } catch (...) {
      throw comm.give_up(current_failure());
    }
  });
}

void run_planned(runtime::Communicator& comm, const Call& call, weft_request** request, void* stream) {
  if (stream == WEFT_HOST) return comm.on_host().run(call);
  if (request == nullptr) return comm.on_device(stream).enqueue(call, {}, stream);
  submit(comm.engine(), comm.on_host().make_call(call, {}), request);
}

template <CollectiveKind Kind>
weft_status run(const char* function, weft_comm* handle, const void* in, void* out, size_t count,
                weft_dtype dtype, weft_op op, int root, void* stream) noexcept {
  return make_call(function, handle, stream, [&](runtime::Communicator& comm, weft_request** request) {
    Call call = read_call(Kind, count, dtype, op, root, comm.size());
    attach_buffers(call, in, out, comm.rank(), comm.size());
    run_planned(comm, call, request, stream);
  });
}

weft_status run(const char* function, weft_comm* handle, CollectiveKind kind, const weft_reduce_args* args,
                void* stream) noexcept {
  return make_call(function, handle, stream, [&](runtime::Communicator& comm, weft_request** request) {
    run_planned(comm, read_reduction(kind, args, comm.rank(), comm.size()), request, stream);
  });
}

template <class Read>
weft_status run_uneven(const char* function, weft_comm* handle, void* stream, const Read& read) noexcept {
  return make_call(function, handle, stream, [&](runtime::Communicator& comm, weft_request** request) {
    UnevenCall uneven = read(comm.rank(), comm.size());
    if (!is_on_host(stream)) return comm.on_device(stream).enqueue(uneven.call, uneven.parts, stream);
    submit(comm.engine(), comm.on_host().make_call(uneven.call, std::move(uneven.parts)), request);
  });
}

template <class Read>
weft_status run_moe(const char* function, weft_comm* handle, void* stream, const Read& read) noexcept {
  return make_call(function, handle, stream, [&](runtime::Communicator& comm, weft_request** request) {
    const moe::Call call = read(comm.size());
    if (is_on_host(stream)) return submit(comm.engine(), comm.on_host().make_call(call), request);
    comm.start_watching();
    comm.on_device(stream).enqueue(call, stream);
  });
}

weft_status exchange(const char* function, weft_comm* handle, const weft_transfer* given, size_t count,
                     void* stream) noexcept {
  return make_call(function, handle, stream, [&](runtime::Communicator& comm, weft_request** request) {
    if (count > 0) not_null(given, "the list of transfers");
    std::vector<Transfer> transfers = read_transfers({given, count}, comm.size());
    if (is_on_host(stream)) {
      return comm.engine().time_wait(
          [&] { submit(comm.engine(), comm.on_host().make_exchange(std::move(transfers)), request); });
    }
    comm.on_prepared_device().enqueue_exchange(transfers, stream);
  });
}

}  // namespace
}  // namespace weft

using namespace weft;
using enum CollectiveKind;

weft_status weft_all_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                            weft_op op, void* stream) {
  return run<all_reduce>(__func__, comm, in, out, count, dtype, op, 0, stream);
}

weft_status weft_all_gather(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                            weft_dtype dtype, void* stream) {
  return run<all_gather>(__func__, comm, in, out, count_per_rank, dtype, WEFT_SUM, 0, stream);
}

weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                                weft_dtype dtype, weft_op op, void* stream) {
  return run<reduce_scatter>(__func__, comm, in, out, count_per_rank, dtype, op, 0, stream);
}

weft_status weft_broadcast(weft_comm* comm, void* buffer, size_t count, weft_dtype dtype, int root,
                           void* stream) {
  return run<broadcast>(__func__, comm, buffer, buffer, count, dtype, WEFT_SUM, root, stream);
}

weft_status weft_barrier(weft_comm* comm, void* stream) {
  return run<barrier>(__func__, comm, nullptr, nullptr, 0, WEFT_UINT8, WEFT_SUM, 0, stream);
}

weft_status weft_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                        weft_op op, int root, void* stream) {
  return run<reduce>(__func__, comm, in, out, count, dtype, op, root, stream);
}

weft_status weft_gather(weft_comm* comm, const void* in, void* out, size_t count_per_rank, weft_dtype dtype,
                        int root, void* stream) {
  return run<gather>(__func__, comm, in, out, count_per_rank, dtype, WEFT_SUM, root, stream);
}

weft_status weft_scatter(weft_comm* comm, const void* in, void* out, size_t count_per_rank, weft_dtype dtype,
                         int root, void* stream) {
  return run<scatter>(__func__, comm, in, out, count_per_rank, dtype, WEFT_SUM, root, stream);
}

weft_status weft_all_to_all(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                            weft_dtype dtype, void* stream) {
  return run<all_to_all>(__func__, comm, in, out, count_per_rank, dtype, WEFT_SUM, 0, stream);
}

weft_status weft_all_to_all_v(weft_comm* comm, const void* in, const size_t* in_counts,
                              const size_t* in_offsets, void* out, const size_t* out_counts,
                              const size_t* out_offsets, weft_dtype dtype, void* stream) {
  return run_uneven(__func__, comm, stream, [&](int rank, int ranks) {
    return read_all_to_all_v({in, &not_null(in_counts, "in_counts"), in_offsets},
                             {out, &not_null(out_counts, "out_counts"), out_offsets}, dtype, rank, ranks);
  });
}

weft_status weft_all_gather_v(weft_comm* comm, const void* in, void* out, const size_t* counts,
                              const size_t* offsets, weft_dtype dtype, void* stream) {
  return run_uneven(__func__, comm, stream, [&](int rank, int ranks) {
    return read_all_gather_v(in, {out, &not_null(counts, "counts"), offsets}, dtype, rank, ranks);
  });
}

weft_status weft_send(weft_comm* comm, const void* buffer, size_t count, weft_dtype dtype, int peer,
                      void* stream) {
  const weft_transfer transfer{WEFT_SEND, peer, const_cast<void*>(buffer), count, dtype};
  return exchange(__func__, comm, &transfer, 1, stream);
}

weft_status weft_recv(weft_comm* comm, void* buffer, size_t count, weft_dtype dtype, int peer, void* stream) {
  const weft_transfer transfer{WEFT_RECV, peer, buffer, count, dtype};
  return exchange(__func__, comm, &transfer, 1, stream);
}

weft_status weft_exchange(weft_comm* comm, const weft_transfer* transfers, size_t count, void* stream) {
  return exchange(__func__, comm, transfers, count, stream);
}

weft_status weft_all_reduce_ex(weft_comm* comm, const weft_reduce_args* args, void* stream) {
  return run(__func__, comm, all_reduce, args, stream);
}

weft_status weft_reduce_scatter_ex(weft_comm* comm, const weft_reduce_args* args, void* stream) {
  return run(__func__, comm, reduce_scatter, args, stream);
}

weft_status weft_all_reduce_rms_norm(weft_comm* comm, const weft_rms_norm_args* args, void* stream) {
  return make_call(__func__, comm, stream, [&](runtime::Communicator& usable, weft_request** request) {
    const NormCall call = read_norm(args);
    if (!is_on_host(stream)) return usable.on_device(stream).enqueue(call, stream);
    submit(usable.engine(), usable.on_host().make_call(call), request);
  });
}

weft_status weft_moe_route(weft_comm* comm, const weft_moe_routing* routing, const void* expert_ids,
                           weft_dtype id_type, void* stream) {
  return run_moe(__func__, comm, stream,
                 [&](int ranks) { return read_moe_route(routing, expert_ids, id_type, ranks); });
}

weft_status weft_moe_dispatch(weft_comm* comm, const weft_moe_routing* routing,
                              const weft_moe_dispatch_args* args, void* stream) {
  return run_moe(__func__, comm, stream, [&](int ranks) { return read_moe_dispatch(routing, args, ranks); });
}

weft_status weft_moe_combine(weft_comm* comm, const weft_moe_routing* routing,
                             const weft_moe_combine_args* args, void* stream) {
  return run_moe(__func__, comm, stream, [&](int ranks) { return read_moe_combine(routing, args, ranks); });
}

weft_status weft_op_create_scaled_sum(double factor, weft_op* op) {
  return guarded(__func__, [&] {
    weft_op& result = not_null(op, "the place for the operator");
    result = create_scaled_sum(factor);
  });
}

weft_status weft_op_destroy(weft_op op) {
  return guarded(__func__, [&] { destroy_scaled_sum(op); });
}
