#include <weft/device.cuh>

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "tests/runtime/cuda/ring_kernel.h"

namespace weft::cuda {
namespace {

__global__ void pass_round(const RingArguments __grid_constant__ arguments) {
  const device::Team team(arguments.team);
  const int next = (team.rank() + 1) % team.size();
  const int slot = arguments.first_slot + blockIdx.x;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (int turn = 0; turn < arguments.turns; ++turn) {
    const int number = load_plain(device::peer_pointer<int>(arguments.numbers, team.rank()) + thread);
    if (!team.barrier(slot)) return;
    store_plain(device::peer_pointer<int>(arguments.numbers, next) + thread, number + 1);
    team.signal(next, slot);
    if (!team.wait((team.rank() + team.size() - 1) % team.size(), slot)) return;
  }
}

}  // namespace

EntryPoint<RingArguments> ring_kernel() { return {address_of<pass_round>()}; }

}  // namespace weft::cuda
