#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/probe_kernel.h"

namespace weft::cuda {
namespace {

__device__ uint64_t probe_token(int from, int to) { return 0x7765667400000000 | from << 16 | to; }

__global__ void probe(const ProbeArguments __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  int& unreachable = block_shared<int>();
  if (threadIdx.x == 0) unreachable = team.ranks;
  __syncthreads();
  for (int peer = threadIdx.x; peer < team.ranks; peer += blockDim.x) {
    uint64_t* const outgoing = &team.workspace(peer).probes[team.rank];
    if (arguments.unreachable == nullptr) {
      store_release(outgoing, probe_token(team.rank, peer));
    } else if (load_acquire(outgoing) != probe_token(team.rank, peer) ||
               load_acquire(&team.mine().probes[peer]) != probe_token(peer, team.rank)) {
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
