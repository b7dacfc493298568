#include "runtime/comm/communicator.h"

#include "runtime/bootstrap/job_topology.h"
#include "runtime/comm/split.h"
#include "runtime/monitor/call_log.h"

namespace weft::runtime {
namespace {

SharedBuffers::Sizes sizes_of(const SetUp& set_up, size_t bytes) {
  return {bytes, std::ranges::min(set_up.all_gather(bytes))};
}

}  // namespace

template <class Make>
auto Communicator::or_give_up(const Make& make) {
  try {
    return make();
  } catch (...) {
    give_up_joining(job_, current_failure());
    throw;
  }
}

Communicator::Communicator(Bootstrap& bootstrap, Options options)
    : options_(std::move(options)),
      start_aborted_(bootstrap.abort_flag()),
      job_(join_job(bootstrap, options_.name, options_.global_ranks, options_.settings, options_.agent)),
      recorder_(or_give_up([&] { return Recorder(options_.agent, job_.roster, options_.timeout); })),
      health_(
          or_give_up([&] { return Health(job_.roster, job_.host, recorder_, options_.settings.timeout); })),
      links_(or_give_up([&] { return PeerLinks(health_, std::move(job_.network)); })),
      detector_(health_, links_),
      engine_(health_, links_, detector_, {job_.has_own_core, options_.progress, options_.progress_context}),
      host_(or_give_up([&] {
        try {
          return host::Executor(health_, links_, detector_, engine_, buffers_, options_.settings.check_nan);
        } catch (...) {
          throw health_.record(current_failure());  // the engine has the network now, and passes it on
        }
      })) {
  job_.host.set_wait_hook([this] { health_.throw_if_failed(); });
  run_set_up(CollectiveKind::init, [&](const SetUp& set_up) {
    if (size() > 1) start_watching();
    const Topology topology = gather_topology(set_up, this_host(!job_.roster.is_one_host()));
    const Tiers tiers(topology, MemoryKind::host, placement_of(job_.roster));
    planning_.emplace(set_up, options_.settings, job_.shared_cores, job_.has_tuning_table);
    set_up.agree([&] { host_.set_planner(planning_->make_planner(tiers, {})); });
    links_.set_remote_payload_bytes(host_.planner().job().limits.remote_message_bytes);
  });
  is_starting_ = false;
  log_job(job_.roster, host_.planner().job(), false);
}

// Still watched, so that a lost peer ends the waits.
Communicator::~Communicator() {
  if (owned_device_) owned_device_->drain();
  engine_.drain();
  if (job_.roster.is_one_host()) host_.mailbox_check().warn_of_mismatch();
}

Communicator::Options Communicator::options() const {
  Options present = options_;
  present.settings.timeout = health_.timeout();
  present.timeout.is_own |= present.settings.timeout != options_.settings.timeout;
  present.global_ranks.clear();
  return present;
}

void Communicator::set_timeout(std::optional<Seconds> timeout) {
  health_.set_timeout(timeout.value_or(options_.settings.timeout));
}

void Communicator::run_set_up(CollectiveKind kind, const std::function<void(SetUp&)>& steps) {
  reserve_standard_descriptors();
  host_.run_set_up(kind, [&, timeout = health_.timeout()](SetUp& set_up) {
    job_.host.set_timeout(timeout);
    if (kind != CollectiveKind::init && kind != CollectiveKind::split) set_up.check_descriptors();
    try {
      steps(set_up);
    } catch (const AgreedFailure&) {
      job_.host.disconnect();
      throw;
    }
    job_.host.disconnect();
  });
}

DeviceExecutor& Communicator::on_device(void* stream) {
  if (device_ == nullptr) prepare(cuda_device_to_prepare(stream));
  return *device_;
}

DeviceExecutor& Communicator::on_prepared_device() const {
  if (device_ == nullptr)
    fail(ErrorCode::invalid_argument,
         "plans and transfers on GPU memory need weft_prepare first. In C, a call on host memory takes "
         "WEFT_HOST "
         "as its stream");
  return *device_;
}

const Planner& Communicator::planner(MemoryKind memory) const {
  return memory == MemoryKind::host ? host_.planner() : on_prepared_device().planner();
}

void Communicator::pin(MemoryKind memory, const TunedChoice& choice) {
  Planner pinned = planner(memory).with_choices({choice});
  memory == MemoryKind::host ? host_.set_planner(std::move(pinned))
                             : on_prepared_device().set_planner(std::move(pinned));
}

void Communicator::prepare(int device, bool caller_runs_nccl) {
  if (const DeviceExecutor* const existing = device_) {
    if (existing->device() == device) return health_.throw_if_failed();
    fail(ErrorCode::invalid_argument,
         "this communicator is prepared for CUDA device {}; use another one for device {}",
         existing->device(), device);
  }
  run_set_up(CollectiveKind::prepare, [&](const SetUp& set_up) {
    const FailureHandler handler =
        options_.settings.hold_streams ? options_.failure_handler : FailureHandler{};
    owned_device_ = make_cuda_executor({health_, recorder_, links_, detector_, engine_, buffers_,
                                        options_.settings, handler, caller_runs_nccl},
                                       set_up, *planning_, device);
    device_ = owned_device_.get();
    if (options_.settings.check_nan) start_watching();
  });
}

std::byte* Communicator::allocate(size_t bytes, MemoryKind memory) {
  DeviceExecutor* const device = memory == MemoryKind::gpu ? &on_device(nullptr) : nullptr;
  std::byte* buffer = nullptr;
  run_set_up(device ? CollectiveKind::alloc_cuda : CollectiveKind::alloc_host, [&](const SetUp& set_up) {
    std::shared_ptr<Window> window;
    if (device != nullptr) {
      window = device->allocate(set_up, bytes);
    } else {
      set_up.together(
          [&] { window = std::make_shared<HostWindow>(job_.host, bytes, HostWindow::Pages::huge); });
    }
    buffer = buffers_.add_allocation(std::move(window), sizes_of(set_up, bytes), memory);
  });
  return buffer;
}

void Communicator::register_buffer(std::byte* buffer, size_t bytes) {
  DeviceExecutor& device = on_device(nullptr);
  run_set_up(CollectiveKind::register_buffer, [&](const SetUp& set_up) {
    set_up.agree([&] {
      if (buffers_.is_registered(buffer))
        fail(ErrorCode::invalid_argument, "that buffer is registered already");
    });
    const std::shared_ptr<Window> window = device.share(set_up, buffer, bytes);
    buffers_.add_registration(window, sizes_of(set_up, bytes));
  });
}

void Communicator::deregister_buffer(std::byte* buffer) {
  run_set_up(CollectiveKind::deregister_buffer, [&](const SetUp& set_up) {
    set_up.agree([&] {
      if (!buffers_.is_registered(buffer)) fail(ErrorCode::invalid_argument, "that buffer is not registered");
    });
    // CUDA lets the owner free the memory only after every peer has closed it.
    set_up.agree([&] { buffers_.remove_registration(buffer); });
  });
}

const weft_device_team& Communicator::device_team() {
  if (device_team_) return *device_team_;
  DeviceExecutor& device = on_device(nullptr);
  start_watching();
  run_set_up(CollectiveKind::device_team,
             [&](const SetUp& set_up) { device_team_ = device.make_device_team(set_up); });
  return *device_team_;
}

void Communicator::split(int color, int key, const std::function<void(Bootstrap&)>& start) {
  run_set_up(CollectiveKind::split, [&](const SetUp& set_up) { split_ranks(set_up, color, key, start); });
}

Shrinkage Communicator::shrink(bool restores, const std::function<void(Bootstrap&)>& start) {
  if (recorder_.agent() == nullptr) {
    fail(ErrorCode::unsupported, "only a communicator of several processes, with agents (WEFT_AGENT), can {}",
         restores ? "be restored" : "shrink");
  }
  *shrink_aborted_ = false;  // to abort and then shrink is allowed
  reserve_standard_descriptors();
  DeviceExecutor* const device = device_;
  if (device != nullptr) {
    device->collect_failures();
    device->let_streams_go_on();
  }
  health_.record({ErrorCode::aborted,
                  health_.me().describe() + (restores ? " called weft_restore" : " called weft_shrink"),
                  rank()});
  if (device != nullptr) device->drain();
  engine_.drain();
  const auto meanwhile = [&] {
    if (options_.progress != nullptr) options_.progress(options_.progress_context);
    if (*shrink_aborted_)
      throw Failure(ErrorCode::aborted, health_.me().describe() + " called weft_abort during the shrink",
                    rank());
  };
  const control::Shrink request{
      .communicator = recorder_.communicator(),
      .rank = rank(),
      .completed = {health_.page()[local_rank()].calls_completed, recorder_.page().cuda_completed},
      .timeout_seconds = health_.timeout().count(),
      .restores = restores};
  return regroup({*recorder_.agent(), request, meanwhile, [&](Bootstrap& bootstrap) {
                    bootstrap.set_abort_flag(shrink_aborted_);
                    start(bootstrap);
                  }});
}

Failure Communicator::give_up(const Failure& failure) {
  return failure.is_shortage() && !health_.failed() ? health_.record(failure) : failure;
}

void Communicator::throw_if_failed() {
  if (DeviceExecutor* const device = device_) device->collect_failures();
  health_.throw_if_failed();
}

void Communicator::explain_wait() {
  if (recorder_.agent() != nullptr && !recorder_.agent()->loss()) {
    if (const std::optional<Failure> found = recorder_.inquire()) throw Failure(*found);
    return;
  }
  // Without a coordinator, only this host's calls can be seen.
  const uint64_t sequence = health_.page()[local_rank()].calls_entered;
  const std::optional<control::CallRecord> call = recorder_.page().host.find(sequence);
  if (!call || call->completed != 0) return;
  for (int peer = 0; peer < job_.host.size(); ++peer) {
    if (health_.page()[peer].calls_entered >= sequence) continue;
    throw Failure(
        ErrorCode::timeout,
        fmt::format("{} has not entered {}", job_.host[peer].describe(), describe(call->collective)),
        job_.host[peer].rank);
  }
}

void Communicator::abort() {
  *shrink_aborted_ = true;
  DeviceExecutor* const device = device_;
  if (device != nullptr) device->relay_failures();  // an earlier failure stays the first
  health_.leave(Presence::aborted, "called weft_abort");
  if (device != nullptr) device->relay_failures();
}

void Communicator::start_watching() {
  std::call_once(is_watched_, [this] {
    watch_.emplace(
        Watchdog::Subject{[this] { watch(); }, [this] { inherited_ = true; }, [this] { exiting(); }});
    suspensions_.emplace();
  });
}

void Communicator::watch() {
  if (is_starting_ && start_aborted_ && *start_aborted_) abort();
  health_.watch();
  if (job_.roster.is_one_host()) host_.mailbox_check().watch();
  engine_.tend();
  if (recorder_.agent() != nullptr && links_.network() != nullptr) {
    if (NetworkTraffic traffic = links_.network()->take_traffic(); !traffic.flows.empty())
      recorder_.agent()->offer(std::move(traffic));
  }
  if (DeviceExecutor* const device = device_) device->watch();
}

// The kernel drops what a process that has ended had not yet got across the network.
void Communicator::exiting() {
  if (job_.roster.is_one_host()) return;
  health_.leave(Presence::destroyed, "is exiting");
  engine_.close();
}

}  // namespace weft::runtime
