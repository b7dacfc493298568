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

}  // namespace

Backends::Backends(const DeviceContext& context, const SetUp& set_up, const Planning& planning, int device,
                   CallMonitor& monitor) {
  GpuInfo mine{};
  set_up.agree([&] {
    load_kernels();
    mine = GpuInfo::of(device);
  });
  const std::vector<GpuInfo> gpus = set_up.all_gather(mine);
  const Tiers tiers = survey_gpus(set_up, gpus);

  PlannerOptions options;
  const auto model = [&](const PlannerOptions& chosen) { return planning.make_planner(tiers, chosen).job(); };
  // Tuning tables name the back ends, so all of these are taken to work until one says otherwise.
  options.nccl =
      set_up.roster().size() > 1 && std::ranges::min(set_up.all_gather(int{context.settings.nccl})) != 0;
  for (const auto& [kind, start] : kBackends) {
    if (auto backend = start({context, set_up, device, gpus, monitor, options, model}))
      started_[kind] = std::move(backend);
  }

  const JobModel& job = plans_.emplace(planning.make_planner(tiers, options)).planner().job();
  local_rank_ = job.domains.local_rank_of(set_up.roster().rank);
  if (!monitor.has_phases()) return;
  set_up.agree([&] {
    scratch_ = allocate_on_device(job.is_one_domain() ? kLeastScratchBytes : options.gpu_scratch_bytes);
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
    (*this)[phase.backend].run(phase, {phase.collective, locate(phase.from), locate(phase.to), call.factor},
                               here);
    if (launch.records != Launch::kNoEvent)
      check(cudaEventRecord(events_[launch.records].get(), here.stream), "cudaEventRecord");
  });
}

}  // namespace weft::cuda
