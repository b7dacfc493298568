#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/probe_kernel.h"

namespace weft::cuda {
namespace {

__device__ uint4 token(uint32_t from, uint32_t to, uint32_t word) { return {0x77656674, from, to, word}; }

__device__ std::byte* place(const TeamView& team, int from, int to, int word) {
  return team.workspace(to).staging + (from * kProbeVectors + word) * sizeof(uint4);
}

__device__ bool has_arrived(const TeamView& team, int from, int to, int word) {
  const auto seen = load_data<uint4>(place(team, from, to, word), evict_first());
  const uint4 sent = token(from, to, word);
  return seen.x == sent.x && seen.y == sent.y && seen.z == sent.z && seen.w == sent.w;
}

__global__ void probe(const ProbeArguments __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  int& unreachable = block_shared<int>();
  if (threadIdx.x == 0) unreachable = team.ranks;
  __syncthreads();
  for (int index = threadIdx.x; index < team.ranks * kProbeVectors; index += blockDim.x) {
    const int peer = index / kProbeVectors;
    const int word = index % kProbeVectors;
    if (arguments.unreachable == nullptr) {
      store_data(place(team, team.rank, peer, word), token(team.rank, peer, word), evict_normal());
    } else if (!has_arrived(team, team.rank, peer, word) || !has_arrived(team, peer, team.rank, word)) {
      atomicMin(&unreachable, peer);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0 && arguments.unreachable != nullptr)
    *arguments.unreachable = unreachable < team.ranks ? unreachable : kNobody;
}

}  // namespace

EntryPoint<ProbeArguments> probe_kernel() { return {kListed<probe>}; }

}  // namespace weft::cuda
