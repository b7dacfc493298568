// The host's time for a call outside a graph, beside the launch of an empty kernel. Run it under any
// launcher.
#include <algorithm>
#include <cstdio>
#include <vector>

#include "benchmarks/comparison.h"
#include "support/deadline.h"
#include "support/units.h"
#include "transport/memory/cuda_calls.h"

namespace weft::bench {
namespace {

constexpr int kRounds = 51;
constexpr int kCalls = 100;  // too few to fill the stream's queue, which would time the GPU

__global__ void empty_kernel() {}

double host_us(Communicator& comm, cudaStream_t stream, const std::function<void()>& call) {
  comm.barrier();
  const Clock::time_point start = Clock::now();
  for (int index = 0; index < kCalls; ++index) call();
  const Seconds taken = Clock::now() - start;
  cuda::check(cudaStreamSynchronize(stream), "the timed calls");
  comm.check_error();
  return taken.count() * 1e6 / kCalls;
}

double median_of_slowest(Communicator& comm, std::vector<double>& samples) {
  comm.all_reduce(samples, WEFT_MAX);
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

bool run(std::span<char*> /*arguments*/) {
  Communicator comm;
  const std::unique_ptr<Bed> bed = make_cuda_bed(comm, false);
  const cuda::Stream stream = cuda::make_stream();
  for (const size_t bytes : {kKiB, 256 * kKiB, 4 * kMiB}) {
    const std::shared_ptr<std::byte> in = bed->allocate(bytes, BufferKind::ordinary);
    const std::shared_ptr<std::byte> out = bed->allocate(bytes, BufferKind::ordinary);
    std::vector<double> empty, weft;
    for (int round = 0; round < kRounds; ++round) {
      empty.push_back(host_us(comm, stream.get(), [&] { empty_kernel<<<1, 32, 0, stream.get()>>>(); }));
      weft.push_back(host_us(comm, stream.get(), [&] {
        check(weft_all_reduce(comm.get(), in.get(), out.get(), bytes / sizeof(float), WEFT_FLOAT32, WEFT_SUM,
                              stream.get()));
      }));
    }
    const double empty_us = median_of_slowest(comm, empty);
    const double weft_us = median_of_slowest(comm, weft);
    if (comm.rank() == 0) {
      std::printf("all-reduce of %s: %.2f us on the host, %.2f more than an empty kernel\n",
                  format_bytes(bytes).c_str(), weft_us, weft_us - empty_us);
    }
  }
  return true;
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) { return weft::bench::run_comparison(argc, argv, weft::bench::run); }
