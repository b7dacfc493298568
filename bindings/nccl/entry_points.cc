// The functions that libweft-nccl.so puts in front of NCCL's.
#include <unistd.h>

#include "bindings/nccl/allocations.h"
#include "bindings/nccl/errors.h"
#include "bindings/nccl/group.h"
#include "bindings/nccl/scalar.h"

namespace weft::nccl_front {
namespace {

Result call(Call given) noexcept {
  return guarded([&] { return submit(std::move(given)); });
}

[[gnu::destructor]] void report() {
  if (!tally().is_empty()) tally().report("process " + std::to_string(::getpid()));
}

// Some programs leave by _exit, so the report does not wait for the end of the process.
Result release(std::shared_ptr<Communicator> comm, const Symbol<Comm>& function, Comm handle) {
  return submit_release(std::move(comm), [function, handle] {
    const Result result = function(handle);
    if (!Communicator::any_is_left()) report();
    return result;
  });
}

void stop(Comm handle) {
  if (const std::shared_ptr<Communicator> comm = Communicator::find(handle)) comm->stop();
}

// Whether a double can hold a 64-bit factor depends on the rank, so where it may, NCCL gets them all.
ScaledSum read_scaled_sum(const Communicator& comm, const void* scalar, Type type, int residence) {
  if (size_of(type) == 0) return {type, Route::foreign};
  if (residence != kScalarOnHost) return {type, Route::scalar_on_device};
  const std::optional<double> factor = read_factor(scalar, type);
  const bool is_wide = type == WEFT_INT64 || type == WEFT_UINT64;
  if (!factor || (is_wide && !comm.is_reproducible())) return {type, Route::wide_scalar};
  return {type, Route::weft, *factor};
}

}  // namespace
}  // namespace weft::nccl_front

using namespace weft::nccl_front;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

WEFT_API Result ncclAllReduce(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                              Stream stream) {
  return call({Function::all_reduce, in, out, count, type, comm, stream, op});
}

WEFT_API Result ncclReduceScatter(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                                  Stream stream) {
  return call({Function::reduce_scatter, in, out, count, type, comm, stream, op});
}

WEFT_API Result ncclReduce(const void* in, void* out, size_t count, Type type, Op op, int root, Comm comm,
                           Stream stream) {
  return call({Function::reduce, in, out, count, type, comm, stream, op, root});
}

WEFT_API Result ncclAllGather(const void* in, void* out, size_t count, Type type, Comm comm, Stream stream) {
  return call({Function::all_gather, in, out, count, type, comm, stream});
}

WEFT_API Result ncclAlltoAll(const void* in, void* out, size_t count, Type type, Comm comm, Stream stream) {
  return call({Function::all_to_all, in, out, count, type, comm, stream});
}

WEFT_API Result ncclBroadcast(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                              Stream stream) {
  return call({Function::broadcast, in, out, count, type, comm, stream, WEFT_SUM, root});
}

WEFT_API Result ncclBcast(void* buffer, size_t count, Type type, int root, Comm comm, Stream stream) {
  return call({Function::broadcast, buffer, buffer, count, type, comm, stream, WEFT_SUM, root});
}

WEFT_API Result ncclGather(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                           Stream stream) {
  return call({Function::gather, in, out, count, type, comm, stream, WEFT_SUM, root});
}

WEFT_API Result ncclScatter(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                            Stream stream) {
  return call({Function::scatter, in, out, count, type, comm, stream, WEFT_SUM, root});
}

WEFT_API Result ncclAllReduceConfig(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                                    Stream stream, const CollConfig* config) {
  return call({Function::all_reduce, in, out, count, type, comm, stream, op, 0, config});
}

WEFT_API Result ncclReduceScatterConfig(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                                        Stream stream, const CollConfig* config) {
  return call({Function::reduce_scatter, in, out, count, type, comm, stream, op, 0, config});
}

WEFT_API Result ncclReduceConfig(const void* in, void* out, size_t count, Type type, Op op, int root,
                                 Comm comm, Stream stream, const CollConfig* config) {
  return call({Function::reduce, in, out, count, type, comm, stream, op, root, config});
}

WEFT_API Result ncclAllGatherConfig(const void* in, void* out, size_t count, Type type, Comm comm,
                                    Stream stream, const CollConfig* config) {
  return call({Function::all_gather, in, out, count, type, comm, stream, WEFT_SUM, 0, config});
}

WEFT_API Result ncclAlltoAllConfig(const void* in, void* out, size_t count, Type type, Comm comm,
                                   Stream stream, const CollConfig* config) {
  return call({Function::all_to_all, in, out, count, type, comm, stream, WEFT_SUM, 0, config});
}

WEFT_API Result ncclBroadcastConfig(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                                    Stream stream, const CollConfig* config) {
  return call({Function::broadcast, in, out, count, type, comm, stream, WEFT_SUM, root, config});
}

WEFT_API Result ncclGatherConfig(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                                 Stream stream, const CollConfig* config) {
  return call({Function::gather, in, out, count, type, comm, stream, WEFT_SUM, root, config});
}

WEFT_API Result ncclScatterConfig(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                                  Stream stream, const CollConfig* config) {
  return call({Function::scatter, in, out, count, type, comm, stream, WEFT_SUM, root, config});
}

// Weft takes none of these, but they must stay in one group with the collectives that NCCL gets.
WEFT_API Result ncclSend(const void* in, size_t count, Type type, int peer, Comm comm, Stream stream) {
  return call({Function::send, in, nullptr, count, type, comm, stream, WEFT_SUM, peer});
}

WEFT_API Result ncclRecv(void* out, size_t count, Type type, int peer, Comm comm, Stream stream) {
  return call({Function::receive, nullptr, out, count, type, comm, stream, WEFT_SUM, peer});
}

WEFT_API Result ncclGroupStart() { return guarded(start_group); }
WEFT_API Result ncclGroupEnd() { return guarded(end_group); }
WEFT_API Result ncclGroupSimulateEnd(void* estimate) {
  return guarded([&] { return simulate_group(estimate); });
}

WEFT_API Result ncclRedOpCreatePreMulSum(Op* op, void* scalar, Type type, int residence, Comm handle) {
  return guarded([&] {
    const Result result = real().create_scaled_sum(op, scalar, type, residence, handle);
    const std::shared_ptr<Communicator> comm = is_error(result) ? nullptr : Communicator::of(handle);
    if (comm) comm->add_op(*op, read_scaled_sum(*comm, scalar, type, residence));
    return result;
  });
}

WEFT_API Result ncclRedOpDestroy(Op op, Comm handle) {
  return guarded([&] {
    if (const std::shared_ptr<Communicator> comm = Communicator::find(handle)) comm->remove_op(op);
    return submit_release(nullptr, [=] { return real().destroy_op(op, handle); });
  });
}

// NCCL calls these too, for buffers of its own.
WEFT_API Result ncclMemAlloc(void** buffer, size_t bytes) {
  if (is_in_nccl(__builtin_return_address(0))) return real().allocate(buffer, bytes);
  return guarded([&] { return allocate(buffer, bytes); });
}

WEFT_API Result ncclMemFree(void* buffer) {
  return guarded([&] { return deallocate(buffer); });
}

WEFT_API Result ncclCommWindowRegister(Comm handle, void* buffer, size_t bytes, WindowHandle* window,
                                       int flags) {
  if (is_in_nccl(__builtin_return_address(0)))
    return real().register_window(handle, buffer, bytes, window, flags);
  return guarded([&] { return submit_window(handle, {buffer, bytes, window, flags}); });
}

WEFT_API Result ncclCommWindowDeregister(Comm handle, WindowHandle window) {
  if (const std::shared_ptr<Communicator> comm = Communicator::find(handle)) comm->windows().remove(window);
  return real().deregister_window(handle, window);
}

// Like NCCL's, it waits for a stream that a failed call holds, unless the program knows of the failure.
WEFT_API Result ncclCommDestroy(Comm handle) {
  return guarded([&] {
    std::shared_ptr<Communicator> comm = Communicator::forget(handle);
    if (comm && comm->has_reported_failure()) comm->stop();
    return release(std::move(comm), real().destroy, handle);
  });
}

WEFT_API Result ncclCommAbort(Comm handle) {
  return guarded([&] {
    std::shared_ptr<Communicator> comm = Communicator::forget(handle);
    if (comm) comm->abort();
    return release(std::move(comm), real().abort, handle);
  });
}

WEFT_API Result ncclCommRevoke(Comm handle, int flags) {
  stop(handle);
  return real().revoke(handle, flags);
}

WEFT_API Result ncclCommShrink(Comm handle, int* leavers, int count, Comm* shrunk, void* config, int flags) {
  if (flags & kShrinkAborts) stop(handle);
  return real().shrink(handle, leavers, count, shrunk, config, flags);
}

// NCCL asks this itself, and would refuse to destroy or shrink a communicator for a failure of Weft's.
WEFT_API Result ncclCommGetAsyncError(Comm handle, Result* error) {
  const std::shared_ptr<Communicator> comm = Communicator::find(handle);
  if (!comm) return real().async_error(handle, error);
  const Result result = comm->nccl_async_error(error);
  if (result != Result::success || is_error(*error) || is_in_nccl(__builtin_return_address(0))) return result;
  *error = guarded([&] {
    comm->throw_if_weft_failed();
    return *error;
  });
  return result;
}

WEFT_API const char* ncclGetLastError(Comm handle) { return last_error(handle); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
