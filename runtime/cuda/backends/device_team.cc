#include "runtime/cuda/backends/device_team.h"

#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/probe_kernel.h"

namespace weft::cuda {
namespace {

// Why this rank may have failed to reach a peer's GPU, and what to do.
std::string likely_cause(const Domain& domain, const BackendStart& start) {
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
                    "--gpus-per-node, "
                    "and choose the device by local rank"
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

}  // namespace

DeviceTeam::DeviceTeam(const Domain& candidates, const BackendStart& start)
    : domain_(candidates), host_(start.monitor.host_words()) {
  if (domain_.size() > kMaxCudaRanks)
    throw AgreedFailure(ErrorCode::cuda,
                        fmt::format("Weft's kernels take at most {} ranks a domain", kMaxCudaRanks));
  try {
    map_and_probe(start.device);
  } catch (const AgreedFailure& failure) {
    if (failure.code() != ErrorCode::cuda) throw;
    // The rank that failed knows best why.
    const std::vector<Message> causes =
        domain_.exchange([&] { return Message{likely_cause(domain_, start)}; });
    for (int peer = 0; peer < domain_.size(); ++peer) {
      if (domain_[peer].rank != failure.culprit()) continue;
      throw AgreedFailure(failure.code(), fmt::format("{}. {}", failure.what(), causes[peer].bytes),
                          failure.culprit());
    }
    throw;
  }
}

void DeviceTeam::map_and_probe(int device) {
  window_.emplace(domain_, device, sizeof(Workspace));
  const TeamView team = view(kPresentTimeout);
  Stream stream;
  const auto probe = [&](int32_t* unreachable) {
    launch(probe_kernel(), 1, {team, unreachable}, stream.get());
    check(cudaStreamSynchronize(stream.get()), "the test exchange with the peers' GPUs");
  };
  domain_.agree([&] {
    stream = make_stream();
    check(cudaMemsetAsync(&team.mine(), 0, offsetof(Workspace, staging), stream.get()), "cudaMemset");
    check(cudaStreamSynchronize(stream.get()), "clearing the workspace");
  });
  domain_.agree([&] { probe(nullptr); });
  domain_.agree([&] {
    host_.unreachable = 0;
    probe(&host_.unreachable);
    if (host_.unreachable != kNobody)
      fail(ErrorCode::cuda, "a test exchange with the GPU of {} lost its data",
           domain_[host_.unreachable].describe());
  });
}

}  // namespace weft::cuda
