// The back end for the phases and transfers that NCCL carries.
#include "collectives/fold.h"
#include "collectives/planner.h"
#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/backends/nccl_watchdog.h"
#include "runtime/cuda/backends/rounds.h"

namespace weft::cuda {
namespace {

class NcclBackend final : public Backend {
 public:
  NcclBackend(const std::shared_ptr<NcclComms>& comms, const BackendStart& start,
              const Grouping& nvlink_domains)
      : comms_(comms),
        context_(start.context),
        roster_(start.set_up.roster()),
        replays_(start.monitor.replays()),
        cursor_(nvlink_domains, roster_.rank),
        watchdog_(comms, start.context, start.monitor, start.device) {}

  void run(const Phase& phase, const Call& call, const StreamCall& on) override;
  void exchange(std::span<const Transfer> transfers, const StreamCall& on) override {
    group(transfers, on.stream);
  }

  void enter(const HangDetector::Wait& wait, const StreamCall& on) override {
    watchdog_.enter(wait, on.captures ? 0 : on.monitor.order().next_turn());
  }
  void leave() override { watchdog_.leave(); }
  void watch() override { replays_.record_ended(context_.recorder); }

 private:
  using Calls = std::function<nccl::Result(nccl::Comm comm, cudaStream_t stream)>;

  void enqueue(Scope scope, const char* what, cudaStream_t stream, const Calls& calls) const;
  void reduce(Scope scope, const Call& call, cudaStream_t stream) const;
  void group(std::span<const Transfer> transfers, cudaStream_t stream) const;

  const nccl::Library& nccl_ = nccl::Library::get();
  std::shared_ptr<NcclComms> comms_;
  DeviceContext context_;
  const Roster& roster_;
  const ReplayMarks& replays_;
  ScheduleCursor cursor_;
  NcclWatchdog watchdog_;
};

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

void NcclBackend::run(const Phase& phase, const Call& call, const StreamCall& on) {
  const Scope scope = phase.scope;
  auto* const stream = on.stream;
  const Collective& collective = call.collective;
  const size_t bytes = collective.bytes();
  if (bytes == 0) {
    enqueue(scope, "a barrier", stream, [&](nccl::Comm comm, cudaStream_t in) {
      return nccl_.all_reduce(on.scratch, on.scratch, 1, nccl::kByte, 0, comm, in);
    });
  } else if (phase.schedule) {
    cursor_.start(*phase.schedule, collective);
    enqueue_rounds(
        cursor_, {call, on.scratch}, roster_.size(),
        [&](std::span<const Transfer> round) { group(round, stream); }, stream);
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
    group(parts_of(call, roster_.rank, roster_.size()), stream);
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

void NcclBackend::group(std::span<const Transfer> transfers, cudaStream_t stream) const {
  enqueue(Scope::job, "sends and receives", stream, [&](nccl::Comm comm, cudaStream_t in) {
    nccl_.check(nccl_.group_start(), "ncclGroupStart");
    nccl::Result result = nccl::Result::success;
    for (const Transfer& transfer : transfers) {
      if (result != nccl::Result::success || transfer.bytes() == 0) continue;
      result = transfer.sends()
                   ? nccl_.send(transfer.buffer, transfer.bytes(), nccl::kByte, transfer.peer(), comm, in)
                   : nccl_.receive(transfer.buffer, transfer.bytes(), nccl::kByte, transfer.peer(), comm, in);
    }
    // Also after a failure: the thread's next NCCL call would join the group.
    const nccl::Result ended = nccl_.group_end();
    return result != nccl::Result::success ? result : ended;
  });
}

}  // namespace

std::unique_ptr<Backend> start_nccl(const BackendStart& start) {
  const JobModel job = start.job();
  if (start.context.caller_runs_nccl) start.options.own_nccl = Planner(job).own_nccl_needs();
  const NcclNeeds needs = start.options.own_nccl.value_or(find_nccl_needs(job));
  if (!needs.job && !needs.rails) return nullptr;
  std::shared_ptr<NcclComms> comms;
  try {
    comms =
        NcclComms::start(start.set_up, {start.device, needs, job.domains, start.context.settings.max_blocks,
                                        start.context.health.timeout()});
  } catch (const AgreedFailure& failure) {
    if (start.context.caller_runs_nccl) {
      start.fall_back("without NCCL communicators of Weft's own, some calls take slower ways", failure);
      start.options.own_nccl = NcclNeeds{};
      return nullptr;
    }
    start.fall_back(job.is_one_domain() ? "without NCCL, Weft's own kernels take every call"
                                        : "without NCCL, GPU data takes slower ways",
                    failure);
    start.options.nccl = false;
    return nullptr;
  }
  std::unique_ptr<Backend> backend;
  start.set_up.agree([&] {
    start.monitor.expect_phases();
    start.monitor.replays().keep_history();
    backend = std::make_unique<NcclBackend>(comms, start, job.nvlink_domains);
  });
  return backend;
}

}  // namespace weft::cuda
