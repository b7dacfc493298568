#include "runtime/cuda/executor.h"

#include <mutex>
#include <thread>

#include "collectives/finite.h"
#include "runtime/call/call_label.h"
#include "runtime/call/seen_addresses.h"
#include "runtime/cuda/backends.h"
#include "runtime/cuda/backends/norm_launch.h"
#include "runtime/cuda/devices.h"
#include "runtime/cuda/kernels/finite_kernel.h"
#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/moe_calls.h"
#include "runtime/monitor/call_log.h"
#include "transport/memory/device_window.h"
#include "transport/memory/registered_window.h"

namespace weft::cuda {
namespace {

// From a call until every rank has the SignatureCheck's verdict on it.
constexpr std::chrono::milliseconds kCheckTakes{600};

// The two kernels that time a call take about 2% of this.
constexpr double kLongCallUs = 200;

bool is_one_kernel(const Plan& plan) {
  return plan.size == 1 && plan.front().backend == BackendKind::kernels;
}

class Executor final : public DeviceExecutor {
 public:
  // Collective, with `device` current.
  Executor(const DeviceContext& context, const SetUp& set_up, const Planning& planning, int device,
           std::unique_ptr<CallMonitor> monitor)
      : context_(context),
        health_(context.health),
        device_(device),
        monitor_(std::move(monitor)),
        relay_(monitor_->relay()),
        backends_(context, set_up, planning, device, *monitor_) {
    set_up.agree([&] { moe_.emplace(context, backends_, *monitor_, scratch_); });
    log_job(health_.roster(), planner().job(), backends_.has(BackendKind::nccl));
  }

  int device() const override { return device_; }
  const Planner& planner() const override { return backends_.planner(); }
  void set_planner(Planner planner) override { backends_.set_planner(std::move(planner)); }

  void enqueue(const Call& call, std::span<const Transfer> parts, void* stream) override {
    const Collective& collective = call.collective;
    const Roster& roster = health_.roster();
    checked(call, parts, [&] {
      const HangDetector::Wait wait = next_call(collective);
      if (is_planned(collective.kind)) {
        const Plan& plan = backends_.choose(collective);
        return in_order(wait, is_one_kernel(plan), entry_of(collective, plan), stream,
                        [&](const StreamCall& on) {
                          check_finite(call, on);
                          backends_.run(plan, call, on);
                        });
      }
      const bool is_kernel = backends_.transfers().has_only_kernels();
      const CallMeter::Entry entry{collective.kind, control::kDirect, bytes_moved(collective, parts), true};
      in_order(wait, is_kernel, entry, stream, [&](const StreamCall& on) {
        if (collective.kind == CollectiveKind::all_to_all_v && roster.size() > 1) {
          // Kernels let one rank replay what another enqueues. Elsewhere, all ranks capture alike.
          context_.detector.mismatches()
              .transfer_check(wait.call.channel)
              .add(parts, 0, on.captures && is_kernel);
          relay_.defer_to_check_of_parts();
        }
        backends_.exchange(parts, on);
      });
    });
  }

  void enqueue(NormCall call, void* stream) override {
    checked({}, {}, [&] {
      check_buffers(call);
      const Collective& collective = call.sum.collective;
      const Plan& plan = backends_.choose(collective);
      const std::optional<KernelPlan>& kernel = plan.front().kernel;
      in_order(next_call(collective), is_one_kernel(plan), entry_of(collective, plan), stream,
               [&](const StreamCall& on) {
                 check_finite(call.sum, on);
                 if (kernel && kernel->norm_warps > 0) return backends_.kernels().run(*kernel, call, on);
                 scratch_.start_call();
                 if (call.needs_scratch()) call.sum.out = scratch_.take<std::byte>(collective.bytes());
                 backends_.run(plan, call.sum, on);
                 launch_local_norm(call, on.stream);
               });
    });
  }

  void enqueue(moe::Call call, void* stream) override {
    checked({}, {}, [&] {
      check_buffers(call);
      moe_->admit(call, is_capturing(static_cast<cudaStream_t>(stream)));
      in_order(next_call(call.signature), moe_->is_one_kernel(),
               {call.signature.kind, control::kDirect, 0, true}, stream,
               [&](const StreamCall& on) { moe_->enqueue(call, on); });
    });
    if (call.signature.kind != CollectiveKind::moe_route || call.routing.sizes == nullptr) return;
    {
      const DeviceScope scope(device_);
      cudaStreamSynchronize(
          static_cast<cudaStream_t>(stream));  // its error is the context's, which is collected
    }
    collect_failures();
    health_.throw_if_failed();
    moe_->read_sizes(call.routing.sizes);
  }

  void enqueue_exchange(std::span<const Transfer> transfers, void* stream) override {
    checked({}, transfers, [&] {
      if (transfers.empty()) return;
      for (const Transfer& transfer : transfers) {
        log_call(health_.roster(), {0, transfer.collective, Channel::cuda_transfers}, control::kDirect,
                 call_label());
        if (CallMeter* const meter = monitor_->meter())
          meter->count({transfer.collective.kind, control::kDirect, transfer.bytes()});
      }
      const Transfer& first = transfers.front();
      const CallId id{++exchanges_, first.collective, Channel::cuda_transfers};
      const TransferPlan& plan = backends_.transfers();
      const auto exchange = [&](const StreamCall& on) {
        if (plan.longer == BackendKind::nccl)
          context_.detector.mismatches().transfer_check(id.channel).add(transfers, id.sequence, on.captures);
        backends_.exchange(transfers, on);
      };
      // There each pair of peers keeps its own order.
      const auto is_kernels = [&](const Transfer& one) {
        return plan.backend_for(one.bytes()) == BackendKind::kernels;
      };
      if (std::ranges::all_of(transfers, is_kernels))
        return exchange(call_on(id, stream, is_capturing(static_cast<cudaStream_t>(stream))));
      const bool is_only_peer =
          std::ranges::count(transfers, first.peer(), &Transfer::peer) == std::ssize(transfers);
      in_order({.call = id, .peer = first.peer(), .is_only_peer = is_only_peer}, false, {}, stream, exchange);
    });
  }

  void drain() override {
    release_when_idle(device_, [&] {
      // NCCL may have completed a mismatched call, and nobody will ask after this.
      if (backends_.has(BackendKind::nccl) && relay_.hold().lasts()) {
        const bool has_replayed = monitor_->replays().collectives_begun() > 0;
        std::this_thread::sleep_until((has_replayed ? Clock::now() : monitor_->last_phases()) + kCheckTakes);
      }
      collect_failures();
    });
  }

  std::shared_ptr<Window> allocate(const SetUp& set_up, size_t bytes) override {
    return make_window(
        set_up, [&](const Domain& domain) { return new DeviceWindow(domain, device_, bytes); },
        [&] { return new DeviceWindow(device_, bytes); });
  }

  std::shared_ptr<Window> share(const SetUp& set_up, std::byte* buffer, size_t bytes) override {
    return make_window(
        set_up, [&](const Domain& domain) { return new RegisteredWindow(domain, device_, buffer, bytes); },
        [&] { return new RegisteredWindow(buffer); });
  }

  weft_device_team make_device_team(const SetUp& set_up) override {
    const DeviceScope scope(device_);
    const Grouping& domains = planner().job().domains;
    const int rank = health_.roster().rank;
    const int size = domains.size(domains.group_of(rank));
    const size_t bytes = (1 + size_t{WEFT_DEVICE_SLOTS} * size) * sizeof(Signals);
    signals_ = allocate(set_up, bytes);
    Watch* watch = nullptr;
    set_up.agree([&] {
      const Stream stream = make_stream();
      check(cudaMemsetAsync(signals_->mine(), 0, bytes, stream.get()), "cudaMemsetAsync");
      check(cudaStreamSynchronize(stream.get()), "cudaMemsetAsync");
      const std::scoped_lock lock(mutex_);
      watch = &relay_.pinned_words();
    });
    const std::vector<std::byte*>& parts = signals_->parts();
    return {.rank = domains.local_rank_of(rank),
            .size = size,
            .ranks = relay_.domain().data(),
            .first_signals = parts[0],
            .stride = size > 1 ? static_cast<size_t>(parts[1] - parts[0]) : 0,
            .watch = watch};
  }

  void watch() override {
    context_.detector.set_replays_begun(monitor_->replays().collectives_begun());
    backends_.for_each([](Backend& backend) { backend.watch(); });
    relay_.watch();
  }

  void relay_failures() override { relay_.relay(); }
  void let_streams_go_on() override { relay_.hold().waive(); }

  void collect_failures() override {
    try {
      const DeviceScope scope(device_);  // a caller's watchdog thread would otherwise get a context on GPU 0
      monitor_->collect();
    } catch (const Failure& failure) {
      record_mine({ErrorCode::cuda, fmt::format("its CUDA context has failed: {}", failure.what())});
    }
    relay_.hold().await_handler();
  }

 private:
  std::shared_ptr<Window> make_window(const SetUp& set_up,
                                      const std::function<Window*(const Domain&)>& shared,
                                      const std::function<GpuWindow*()>& alone) const {
    const DeviceScope scope(device_);
    const JobModel& job = planner().job();
    std::shared_ptr<Window> window;
    if (job.domains.sizes().max > 1) {
      set_up.in_each(job.domains, [&](const Domain& domain) { window.reset(shared(domain)); });
    } else {
      set_up.agree([&] {
        const std::shared_ptr<GpuWindow> own(alone());
        own->list_only_mine();
        window = own;
      });
    }
    return window;
  }

  void check_buffers(const auto& call) {
    call.for_each_buffer([&](const void* buffer) {
      seen_.check_once(buffer, [&](const void* address) { check_reachable(address, device_); });
    });
  }

  template <class Enqueue>
  void checked(const Call& call, std::span<const Transfer> transfers, const Enqueue& enqueue) {
    const std::scoped_lock lock(mutex_);
    try {
      relay_.collect();
      health_.throw_if_failed();
      const DeviceScope scope(device_);
      seen_.check_once(call, transfers, [&](const void* address) { check_reachable(address, device_); });
      enqueue();
    } catch (const Failure& failure) {
      if (failure.code() == ErrorCode::invalid_argument && !health_.failed()) throw;
      throw fail_enqueued_call(failure);
    }
  }

  Failure fail_enqueued_call(const Failure& failure) {
    // NCCL also fails when a peer has died, whom the HangDetector can name.
    for (const Deadline patience(Seconds(backends_.has(BackendKind::nccl) ? 1 : 0));
         !health_.failed() && !patience.expired();)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    Failure first = record_mine(failure);  // the peers would wait for a kernel that never comes
    relay_.hold().note_failed_call();
    relay_.hold().await_handler();
    return first;
  }

  HangDetector::Wait next_call(const Collective& collective) const {
    const Roster& roster = health_.roster();
    return {{context_.recorder.add(Channel::cuda_calls, collective), collective, Channel::cuda_calls},
            (roster.rank + 1) % roster.size()};
  }

  StreamCall call_on(const CallId& id, void* stream, bool captures) const {
    return {id,
            static_cast<cudaStream_t>(stream),
            captures,
            captures ? kPresentTimeout : relay_.kernel_timeout_ns(),
            backends_.scratch(),
            *monitor_,
            backends_.transfers()};
  }

  CallMeter::Entry entry_of(const Collective& collective, const Plan& plan) const {
    log_plan(health_.roster(), MemoryKind::gpu, collective, plan);
    return {collective.kind, plan.name, collective.whole_bytes(health_.roster().size()),
            plan.predicted_us >= kLongCallUs};
  }

  void check_finite(const Call& call, const StreamCall& on) {
    if (!context_.settings.check_nan || !reduces_floats(call.collective)) return;
    constexpr size_t kMostBlocks = 256;
    const size_t width = size_of(call.collective.type);
    const size_t count = call.collective.input_bytes(health_.roster().size()) / width;
    launch(finite_kernel(), static_cast<int>(std::min(count / (16 * kKiB) + 1, kMostBlocks)),
           FiniteArguments{&relay_.pinned_words(), call.collective, call.in, count, width,
                           not_finite_bits(call.collective.type)},
           on.stream);
  }

  // `entry` is for collectives alone.
  template <class Enqueue>
  void in_order(const HangDetector::Wait& wait, bool is_kernel, const CallMeter::Entry& entry, void* stream,
                const Enqueue& enqueue) {
    StreamCall on =
        call_on(wait.call, stream, monitor_->begin(wait, is_kernel, static_cast<cudaStream_t>(stream)));
    const bool is_collective = carries_calls(wait.call.channel);
    if (is_collective) log_call(health_.roster(), wait.call, entry.algorithm, call_label());
    CallMeter* const meter = is_collective ? monitor_->meter() : nullptr;
    if (meter != nullptr) on.metering = meter->begin(entry, is_kernel, on.stream);
    backends_.for_each([&](Backend& backend) { backend.enter(wait, on); });
    enqueue(on);
    backends_.for_each([](Backend& backend) { backend.leave(); });
    if (meter != nullptr) meter->end(on.stream);
    monitor_->end(wait, is_kernel, on.stream);
  }

  Failure record_mine(const Failure& failure) {
    const RankIdentity& me = health_.me();
    return health_.record({failure.code(), fmt::format("{}: {}", me.describe(), failure.what()), me.rank});
  }

  DeviceContext context_;
  Health& health_;
  int device_;
  std::unique_ptr<CallMonitor> monitor_;
  FailureRelay& relay_;
  Backends backends_;
  StreamScratch scratch_;
  std::optional<MoeCalls> moe_;
  std::shared_ptr<Window> signals_;  // of the program's own kernels
  std::mutex mutex_;
  SeenAddresses seen_;
  uint64_t exchanges_ = 0;
};

}  // namespace
}  // namespace weft::cuda

namespace weft {

std::unique_ptr<DeviceExecutor> make_cuda_executor(const DeviceContext& context, const SetUp& set_up,
                                                   const Planning& planning, int device) {
  std::optional<cuda::DeviceScope> scope;
  std::unique_ptr<cuda::CallMonitor> monitor;
  set_up.agree([&] {
    cuda::check_exists(device);
    scope.emplace(device);
    monitor = std::make_unique<cuda::CallMonitor>(context, device);
  });
  return std::make_unique<cuda::Executor>(context, set_up, planning, device, std::move(monitor));
}

}  // namespace weft
