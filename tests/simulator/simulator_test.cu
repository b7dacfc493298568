// The simulated machine's own rules, and the device primitives apart from Weft's kernels.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <weft/device/wait.cuh>

#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/primitives/barrier.cuh"
#include "runtime/cuda/kernels/primitives/fold.cuh"
#include "support/error.h"
#include "tests/harness/job.h"

namespace weft::cuda {
namespace {

using testing::Rank;
using testing::run_job;

template <auto Kernel, class Arguments>
cudaError_t run(int blocks, int threads, const Arguments& arguments) {
  launch(EntryPoint<Arguments>{address_of<Kernel>()}, blocks, arguments, nullptr, {threads});
  return cudaStreamSynchronize(nullptr);
}

template <class T>
T* pinned(size_t count = 1) {
  return new (allocate_pinned(count * sizeof(T)).release()) T[count]{};
}

__global__ void line_up(uint32_t* const __grid_constant__ order) {
  store_plain(order + 1 + atomicAdd(order, 1), blockIdx.x * blockDim.x + threadIdx.x);
}

TEST(Simulator, RunsThreadsInAnOrderThatDependsOnlyOnTheSeed) {
  constexpr size_t kThreads = 4 * 64;
  auto* const orders = static_cast<std::array<uint32_t, kThreads>*>(
      ::mmap(nullptr, 3 * 4 * kThreads, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  run_job({.ranks = 3}, [&](Rank& rank) {
    ::setenv("SIMULATED_GPUS", rank.index() < 2 ? "seed=5" : "seed=6", 1);
    auto* const order = pinned<uint32_t>(1 + kThreads);
    ASSERT_EQ(run<line_up>(4, 64, order), cudaSuccess);
    std::copy_n(order + 1, kThreads, orders[rank.index()].begin());
  });
  EXPECT_EQ(orders[0], orders[1]);
  EXPECT_NE(orders[0], orders[2]);
}

TEST(Simulator, LetsAKernelTouchOnlyWhatItsGpuWasGranted) {
  run_job({.ranks = 3}, [&](Rank& rank) {
    const DeviceMemory memory = copy_to_device(std::array<std::byte, 8>{});
    cudaSetDevice(rank.index() == 0 ? 0 : 1);
    if (rank.index() == 2) cudaDeviceEnablePeerAccess(0, 0);
    EXPECT_EQ(run<line_up>(1, 1, reinterpret_cast<uint32_t*>(memory.get())),
              rank.index() == 1 ? cudaErrorIllegalAddress : cudaSuccess);
    if (rank.index() == 1) return;
    EXPECT_EQ(run<line_up>(1, 1, reinterpret_cast<uint32_t*>(memory.get())), cudaErrorIllegalAddress)
        << "out of bounds";
  });
}

// Rank 0 exports. Rank 1 is on its host, rank 2 in its NVLink domain, and rank 3 in neither.
TEST(Simulator, TakesDescriptorsInsideAHostAndFabricHandlesInsideADomain) {
  struct Handles {
    CUmemFabricHandle fabric;
    int process;
    int file;
  };
  auto* const handles = static_cast<Handles*>(
      ::mmap(nullptr, sizeof(Handles), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  run_job({.ranks = 4, .hosts = {0, 0, 1, 2}, .environment = {"SIMULATED_GPUS=domain=2"}}, [&](Rank& rank) {
    constexpr auto kFile = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemGenericAllocationHandle memory = 0;
    if (rank.index() == 0) {
      const CUmemAllocationProp both{.requestedHandleTypes =
                                         CUmemAllocationHandleType(kFile | CU_MEM_HANDLE_TYPE_FABRIC)};
      ASSERT_EQ(cuMemCreate(&memory, 2 << 20, &both, 0), CUDA_SUCCESS);
      cuMemExportToShareableHandle(&handles->fabric, memory, CU_MEM_HANDLE_TYPE_FABRIC, 0);
      cuMemExportToShareableHandle(&handles->file, memory, kFile, 0);
      handles->process = ::getpid();
    }
    rank.meet("exported");
    const intptr_t file =
        ::open(fmt::format("/proc/{}/fd/{}", handles->process, handles->file).c_str(), O_RDWR);
    EXPECT_EQ(cuMemImportFromShareableHandle(&memory, reinterpret_cast<void*>(file), kFile) == CUDA_SUCCESS,
              rank.index() < 2);
    EXPECT_EQ(
        cuMemImportFromShareableHandle(&memory, &handles->fabric, CU_MEM_HANDLE_TYPE_FABRIC) == CUDA_SUCCESS,
        rank.index() < 3);
    rank.meet("imported");
  });
}

struct WideSum {
  TeamView team;  // a block for each rank
  BFloat16* inputs;
  float* sums;
  Stop* stops;
  int absent;
};

// A kernel with neither headers nor tickets. Its epilogue keeps the sum in fp32.
__global__ void wide_sum(const WideSum __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  if (team.rank == arguments.absent) return;
  if (threadIdx.x == 0)
    store_plain(arguments.inputs + team.rank, BFloat16::from_float(team.rank == 0 ? 256 : 1));
  __syncthreads();
  const PeerBarrier barrier(team, 1, 0);
  WaitClock clock;
  barrier.arrive(1);
  barrier.await(1, [&](int peer) {
    const Stop stop =
        bounded_wait([&] { return barrier.has_arrived(peer, 1) ? kNobody : peer; },
                     [&](int /*peer*/) { return clock.reason_to_stop(*team.host, peer, team.timeout_ns); });
    if (stop.reason != StopReason::none) arguments.stops[team.rank] = stop;
  });
  fold_ranks<BFloat16, ReduceOp::sum, BFloat16>(
      team.ranks,
      [&](int first, auto& values) { std::copy_n(arguments.inputs + first, kCudaFoldGroup, values); }, false,
      [](int) { return 1.0; }, [&](const auto& total) { arguments.sums[team.rank] = total.at[0]; });
}

TEST(Primitives, MakeAKernelWithItsOwnEpilogueWhoseWaitsEnd) {
  for (const int absent : {kNobody, 1}) {
    run_job({.ranks = 1}, [&](Rank&) {
      constexpr int kRanks = 2;
      const DeviceMemory workspaces = allocate_on_device(kRanks * sizeof(Workspace));
      cudaMemsetAsync(workspaces.get(), 0, kRanks * sizeof(Workspace), nullptr);
      cudaStreamSynchronize(nullptr);
      WideSum arguments{{workspaces.get(), sizeof(Workspace), pinned<HostWords>(), 1, 0, kRanks},
                        pinned<BFloat16>(kCudaFoldGroup),
                        pinned<float>(kRanks),
                        pinned<Stop>(kRanks),
                        absent};
      arguments.team.host->gone[1] = absent == 1;
      for (; arguments.team.rank < kRanks; ++arguments.team.rank)
        launch(EntryPoint<WideSum>{address_of<wide_sum>()}, 1, arguments, make_stream().get(), {kWarp});
      ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
      EXPECT_EQ(arguments.stops[0].peer, absent);
      EXPECT_EQ(arguments.sums[0], absent == kNobody ? 257 : 256);  // bfloat16 has no 257
    });
  }
}

}  // namespace
}  // namespace weft::cuda
