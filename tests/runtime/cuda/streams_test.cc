#include <gmock/gmock.h>

#include <deque>
#include <numeric>

#include "support/units.h"
#include "tests/harness/device.h"
#include "tests/harness/every_call.h"
#include "tests/harness/job.h"
#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

// One for each kernel.
constexpr size_t kCounts[] = {60, 100'000, 3'000'000};

void check_graph_replays(const JobShape& shape) {
  run_job(shape, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    for (const size_t count : kCounts) {
      const auto buffer = device.upload(std::vector<int>(count));
      const std::span data(buffer.get(), count);
      const Graph graph(device.stream(), [&] {
        for (int call = 0; call < 3; ++call) comm.all_reduce(data, WEFT_SUM, device.stream());
      });
      for (int replay = 1; replay <= 4; ++replay) {
        const std::vector input(count, replay + rank.index());
        device.copy(data.data(), input.data(), data.size_bytes());
        graph.launch();
        if (replay == 2) comm.barrier(device.stream());  // plain calls may come in between
        // Over TCP, UCX copies with CUDA, which a blocking download would hold up.
        if (shape.algorithm == "rail-ucx") device.finish();
        EXPECT_THAT(device.download(data.data(), count), Each((4 * replay + 6) * 16));
      }
    }
    device.finish();
  });
}

TEST_F(OnGpu, GraphsReplayWithChangingInputs) { check_graph_replays({.ranks = 4}); }

void check_graph_replays_across_hosts(const char* algorithm, const char* nccl) {
  check_graph_replays({.ranks = 4, .algorithm = algorithm, .hosts = {0, 0, 1, 1}, .environment = {nccl}});
}

TEST_F(OnGpu, AGraphWithCallsOfNcclMayOutliveItsCommunicator) {
  run_job({.ranks = 2, .algorithm = "nccl", .hosts = {0, 1}, .environment = {"WEFT_NCCL=1"}}, [](Rank& rank) {
    std::optional<Graph> graph;
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto buffer = device.upload(std::vector{1});
    graph.emplace(device.stream(),
                  [&] { comm.all_reduce(std::span(buffer.get(), 1), WEFT_SUM, device.stream()); });
    graph->launch();
    EXPECT_THAT(device.download(buffer.get(), 1), Each(2));
  });
}

TEST_F(OnGpu, GraphsReplayOverNccl) { check_graph_replays_across_hosts("rail-nccl", "WEFT_NCCL=1"); }
TEST_F(OnGpu, GraphsReplayThroughHostMemory) {
  check_graph_replays_across_hosts("rail-staged", "WEFT_NCCL=0");
}

TEST_F(OnGpu, GraphsReplayOverUcx) {
  if (!ucx_has_cuda()) GTEST_SKIP() << kNoCudaInUcx;
  check_graph_replays_across_hosts("rail-ucx", "WEFT_NCCL=0");
}

// The receive is launched while the send before it may still be in the same pipe.
TEST_F(OnGpu, AStagedReceiveDoesNotTakeTheSendBeforeIt) {
  run_job({.ranks = 2, .hosts = {0, 1}, .environment = {"WEFT_NCCL=0"}}, [](Rank& rank) {
    constexpr int kRounds = 50;
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto out = device.upload(std::vector(kRounds, rank.index() + 1));
    const auto in = device.upload(std::vector(kRounds, -1));
    for (int round = 0; round < kRounds; ++round) {
      comm.send(std::span(out.get() + round, 1), 1 - rank.index(), device.stream());
      comm.recv(std::span(in.get() + round, 1), 1 - rank.index(), device.stream());
    }
    EXPECT_THAT(device.download(in.get(), kRounds), Each(2 - rank.index()));
  });
}

// Each receive is enqueued ahead of the send that its peer waits for.
TEST_F(OnGpu, TransfersOnTwoStreamsProgressIndependently) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const cuda::Stream other = cuda::make_stream();
    const auto out = device.upload(std::vector(kCounts[2], rank.index()));
    const auto in = device.upload(std::vector(kCounts[2], -1));
    comm.recv(std::span(in.get(), kCounts[2]), 1 - rank.index(), device.stream());
    comm.send(std::span(out.get(), kCounts[2]), 1 - rank.index(), other.get());
    EXPECT_THAT(device.download(in.get(), kCounts[2]), Each(1 - rank.index()));
  });
}

// Only one at a time can borrow the slots for long sends, so the other changes to them on its way.
TEST_F(OnGpu, LongSendsOnTwoStreamsArriveWhole) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const cuda::Stream other = cuda::make_stream();
    const auto count_for = [](int peer) { return size_t{1'000'003} * peer * peer; };
    std::vector<int> sent(count_for(rank.index() == 1 ? 1 : 2));
    std::iota(sent.begin(), sent.end(), 0);
    const auto data = device.upload(rank.index() == 0 ? sent : std::vector(sent.size(), -1));
    if (rank.index() == 0) {
      comm.send(std::span(data.get(), count_for(1)), 1, device.stream());
      comm.send(std::span(data.get(), count_for(2)), 2, other.get());
    } else {
      comm.recv(std::span(data.get(), sent.size()), 0, device.stream());
    }
    EXPECT_TRUE(device.download(data.get(), sent.size()) == sent);
    comm.barrier();
  });
}

// The peer does not call until everything is enqueued here, so a call that blocked would never return.
TEST_F(OnGpu, CallsOnTwoStreamsOnlyEnqueueAndRunInIssueOrder) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const cuda::Stream other = cuda::make_stream();
    const auto buffer = device.upload(std::vector(kCounts[2], 1));
    if (rank.index() == 1) rank.await("enqueued");
    for (int call = 0; call < 12; ++call) {
      comm.all_reduce(std::span(buffer.get(), kCounts[call % 3]), WEFT_SUM,
                      (call + rank.index()) % 2 == 0 ? device.stream() : other.get());
    }
    if (rank.index() == 0) rank.post("enqueued");
    comm.barrier(device.stream());
    const std::vector<int> result = device.download(buffer.get(), kCounts[2]);
    EXPECT_EQ(result.front(), 1 << 12);
    EXPECT_EQ(result.back(), 1 << 4);
    device.finish();
  });
}

TEST_F(OnGpu, TwoCommunicatorsMayBeLaunchedInOppositeOrders) {
  run_job({.ranks = 4, .timeout_seconds = 10}, [](Rank& rank) {
    std::array comms{rank.connect(), rank.connect()};
    const std::array devices{Device(comms[0], WEFT_MEMORY_CUDA), Device(comms[1], WEFT_MEMORY_CUDA)};
    for (const size_t count : kCounts) {
      const std::array buffers{devices[0].upload(std::vector(count, 1)),
                               devices[1].upload(std::vector(count, 10))};
      for (const int which : {rank.index() % 2, 1 - rank.index() % 2}) {
        comms[which].all_reduce(std::span(buffers[which].get(), count), WEFT_SUM, devices[which].stream());
      }
      EXPECT_THAT(devices[0].download(buffers[0].get(), count), Each(4));
      EXPECT_THAT(devices[1].download(buffers[1].get(), count), Each(40));
      for (const Device& device : devices) device.finish();
    }
  });
}

TEST_F(OnGpu, TheCapOnBlocksHolds) {
  run_job({.ranks = 2, .max_blocks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto buffer = device.upload(std::vector<int>(kCounts[2]));
    const Graph graph(device.stream(), [&] {
      for (const size_t count : kCounts)
        comm.all_reduce(std::span(buffer.get(), count), WEFT_SUM, device.stream());
    });
    EXPECT_THAT(graph.blocks_of_kernels(), ::testing::UnorderedElementsAre(1, 3, 3));
  });
}

// Each has made a long call. Only those in graphs may still need their blocks.
TEST_F(OnGpu, IdleCommunicatorsTakeNoBlocksAndRanksMayLaunchDifferentNumbers) {
  run_job({.ranks = 2, .environment = {"SIMULATED_GPUS=sms=16"}}, [](Rank& rank) {
    constexpr size_t kCount = 1'500'000;
    std::deque<Communicator> comms;
    const Device device(comms.emplace_back(rank.options()), WEFT_MEMORY_CUDA);
    const auto buffer = device.upload(std::vector(kCount, 1));
    const auto sum = [&](Communicator& comm) {
      comm.all_reduce(std::span(buffer.get(), kCount), WEFT_SUM, device.stream());
    };
    for (int count = 0; count < 8; ++count) sum(comms.emplace_back(rank.options()));
    device.finish();
    const auto blocks_of = [&](Communicator& comm) {
      return Graph(device.stream(), [&] { sum(comm); }).blocks_of_kernels().at(0);
    };
    const unsigned of_the_ninth = blocks_of(comms[8]);
    comms.erase(comms.begin() + 1, comms.end());
    const unsigned alone = blocks_of(comms[0]);
    EXPECT_EQ(of_the_ninth, alone);

    for (int count = 0; count < 3; ++count) {
      const Device other(comms.emplace_back(rank.options()), WEFT_MEMORY_CUDA);
      if (rank.index() == 0) blocks_of(other.comm());
    }
    const Device crowded(comms.emplace_back(rank.options()), WEFT_MEMORY_CUDA);
    check_every_call(crowded, 6 * kMiB);
    EXPECT_LT(blocks_of(crowded.comm()), alone + rank.index());
  });
}

TEST_F(OnGpu, DisjointGroupsOnOneGpuTakeNoMoreBlocksThanTheWholeJob) {
  run_job({.ranks = 4, .environment = {"SIMULATED_GPUS=sms=16", "CUDA_VISIBLE_DEVICES=0"}}, [](Rank& rank) {
    const auto blocks_of = [](Communicator& comm) {
      constexpr size_t kCount = 8 * kMiB;
      const Device device(comm, WEFT_MEMORY_CUDA);
      const auto buffer = device.upload(std::vector(kCount, 1));
      const Graph graph(device.stream(),
                        [&] { comm.all_reduce(std::span(buffer.get(), kCount), WEFT_SUM, device.stream()); });
      return graph.blocks_of_kernels().at(0);
    };
    Communicator world = rank.connect();
    std::optional<Communicator> pair = world.split(rank.index() / 2, 0);
    const unsigned of_the_pair = blocks_of(*pair);
    pair.reset();
    EXPECT_EQ(of_the_pair, blocks_of(world));
  });
}

TEST_F(OnGpu, TheFirstCallPreparesButNotInACapture) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const cuda::Stream stream = cuda::make_stream();
    const Graph graph(stream.get(), [&] {
      EXPECT_THAT(error_of([&] { comm.barrier(stream.get()); }).what(),
                  HasSubstr("call weft_prepare before it"));
    });
    comm.barrier(nullptr);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    comm.check_error();
  });
}

// Old flags are wiped every 2^18 calls.
TEST_F(OnGpu, ResultsStayRightOverManyCalls) {
  if (std::getenv("CUDA_MPS_PIPE_DIRECTORY") == nullptr) GTEST_SKIP() << "time slices are too slow; use MPS";
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto buffer = device.upload(std::vector(kCounts[2], 7));
    const Graph graph(device.stream(), [&] {
      for (int call = 0; call < 1000; ++call) {
        comm.all_reduce(std::span(buffer.get(), call % 48 == 0 ? kCounts[2] : 2000), WEFT_AVG,
                        device.stream());
      }
    });
    for (int replay = 0; replay < 270; ++replay) graph.launch();
    EXPECT_THAT(device.download(buffer.get(), kCounts[2]), Each(7));
    device.finish();
  });
}

TEST_F(OnGpu, ASenderMayLeaveWhileTheReceiversStreamIsBusy) {
  run_job({.ranks = 2, .hosts = {0, 1}, .environment = {"WEFT_NCCL=0"}}, [](Rank& rank) {
    constexpr size_t kCount = 50'000;  // more than the pipe to the GPU holds, and less than the link
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto data = device.upload(std::vector(kCount, rank.index() + 1));
    const std::span part(data.get(), kCount);
    if (rank.index() == 1) delay_stream(static_cast<cudaStream_t>(device.stream()), std::chrono::seconds(2));
    rank.index() == 0 ? comm.send(part, 1, device.stream()) : comm.recv(part, 0, device.stream());
    device.finish();
    EXPECT_THAT(device.download(data.get(), kCount), ::testing::Each(1));
  });
}

}  // namespace
}  // namespace weft::testing
