#include "runtime/cuda/backends.h"

#include "runtime/call/step_buffers.h"
#include "runtime/cuda/gpu_survey.h"

namespace weft::cuda {

StartBackend start_peer_kernels, start_nccl, start_host_proxy;

namespace {

// In the order in which they start. Each sees what the earlier ones have found.
constexpr std::pair<BackendKind, StartBackend*> kBackends[] = {
    {BackendKind::kernels, start_peer_kernels},
    {BackendKind::nccl, start_nccl},
    {BackendKind::links, start_host_proxy},
};

constexpr size_t kLeastScratchBytes = 256;

// CUDA otherwise loads a kernel at its first launch, which can wait for ever behind one that is spinning.
void load_kernels() {
  for (const void* kernel : all_kernels()) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading Weft's kernels");
  }
}

// Through host memory and the network, a rack would run tens of times slower.
[[noreturn]] void fail_without_nvlink(std::span<const Failure> setbacks) {
  std::string reasons;
  for (const Failure& setback : setbacks) reasons += fmt::format("{}. ", setback.what());
  throw AgreedFailure(
      ErrorCode::cuda,
      fmt::format("neither Weft's kernels nor NCCL can use the NVLink between these hosts. {}With "
                  "NCCL_MNNVL_ENABLE=0 NCCL uses the network instead, and with WEFT_NCCL=0 Weft does",
                  reasons),
      setbacks.front().culprit());
}

}  // namespace

Backends::Backends(const DeviceContext& context, const SetUp& set_up, const Planning& planning, int device,
                   CallMonitor& monitor) {
  GpuInfo mine{};
  set_up.agree([&] {
    load_kernels();
    mine = GpuInfo::of(device);
  });
  const std::vector<GpuInfo> gpus = set_up.all_gather(mine);
  Tiers tiers = survey_gpus(set_up, gpus, true);
  const bool has_fabric = Grouping::nvlink_domains(tiers).groups() < tiers.hosts();

  const auto on_all = [&](bool here) { return std::ranges::min(set_up.all_gather(int{here})) != 0; };
  const bool wants_nccl = set_up.roster().size() > 1 && on_all(context.settings.nccl);
  // Tuning tables name the back ends, so all of these are taken to work until one says otherwise.
  PlannerOptions options{.nccl = wants_nccl, .peer_access = on_all(context.settings.p2p)};
  std::vector<Failure> setbacks;
  const BackendStart start{
      context,
      set_up,
      device,
      gpus,
      monitor,
      options,
      [&](const PlannerOptions& chosen) { return planning.make_planner(tiers, chosen).job(); },
      [&] { tiers = survey_gpus(set_up, gpus, false); },
      setbacks};
  for (const auto& [kind, start_backend] : kBackends) {
    if (auto backend = start_backend(start)) started_[kind] = std::move(backend);
  }

  const JobModel& job = plans_.emplace(planning.make_planner(tiers, options)).planner().job();
  // Plans along rails need domains of one size.
  const bool kernels_cross_hosts = job.domains.groups() < job.hosts.groups() && job.domains.sizes().is_even();
  if (has_fabric && wants_nccl && !options.nccl && !kernels_cross_hosts) fail_without_nvlink(setbacks);
  transfers_ = plan_transfers(job);
  local_rank_ = job.domains.local_rank_of(set_up.roster().rank);
  if (!monitor.has_phases()) return;
  set_up.agree([&] {
    scratch_ = allocate_on_device(job.is_one_domain() && !job.kernels.has_pcie ? kLeastScratchBytes
                                                                               : options.gpu_scratch_bytes);
    beside_ = make_stream();
    for (Event& event : events_) event = make_event();
  });
}

Backend& Backends::operator[](BackendKind kind) const {
  const auto found = started_.find(kind);
  if (found == started_.end())
    fail(ErrorCode::unsupported, "this plan's back end was not started for this communicator");
  return *found->second;
}

void Backends::run(const Plan& plan, const Call& call, const StreamCall& on) const {
  const StepBuffers buffers{call, scratch()};
  plan.for_each_launch([&](const Launch& launch) {
    const Phase& phase = launch.phase;
    const auto locate = [&](const Location& at) {
      return buffers.locate(at.place, at.offset_for(local_rank_, launch.repeat));
    };
    StreamCall here = on;
    if (launch.is_beside) here.stream = beside_.get();
    if (launch.awaits != Launch::kNoEvent)
      check(cudaStreamWaitEvent(here.stream, events_[launch.awaits].get(), 0), "cudaStreamWaitEvent");
    (*this)[phase.backend].run(
        phase, {phase.collective, locate(phase.from), locate(phase.to), call.factor, call.feedback}, here);
    if (launch.records != Launch::kNoEvent)
      check(cudaEventRecord(events_[launch.records].get(), here.stream), "cudaEventRecord");
  });
}

void Backends::exchange(std::span<const Transfer> transfers, const StreamCall& on) const {
  if (transfers_.has_only_kernels() || !transfers_.has_kernels())
    return (*this)[transfers_.longer].exchange(transfers, on);
  std::vector<Transfer> longer;
  std::ranges::copy_if(transfers, std::back_inserter(longer), [&](const Transfer& transfer) {
    return transfers_.backend_for(transfer.bytes()) != BackendKind::kernels;
  });
  // All ranks do a collective's parts in one order. But a send may wait for any receive of its exchange.
  const bool forks = !carries_calls(on.id.channel) && !longer.empty() && longer.size() < transfers.size();
  StreamCall shorter = on;
  if (forks) order_streams(on.stream, shorter.stream = beside_.get(), events_[0].get());
  (*this)[BackendKind::kernels].exchange(transfers, shorter);
  if (!longer.empty()) (*this)[transfers_.longer].exchange(longer, on);
  if (forks) order_streams(shorter.stream, on.stream, events_[0].get());
}

}  // namespace weft::cuda
