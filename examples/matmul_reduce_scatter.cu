// A matrix product and a reduce-scatter in one kernel. docs/device.md explains it.
// Run: weft run -n 4 -- build/bin/matmul_reduce_scatter
#include <weft/device.cuh>
#include <weft/weft.hpp>

#include <cstdio>
#include <cstdlib>
#include <vector>

// Each rank has kDepth columns of A and as many rows of B, and gets kRows rows of their product.
constexpr int kRows = 32;
constexpr int kDepth = 64;
constexpr int kBlocks = 4;
constexpr int kStripe = 64;  // the columns of one block
constexpr int kColumns = kBlocks * kStripe;

template <class Visit>
__device__ void for_each_in_stripe(const Visit& visit) {
  for (int i = threadIdx.x; i < kRows * kStripe; i += blockDim.x)
    visit(i / kStripe, blockIdx.x * kStripe + i % kStripe);
}

// The inbox of a rank is [source][kRows][kColumns].
__global__ void multiply_and_scatter(weft_device_team ranks, weft_peer_buffer inboxes, const float* a,
                                     const float* b, float* c) {
  const weft::device::Team team(ranks);
  const int slot = blockIdx.x;
  for (int turn = 1; turn <= team.size(); ++turn) {
    const int owner = (team.rank() + turn) % team.size();
    float* const part = weft::device::peer_pointer<float>(inboxes, owner) + team.rank() * kRows * kColumns;
    for_each_in_stripe([&](int row, int column) {
      float sum = 0;
      for (int k = 0; k < kDepth; ++k)
        sum += a[(owner * kRows + row) * kDepth + k] * b[k * kColumns + column];
      part[row * kColumns + column] = sum;
    });
    team.signal(owner, slot);
  }

  const float* const inbox = weft::device::peer_pointer<float>(inboxes, team.rank());
  for (int source = 0; source < team.size(); ++source) {
    if (!team.wait(source, slot)) return;
    for_each_in_stripe([&](int row, int column) {
      const int at = row * kColumns + column;
      c[at] = (source > 0 ? c[at] : 0) + inbox[source * kRows * kColumns + at];
    });
  }
  // No rank may write the next launch's parts before all have read these.
  if (!team.barrier(slot)) return;
}

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(1);
}

float a_at(int rank, int row, int k) { return static_cast<float>((rank + row + 2 * k) % 5 - 2); }
float b_at(int rank, int k, int column) { return static_cast<float>((3 * rank + k + column) % 7 - 3); }

float* upload(int rank, int rows, int columns, float (*value_at)(int, int, int)) {
  std::vector<float> values;
  for (int i = 0; i < rows * columns; ++i) values.push_back(value_at(rank, i / columns, i % columns));
  float* copy = nullptr;
  check(cudaMalloc(&copy, values.size() * sizeof(float)));
  check(cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyDefault));
  return copy;
}

int main() {
  weft::Communicator comm;
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(comm.local_rank() % devices));

  weft_device_team team{sizeof team};
  weft::check(weft_get_device_team(comm.get(), &team));
  void* inbox = nullptr;
  weft::check(weft_alloc(comm.get(), sizeof(float) * team.size * kRows * kColumns, WEFT_MEMORY_CUDA, &inbox));
  weft_peer_buffer inboxes{sizeof inboxes};
  weft::check(weft_get_peer_buffer(comm.get(), inbox, &inboxes));

  const float* const a = upload(team.rank, team.size * kRows, kDepth, a_at);
  const float* const b = upload(team.rank, kDepth, kColumns, b_at);
  std::vector<float> product(kRows * kColumns);
  float* c = nullptr;
  check(cudaMalloc(&c, product.size() * sizeof(float)));
  for (int launch = 0; launch < 10; ++launch) multiply_and_scatter<<<kBlocks, 256>>>(team, inboxes, a, b, c);
  check(cudaMemcpy(product.data(), c, product.size() * sizeof(float), cudaMemcpyDefault));
  weft::check(weft_comm_error(comm.get()));

  int wrong = 0;
  for (int i = 0; i < kRows * kColumns; ++i) {
    float expected = 0;
    for (int k = 0; k < team.size * kDepth; ++k)
      expected += a_at(k / kDepth, team.rank * kRows + i / kColumns, k % kDepth) *
                  b_at(k / kDepth, k % kDepth, i % kColumns);
    wrong += product[i] != expected;
  }
  std::printf("rank %d: %d of %d values are wrong\n", comm.rank(), wrong, kRows * kColumns);
  weft::check(weft_free(inbox));
  return wrong != 0;
}
