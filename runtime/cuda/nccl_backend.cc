#include "runtime/cuda/nccl_backend.h"

#include "collectives/fold.h"
#include "runtime/cuda/rounds.h"
#include "transport/cuda_calls.h"

namespace weft::cuda {

// A non-blocking communicator launches on a thread of its own, where cudaStreamPerThread would name another
// stream.
void NcclBackend::enqueue(Scope scope, const char* what, cudaStream_t stream, const Calls& calls) const {
  if (stream != cudaStreamPerThread)
    return comms_->run(scope, what, [&](nccl::Comm comm) { return calls(comm, stream); });
  const Stream stand_in = make_stream();
  const Event event = make_event();
  order_streams(stream, stand_in.get(), event.get());
  comms_->run(scope, what, [&](nccl::Comm comm) { return calls(comm, stand_in.get()); });
  order_streams(stand_in.get(), stream, event.get());
}

void NcclBackend::run(Scope scope, const Call& call, cudaStream_t stream) const {
  const Collective& collective = call.collective;
  const size_t bytes = collective.bytes();
  if (bytes == 0) {
    enqueue(scope, "a barrier", stream, [&](nccl::Comm comm, cudaStream_t in) {
      return nccl_.all_reduce(scratch_, scratch_, 1, nccl::kByte, 0, comm, in);
    });
  } else if (reduces(collective.kind)) {
    reduce(scope, call, stream);
  } else if (collective.kind == CollectiveKind::all_gather) {
    enqueue(scope, "ncclAllGather", stream, [&](nccl::Comm comm, cudaStream_t in) {
      return nccl_.all_gather(call.in, call.out, bytes, nccl::kByte, comm, in);
    });
  } else if (collective.kind == CollectiveKind::broadcast) {
    enqueue(scope, "ncclBroadcast", stream, [&](nccl::Comm comm, cudaStream_t in) {
      return nccl_.broadcast(call.in, call.out, bytes, nccl::kByte, collective.root, comm, in);
    });
  } else {
    exchange(parts_of(call, roster_.rank, roster_.size()), stream);
  }
}

void NcclBackend::reduce(Scope scope, const Call& call, cudaStream_t stream) const {
  const Collective& collective = call.collective;
  const size_t count = collective.count;
  const auto type = static_cast<nccl::Type>(collective.type);
  auto op = static_cast<nccl::Op>(collective.op);
  const bool is_scaled = collective.op == ReduceOp::scaled_sum;
  if (is_scaled) {
    visit_type(collective.type, [&]<class T>(std::type_identity<T>) {
      T factor = narrow<T>(factor_as<Accumulator<T>>(call.factor));
      comms_->run(scope, "ncclRedOpCreatePreMulSum", [&](nccl::Comm comm) {
        return nccl_.create_scaled_sum(&op, &factor, type, nccl::kScalarOnHost, comm);
      });
    });
  }
  enqueue(scope, "a reduction", stream, [&](nccl::Comm comm, cudaStream_t in) {
    if (collective.kind == CollectiveKind::all_reduce)
      return nccl_.all_reduce(call.in, call.out, count, type, op, comm, in);
    if (collective.kind == CollectiveKind::reduce)
      return nccl_.reduce(call.in, call.out, count, type, op, collective.root, comm, in);
    return nccl_.reduce_scatter(call.in, call.out, count, type, op, comm, in);
  });
  if (is_scaled)
    comms_->run(scope, "ncclRedOpDestroy", [&](nccl::Comm comm) { return nccl_.destroy_op(op, comm); });
}

void NcclBackend::exchange(std::span<const Transfer> transfers, cudaStream_t stream) const {
  enqueue(Scope::job, "sends and receives", stream, [&](nccl::Comm comm, cudaStream_t in) {
    nccl_.check(nccl_.group_start(), "ncclGroupStart");
    nccl::Result result = nccl::kSuccess;
    for (const Transfer& transfer : transfers) {
      if (result != nccl::kSuccess || transfer.bytes() == 0) continue;
      result = transfer.sends()
                   ? nccl_.send(transfer.buffer, transfer.bytes(), nccl::kByte, transfer.peer(), comm, in)
                   : nccl_.receive(transfer.buffer, transfer.bytes(), nccl::kByte, transfer.peer(), comm, in);
    }
    // Also after a failure: the thread's next NCCL call would join the group.
    const nccl::Result ended = nccl_.group_end();
    return result != nccl::kSuccess ? result : ended;
  });
}

void NcclBackend::run_rounds(const Schedule& schedule, const Call& call, cudaStream_t stream) {
  if (call.collective.count == 0) return run(Scope::job, call, stream);
  cursor_.start(schedule, call.collective);
  enqueue_rounds(
      cursor_, {call, scratch_}, roster_.size(),
      [&](std::span<const Transfer> round) { exchange(round, stream); }, stream);
}

}  // namespace weft::cuda
