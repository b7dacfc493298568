// An all-reduce of GPU memory: once on a stream, and then as a CUDA graph that is replayed with new inputs.
// weft run -n 4 -- ./cuda_all_reduce
#include <cuda_runtime.h>
#include <weft/weft.hpp>

#include <algorithm>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <vector>

namespace {

constexpr size_t kCount = 65536;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

// Stands for a backward pass: in step s, every value of rank r is r + s.
void compute(std::span<float> gradient, int rank, int step, cudaStream_t stream) {
  const std::vector<float> values(gradient.size(), static_cast<float>(rank + step));
  check(cudaMemcpyAsync(gradient.data(), values.data(), gradient.size_bytes(), cudaMemcpyDefault, stream));
}

void expect_sum(const weft::Communicator& comm, std::span<float> gradient, int step, cudaStream_t stream) {
  std::vector<float> sums(gradient.size());
  check(cudaMemcpyAsync(sums.data(), gradient.data(), gradient.size_bytes(), cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
  comm.check_error();  // a CUDA call only enqueues, so its failure shows here

  const int expected = comm.size() * (comm.size() - 1) / 2 + comm.size() * step;
  if (!std::ranges::all_of(sums, [&](float sum) { return sum == static_cast<float>(expected); }))
    throw std::runtime_error("a sum is wrong");
  if (comm.rank() == 0) std::printf("step %d: every sum is %d\n", step, expected);
}

}  // namespace

int main() try {
  weft::Communicator comm;
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  const int device = comm.local_rank() % devices;
  check(cudaSetDevice(device));
  comm.prepare(device);

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  // Memory from cudaMalloc works too, but a large call then copies it through a staging area.
  const weft::Buffer<float> buffer = comm.allocate<float>(kCount, WEFT_MEMORY_CUDA);
  const std::span<float> gradient(buffer.data(), buffer.size());

  compute(gradient, comm.rank(), 0, stream);
  comm.all_reduce(gradient, WEFT_SUM, stream);
  expect_sum(comm, gradient, 0, stream);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  comm.all_reduce(gradient, WEFT_SUM, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&replay, graph, 0));
  for (int step = 1; step <= 2; ++step) {
    compute(gradient, comm.rank(), step, stream);
    check(cudaGraphLaunch(replay, stream));
    expect_sum(comm, gradient, step, stream);
  }

  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
