#include "runtime/cuda/backends/peer/device_team.h"

#include <thread>

#include "runtime/cuda/backends/peer/link_check.h"
#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/probe_kernel.h"

namespace weft::cuda {
namespace {

// The test exchange takes microseconds, but may have to wait for the program's own kernels.
constexpr Seconds kProbeTakesAtMost{20};

// Why this rank may have failed to reach a peer's GPU, and what to do.
std::string likely_cause(const Domain& domain, const BackendStart& start) {
  if (domain.spans_hosts()) {
    return "Between hosts this needs IMEX. Start nvidia-imex on every host of the NVLink domain "
           "(`nvidia-imex-ctl -N` shows its state), and give the job the same channel of "
           "/dev/nvidia-caps-imex-channels on each";
  }
  int devices = 0;
  check(cudaGetDeviceCount(&devices), "cudaGetDeviceCount");
  std::vector<GpuInfo> visible(devices);
  for (int device = 0; device < devices; ++device) visible[device] = GpuInfo::of(device);

  for (int peer = 0; peer < domain.size(); ++peer) {
    const auto found = std::ranges::find(visible, start.gpus[domain[peer].rank].uuid, &GpuInfo::uuid);
    if (found == visible.end()) {
      return "This process cannot see the GPU of " + domain[peer].describe() +
             (std::getenv("SLURM_JOB_ID") != nullptr
                  ? ". Slurm's --gpus-per-task and --gpu-bind hide the other tasks' GPUs: use "
                    "--gpus-per-node, and choose the device by local rank"
                  : ". Let every rank see all the job's GPUs on its host (CUDA_VISIBLE_DEVICES, or the "
                    "container's devices), and choose the device by local rank");
    }
    const auto device = static_cast<int>(found - visible.begin());
    int accessible = 1;
    if (device != start.device) cudaDeviceCanAccessPeer(&accessible, start.device, device);
    if (accessible == 0)
      return "CUDA has no peer access to the GPU of " + domain[peer].describe() +
             "; `nvidia-smi topo -p2p r` shows why";
  }
  return "On PCIe, the usual cause is ACS or an IOMMU between the GPUs";
}

// Returns the failure if it is one of reach.
std::optional<Failure> form_in_each_domain(const BackendStart& start, std::unique_ptr<DeviceTeam>& team) try {
  start.set_up.in_each(start.job().domains, [&](const Domain& domain) {
    if (domain.size() > 1) team = std::make_unique<DeviceTeam>(domain, start);
  });
  return std::nullopt;
} catch (const AgreedFailure& failure) {
  if (failure.code() != ErrorCode::cuda) throw;
  team.reset();
  return failure;
}

}  // namespace

std::unique_ptr<DeviceTeam> DeviceTeam::form(const BackendStart& start) {
  std::unique_ptr<DeviceTeam> team;
  if (!start.options.peer_access) return team;
  const Roster& roster = start.set_up.roster();
  std::optional<Failure> failure = form_in_each_domain(start, team);
  if (failure && start.job().domains.groups() < roster.hosts.groups()) {
    start.fall_back("Weft's own kernels cannot reach the GPUs of the NVLink domain's other hosts", *failure);
    start.leave_nvlink_fabric();
    failure = form_in_each_domain(start, team);
  }
  if (failure) {
    start.fall_back("Weft's own kernels cannot reach the peers' GPUs, so slower ways are used", *failure);
    start.options.peer_access = false;
    return team;
  }
  const JobModel job = start.job();
  start.monitor.relay().set_domain(job.domains);
  warn_of_slow_links(start, job, team ? team->slow_gbyte_per_s_ : 0);
  return team;
}

DeviceTeam::DeviceTeam(const Domain& candidates, const BackendStart& start) {
  if (candidates.size() > kMaxCudaRanks) {
    throw AgreedFailure(ErrorCode::cuda,
                        fmt::format("Weft's kernels take at most {} ranks a domain", kMaxCudaRanks));
  }
  try {
    map_and_probe(candidates, start);
  } catch (const AgreedFailure& failure) {
    if (failure.code() != ErrorCode::cuda) throw;
    // The rank that failed knows best why.
    const std::vector<Message> causes =
        candidates.exchange([&] { return Message{likely_cause(candidates, start)}; });
    for (int peer = 0; peer < candidates.size(); ++peer) {
      if (candidates[peer].rank != failure.culprit()) continue;
      throw AgreedFailure(failure.code(), fmt::format("{}. {}", failure.what(), causes[peer].bytes),
                          failure.culprit());
    }
    throw;
  }
}

void DeviceTeam::map_and_probe(const Domain& domain, const BackendStart& start) {
  HostWords& host = start.monitor.host_words();
  window_ = std::make_unique<DeviceWindow>(domain, start.device, sizeof(Workspace));
  view_ = {window_->parts().front(), window_->stride(),   &host,
           kPresentTimeout,          domain.local_rank(), domain.size()};
  Stream stream;
  const auto finish = [&] {
    // Before the peers give up on this rank.
    const Deadline deadline(std::min(kProbeTakesAtMost, 0.8 * start.context.health.timeout()));
    while (cudaStreamQuery(stream.get()) == cudaErrorNotReady) {
      if (deadline.expired()) {
        std::ignore = window_.release();  // to unmap it would wait for that kernel
        fail(ErrorCode::cuda, "a test exchange with the peers' GPUs has not ended after {:g} s",
             deadline.limit().count());
      }
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    check(cudaStreamSynchronize(stream.get()), "the test exchange with the peers' GPUs");
  };
  const auto probe = [&](int32_t* unreachable) {
    launch(probe_kernel(), 1, {view_, unreachable}, stream.get());
    finish();
  };
  domain.agree([&] {
    stream = make_stream();
    check(cudaMemsetAsync(&view_.mine(), 0, offsetof(Workspace, staging) + probe_bytes(domain.size()),
                          stream.get()),
          "cudaMemset");
    finish();
  });
  domain.agree([&] { probe(nullptr); });
  domain.agree([&] {
    host.unreachable = 0;
    probe(&host.unreachable);
    if (host.unreachable != kNobody)
      fail(ErrorCode::cuda, "a test exchange with the GPU of {} lost its data",
           domain[host.unreachable].describe());
  });
  domain.agree([&] { slow_gbyte_per_s_ = measure_if_slow(start.job(), view_, stream.get(), finish); });
}

}  // namespace weft::cuda
