#include <mutex>
#include <thread>

#include "runtime/cuda/launch.h"
#include "runtime/cuda/plan_runner.h"
#include "runtime/seen_addresses.h"
#include "transport/registered_window.h"

namespace weft::cuda {
namespace {

// From a call until every rank has the audit's verdict on it.
constexpr std::chrono::milliseconds kAuditTakes{600};

int count_devices() {
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    fail(ErrorCode::unsupported,
         "no usable GPU or driver here ({}). For host memory, pass WEFT_HOST as the stream: null is a CUDA "
         "stream",
         cudaGetErrorString(error));
  }
  return devices;
}

// A kernel that touched a wrong pointer would take the whole CUDA context with it.
void check_reachable(const void* address, int device) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != device) {
    fail(ErrorCode::invalid_argument,
         "{} is on CUDA device {}, but the communicator is prepared for device {}", address,
         attributes.device, device);
  }
  if (attributes.type != cudaMemoryTypeUnregistered) return;
  int reads_pageable = 0;  // Grace does, and so does a driver with HMM
  check(cudaDeviceGetAttribute(&reads_pageable, cudaDevAttrPageableMemoryAccess, device),
        "cudaDeviceGetAttribute");
  if (reads_pageable) return;
  fail(ErrorCode::invalid_argument,
       "{} is not GPU memory. For host memory, pass WEFT_HOST as the stream: null is a CUDA stream", address);
}

class Executor final : public DeviceExecutor {
 public:
  // Collective, with `device` current.
  Executor(const Context& context, const SetUp& set_up, const Planning& planning, int device)
      : context_(context),
        health_(context.health),
        device_(device),
        backends_(context, set_up, planning, device) {}

  int device() const override { return device_; }
  const Planner& planner() const override { return backends_.plans->planner(); }
  void set_planner(Planner planner) override { backends_.plans.emplace(std::move(planner)); }

  void enqueue(const Call& call, std::span<const Transfer> parts, void* handle) override {
    auto* const stream = static_cast<cudaStream_t>(handle);
    const Roster& roster = health_.roster();
    checked(call, parts, [&] {
      const uint64_t sequence =
          backends_.are_all_kernels() ? 0 : context_.inquiry.log(Channel::cuda_calls).add(call.collective);
      const CallId id{sequence, call.collective, Channel::cuda_calls};
      const bool is_kernel = is_one_kernel(call.collective);
      in_order({id, (roster.rank + 1) % roster.size()}, is_kernel, stream, [&](bool captures) {
        if (is_planned(call.collective.kind)) return run_plan(backends_, context_, call, id, stream);
        if (backends_.team && !backends_.staging) backends_.team->meet(call.collective, stream);
        if (call.collective.kind == CollectiveKind::all_to_all_v && backends_.relay) {
          // Kernels let one rank replay what another enqueues. Elsewhere, all ranks capture alike.
          context_.inquiry.transfer_audit(id.channel).add(parts, 0, captures && is_kernel);
          backends_.relay->defer_to_audit_of_parts();
        }
        run_transfers(backends_, roster, parts, true, stream);
      });
    });
  }

  void enqueue_exchange(std::span<const Transfer> transfers, void* handle) override {
    auto* const stream = static_cast<cudaStream_t>(handle);
    checked({}, transfers, [&] {
      if (!backends_.staging || transfers.empty()) {  // each pair of peers keeps its own order
        if (backends_.relay) set_timeout(is_capturing(stream));
        return run_transfers(backends_, health_.roster(), transfers, false, stream);
      }
      const Transfer& first = transfers.front();
      const CallId id{++exchanges_, first.collective, Channel::cuda_transfers};
      const bool is_only_peer =
          std::ranges::count(transfers, first.peer(), &Transfer::peer) == std::ssize(transfers);
      in_order({.call = id, .peer = first.peer(), .is_only_peer = is_only_peer}, false, stream,
               [&](bool captures) {
                 if (backends_.nccl)
                   context_.inquiry.transfer_audit(id.channel).add(transfers, id.sequence, captures);
                 run_transfers(backends_, health_.roster(), transfers, false, stream);
               });
    });
  }

  void drain() override {
    release_when_idle(device_, [&] {
      // NCCL may have completed a mismatched call, and nobody will ask after this.
      if (backends_.nccl && backends_.relay->hold().lasts()) {
        const bool has_replayed = backends_.replays->collectives_begun() > 0;
        std::this_thread::sleep_until((has_replayed ? Clock::now() : last_call_) + kAuditTakes);
      }
      collect_failures();
    });
  }

  std::shared_ptr<Window> allocate(size_t bytes) override {
    const DeviceScope scope(device_);
    if (!backends_.team) return allocate_unshared(health_.group(), bytes);
    return std::make_shared<DeviceWindow>(health_.group(), device_, bytes);
  }

  std::shared_ptr<Window> share(std::byte* buffer, size_t bytes) override {
    const DeviceScope scope(device_);
    if (!backends_.team && health_.group().size() > 1)
      return std::make_shared<UnsharedWindow>(health_.group(), buffer);
    return std::make_shared<RegisteredWindow>(health_.group(), device_, buffer, bytes);
  }

  void watch() override {
    if (!backends_.relay) return;
    context_.inquiry.set_replays_begun(backends_.replays->collectives_begun());
    if (backends_.nccl) backends_.replays->log_ended(context_.inquiry.log(Channel::cuda_replays));
    backends_.relay->watch();
  }

  void relay_failures() override {
    if (backends_.relay) backends_.relay->relay();
  }

  void let_streams_go_on() override {
    if (backends_.relay) backends_.relay->hold().waive();
  }

  void collect_failures() override {
    try {
      const DeviceScope scope(device_);  // a caller's watchdog thread would otherwise get a context on GPU 0
      if (backends_.tracker) backends_.tracker->sample();  // what the caller confirms counts in a shrink
      if (backends_.relay) backends_.relay->collect();
      check(backends_.order.context_error(), "a query");
    } catch (const Failure& failure) {
      record_mine({ErrorCode::cuda, fmt::format("its CUDA context has failed: {}", failure.what())});
    }
    if (backends_.relay) backends_.relay->hold().await_handler();
  }

 private:
  // For GPUs that no peer can map.
  struct UnsharedWindow final : Window {
    UnsharedWindow(const LocalGroup& group, std::byte* mine) { parts_.assign(group.size(), mine); }
    DeviceMemory owned;
  };

  static std::shared_ptr<Window> allocate_unshared(const LocalGroup& group, size_t bytes) {
    DeviceMemory memory;
    group.agree([&] { memory = allocate_on_device(std::max<size_t>(bytes, 1)); });
    auto window = std::make_shared<UnsharedWindow>(group, memory.get());
    window->owned = std::move(memory);
    return window;
  }

  template <class Enqueue>
  void checked(const Call& call, std::span<const Transfer> transfers, const Enqueue& enqueue) {
    const std::scoped_lock lock(mutex_);
    try {
      if (backends_.relay) backends_.relay->collect();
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
    // NCCL also fails when a peer has died, whom the Inquiry can name.
    for (const Deadline patience(Seconds(backends_.nccl ? 1 : 0)); !health_.failed() && !patience.expired();)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    Failure first = record_mine(failure);  // the peers would wait for a kernel that never comes
    if (!backends_.relay) return first;
    backends_.relay->hold().note_failed_call();
    backends_.relay->hold().await_handler();
    return first;
  }

  // Such a call has its own deadline, and says when it waits.
  bool is_one_kernel(const Collective& collective) {
    if (backends_.are_all_kernels()) return true;
    if (!is_planned(collective.kind)) return !backends_.staging;
    const Plan& plan = backends_.plans->choose(collective);
    return plan.size == 1 && plan.front().backend == Backend::kernel;
  }

  template <class Enqueue>
  void in_order(const Inquiry::Wait& wait, bool is_kernel, cudaStream_t stream, const Enqueue& enqueue) {
    StreamOrder& order = backends_.order;
    CallTracker* const tracker = backends_.tracker.get();
    const bool captures = order.join(stream);
    if (backends_.relay) set_timeout(captures);
    if (tracker && !captures && carries_calls(wait.call.channel)) tracker->enter(wait.call.collective);
    const uint64_t call = tracker ? tracker->entered() : 0;
    if (!is_kernel)
      captures ? backends_.replays->begin(wait, order.graphs(), stream) : order.mark_start(stream, call);

    NcclWatchdog* const watchdog = backends_.nccl_watchdog.get();
    if (watchdog) watchdog->enter(wait, captures ? 0 : order.next_turn());
    enqueue(captures);
    if (watchdog) watchdog->leave();

    if (!is_kernel && captures) backends_.replays->end(wait, order.graphs(), stream);
    if (!is_kernel) last_call_ = Clock::now();
    order.record(stream, call);
  }

  void set_timeout(bool captures) {
    backends_.common.timeout_ns = captures ? kPresentTimeout : backends_.relay->kernel_timeout_ns();
  }

  Failure record_mine(const Failure& failure) {
    const RankIdentity& me = health_.me();
    return health_.record({failure.code(), fmt::format("{}: {}", me.describe(), failure.what()), me.rank});
  }

  Context context_;
  Health& health_;
  int device_;
  Backends backends_;
  std::mutex mutex_;
  SeenAddresses seen_;
  uint64_t exchanges_ = 0;
  Clock::time_point last_call_;  // that was more than one kernel
};

}  // namespace
}  // namespace weft::cuda

namespace weft {

std::unique_ptr<DeviceExecutor> make_cuda_executor(const DeviceExecutor::Context& context,
                                                   const SetUp& set_up, const Planning& planning,
                                                   int device) {
  std::optional<cuda::DeviceScope> scope;
  set_up.agree([&] {
    if (const int devices = cuda::count_devices(); device < 0 || device >= devices) {
      fail(ErrorCode::invalid_argument, "there is no CUDA device {}; this process sees {}", device, devices);
    }
    scope.emplace(device);
  });
  return std::make_unique<cuda::Executor>(context, set_up, planning, device);
}

int cuda_device_to_prepare(void* stream) {
  cuda::count_devices();
  int device = 0;
  cuda::check(cudaGetDevice(&device), "cudaGetDevice");
  cudaStreamCaptureStatus status{};
  const cudaError_t asked = cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status);
  if (asked == cudaErrorStreamCaptureImplicit || status != cudaStreamCaptureStatusNone) {
    fail(ErrorCode::invalid_argument,
         "a communicator cannot be prepared during a graph capture: call weft_prepare before it");
  }
  cuda::check(asked, "cudaStreamIsCapturing");
  return device;
}

}  // namespace weft
