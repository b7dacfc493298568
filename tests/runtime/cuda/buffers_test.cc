#include <gmock/gmock.h>

#include <deque>

#include "support/units.h"
#include "tests/harness/device.h"
#include "tests/harness/job.h"
#include "transport/memory/cuda_calls.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

TEST_F(OnGpu, RegisteredBuffersWorkUntilAndAfterDeregistration) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    constexpr size_t kCount = 2'000'003;
    const auto allocation = device.upload(std::vector(kCount + 1000, 1));
    const std::span data(allocation.get() + 100 * static_cast<size_t>(rank.index()), kCount);
    check(weft_register(comm.get(), data.data(), data.size_bytes()));
    EXPECT_EQ(weft_register(comm.get(), data.data(), data.size_bytes()), WEFT_ERROR_INVALID_ARGUMENT);
    comm.all_reduce(data, WEFT_SUM, device.stream());
    check(weft_deregister(comm.get(), data.data()));
    comm.all_reduce(data, WEFT_SUM, device.stream());
    EXPECT_THAT(device.download(data.data(), kCount), Each(9));
    device.finish();
  });
}

TEST_F(OnGpu, MemoryOfNoCommunicatorCanBeRegisteredWithSeveralAndFreedAtAnyTime) {
  run_job({.ranks = 2}, [](Rank& rank) {
    std::array comms{rank.connect(), rank.connect()};
    const std::array devices{Device(comms[0], WEFT_MEMORY_CUDA), Device(comms[1], WEFT_MEMORY_CUDA)};
    constexpr size_t kCount = 1'000'003;
    for (int round = 0; round < 2; ++round) {  // the second may get the same addresses
      void* memory = nullptr;
      check(weft_alloc(nullptr, (kCount + 64) * sizeof(int), WEFT_MEMORY_CUDA, &memory));
      const std::span data(static_cast<int*>(memory) + 64 * static_cast<size_t>(rank.index()), kCount);
      devices[0].copy(data.data(), std::vector(kCount, 1).data(), data.size_bytes());
      for (const Device& device : devices) {
        check(weft_register(device.comm().get(), data.data(), data.size_bytes()));
        device.comm().all_reduce(data, WEFT_SUM, device.stream());
        device.finish();
      }
      EXPECT_THAT(devices[0].download(data.data(), kCount), Each(4));
      check(weft_free(memory));
      EXPECT_EQ(weft_deregister(comms[0].get(), data.data()), WEFT_ERROR_INVALID_ARGUMENT);
    }
  });
}

TEST_F(OnGpu, ALateKernelDoesNotWriteToAPeerThatGaveUp) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    constexpr size_t kCount = 4'000'000;
    const auto shared = comm.allocate<int>(kCount, WEFT_MEMORY_CUDA);
    const std::span data(shared.data(), kCount);
    device.copy(data.data(), std::vector(kCount, 1).data(), data.size_bytes());
    if (rank.index() == 1) {
      const auto hold = [](void* held) { static_cast<Rank*>(held)->await("reused"); };
      cuda::check(cudaLaunchHostFunc(static_cast<cudaStream_t>(device.stream()), hold, &rank), "holding");
    }
    comm.all_reduce(data, WEFT_SUM, device.stream());
    rank.meet("enqueued");
    if (rank.index() == 0) {
      comm.abort();
      device.copy(data.data(), std::vector(kCount, 7).data(), data.size_bytes());
      rank.post("reused");
    }
    EXPECT_EQ(error_of([&] { device.finish(); }).status(),
              rank.index() == 0 ? WEFT_ERROR_ABORTED : WEFT_ERROR_PEER_LOST);
    rank.meet("drained");
    if (rank.index() == 0) {
      EXPECT_EQ(std::ranges::count(device.download(data.data(), kCount), 7), kCount);
    }
  });
}

TEST_F(OnGpu, MemoryOfTheWrongKindIsRefused) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto on_gpu = device.upload(std::vector(8, 1));
    std::vector on_host(8, 1);
    EXPECT_THAT(error_of([&] { comm.all_reduce(std::span(on_gpu.get(), 8)); }).what(),
                HasSubstr("pass a CUDA stream"));
    EXPECT_EQ(weft_register(comm.get(), on_host.data(), 32), WEFT_ERROR_INVALID_ARGUMENT)
        << weft_last_error();
    EXPECT_THAT(error_of([&] { comm.prepare(99); }).what(), HasSubstr("device 99"));
    comm.barrier(device.stream());
    device.finish();
  });
}

// A job with many groups must not lose its GPU memory to them.
TEST_F(OnGpu, EachCommunicatorStaysWithinItsBudget) {
  for (const int ranks : {1, 2}) {
    run_job({.ranks = ranks}, [&](Rank& rank) {
      std::deque<Communicator> comms;
      const Device device(comms.emplace_back(rank.options()), WEFT_MEMORY_CUDA);
      const size_t bytes = is_simulated() ? kMiB : 256 * kMiB;
      const auto buffer = device.allocate(bytes);
      const auto free_bytes = [&](const std::string& event) {
        size_t free = 0;
        size_t total = 0;
        rank.meet(event);
        cuda::check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
        rank.meet(event + ", measured");
        return free;
      };
      const auto free_bytes_after = [&](const std::string& round, size_t before) {
        for (int count = 0; count < 32; ++count) {
          comms.emplace_back(rank.options())
              .all_reduce(std::span(buffer.get(), bytes), WEFT_SUM, device.stream());
          device.finish();
        }
        EXPECT_LE((before - free_bytes(round + ", all")) / 32 / ranks, ranks == 1 ? 0 : 64 * kMiB);
        comms.erase(comms.begin() + 1, comms.end());
        return free_bytes(round + ", destroyed");
      };
      // The driver may keep what it took for streams and the like, so a leak is what a second round adds.
      const size_t before = free_bytes("before");
      const size_t first = free_bytes_after("first", before);
      EXPECT_LE(before, first + kMiB * 32 * ranks);
      EXPECT_LE(first, free_bytes_after("second", first) + 8 * kMiB);
    });
  }
}

}  // namespace
}  // namespace weft::testing
