// The C API for calls that move data.
#include <thread>

#include "runtime/api/arguments.h"
#include "runtime/api/boundary.h"
#include "runtime/api/fused_arguments.h"
#include "runtime/api/moe_arguments.h"
#include "runtime/api/nvtx_range.h"
#include "runtime/api/transfers.h"

struct weft_request {
  weft::Engine& engine;  // not touched once the operation has finished: the communicator may be gone
  std::shared_ptr<weft::Operation> operation;
  std::shared_ptr<weft::TransferWaits> waits;  // null for a collective
  std::shared_ptr<weft::Engine::Poller> poller;

  auto transfers() const { return std::static_pointer_cast<weft::TransferOperation>(operation); }
};

namespace weft {
namespace {

// What weft_async adds to its argument. Streams are aligned addresses, 1 or 2, and WEFT_HOST ends in 7.
constexpr uintptr_t kAsyncTag = 5;

// Tells a program that waits by polling from one that looks at a request between its other calls, which may
// come from another thread, as DDP's do. A poll makes it odd, and the next call even, so that calls write to
// it only after a poll.
std::atomic<uint64_t> call_epoch = 0;

constexpr std::chrono::microseconds kPollingPeriod{100};

bool is_async(void* stream) {
  return reinterpret_cast<uintptr_t>(stream) % alignof(weft_request*) == kAsyncTag;
}
bool is_on_host(void* stream) { return stream == WEFT_HOST || is_async(stream); }

// Returns the place for the request, which is null until the call has started, or null for any other call.
weft_request** begin_call(void* stream) {
  if (uint64_t epoch = call_epoch.load(std::memory_order_relaxed); epoch % 2 != 0)
    call_epoch.compare_exchange_strong(epoch, epoch + 1, std::memory_order_relaxed);
  if (!is_async(stream)) return nullptr;
  auto** const request = reinterpret_cast<weft_request**>(reinterpret_cast<uintptr_t>(stream) - kAsyncTag);
  not_null(request, "the place for the request") = nullptr;
  return request;
}

void submit(Engine& engine, std::shared_ptr<Operation> operation, weft_request** place) {
  if (place == nullptr) return engine.run(*operation);
  auto request = std::make_unique<weft_request>(weft_request{engine, operation, nullptr, engine.poller()});
  if (operation->channel() == Channel::host_transfers) request->waits = engine.transfer_waits();
  engine.start(std::move(operation));
  *place = request.release();
}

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

bool is_over(const weft_request* request) noexcept {
  if (request == nullptr || request->operation->finished()) return true;
  if (request->poller) request->poller->poll();
  return request->operation->finished();
}

bool poll_request(const weft_request* request, Seconds patience) noexcept {
  if (is_over(request)) return true;
  if (request->waits)
    guarded("weft_test", [&] { request->waits->poll(request->transfers(), call_epoch |= 1, patience); });
  return false;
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

void* weft_async(weft_request** request) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(request) + kAsyncTag);
}

int weft_test(const weft_request* request) { return poll_request(request, Seconds(0)); }

int weft_test_for(const weft_request* request, double seconds) {
  if (!(seconds > 0)) return is_over(request);
  const Deadline deadline(std::min(Seconds(seconds), kLongestTimeout));
  while (!poll_request(request, deadline.limit())) {
    if (deadline.expired()) return 0;
    std::this_thread::sleep_for(kPollingPeriod);
  }
  return 1;
}

weft_status weft_wait(weft_request* request) {
  if (request == nullptr) return WEFT_OK;
  const std::unique_ptr<weft_request> owned(request);
  const weft_status status = guarded(__func__, [&] {
    Operation& operation = *request->operation;
    if (operation.finished()) return operation.throw_if_failed();
    if (!request->waits) return request->engine.wait(operation);
    request->waits->block(request->transfers());
    request->engine.time_wait([&] { request->engine.wait(operation); });
  });
  if (request->waits) request->waits->forget(request->transfers());
  return status;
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
