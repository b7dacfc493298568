// Every CUDA call has a deadline, and only time spent waiting for a peer counts against it.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

struct Summer {
  explicit Summer(Rank& rank) : comm(rank.connect()) {}
  void sum() { comm.all_reduce(std::span(data.get(), 8), WEFT_MAX, device.stream()); }

  Communicator comm;
  Device device{comm, WEFT_MEMORY_CUDA};
  std::shared_ptr<int> data = device.upload(std::vector(8, 1));
};

using CudaDeadlines = OnEachPath;
WEFT_ON_EACH_PATH(CudaDeadlines);

TEST_P(CudaDeadlines, AReplayTakesThePresentTimeoutAndNamesTheRankThatLaunchedFewer) {
  run_job(on_path({.ranks = 4, .timeout_seconds = 1000}), [](Rank& rank) {
    Summer summer(rank);
    const Graph graph(summer.device.stream(), [&] { summer.sum(); });
    rank.meet("captured");
    summer.comm.set_timeout(2);
    for (int replay = 0; replay < (rank.index() == 2 ? 3 : 10); ++replay) graph.launch();
    if (rank.index() != 2) {
      const Error error = error_of([&] { summer.device.finish(); });
      EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT) << error.what();
      EXPECT_EQ(error.culprit(), 2) << error.what();
    }
    rank.meet("failed");
  });
}

// NCCL completes both, since their sizes agree.
TEST_F(OnGpu, TheRankThatLaunchesAnotherGraphOverNcclIsNamed) {
  run_job({.ranks = 4, .algorithm = "nccl", .hosts = {0, 1, 2, 3}}, [](Rank& rank) {
    Summer summer(rank);
    const auto ending_in = [&](weft_op op) {
      return Graph(summer.device.stream(), [&] {
        summer.sum();
        summer.comm.all_reduce(std::span(summer.data.get(), 8), op, summer.device.stream());
      });
    };
    const Graph usual = ending_in(WEFT_MAX);
    const Graph other = ending_in(WEFT_MIN);
    for (const Graph* graph : {&usual, &other, &usual}) graph->launch();
    summer.device.finish();
    rank.meet("agreed");
    (rank.index() == 2 ? other : usual).launch();
    const Error error = error_of([&] {
      for (const Deadline patience(Seconds(10)); !patience.expired(); std::this_thread::sleep_for(10ms))
        summer.device.finish();
    });
    EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH) << error.what();
    EXPECT_EQ(error.culprit(), 2) << error.what();
    rank.meet("failed");
  });
}

TEST_P(CudaDeadlines, AnIdleGraphHasNone) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Summer summer(rank);
    const Graph graph(summer.device.stream(), [&] { summer.sum(); });
    graph.launch();
    summer.device.finish();
    rank.meet("replayed");
    summer.comm.set_timeout(0.5);
    if (rank.index() == 1) ::_exit(::testing::Test::HasFailure());
    std::this_thread::sleep_for(1500ms);
    summer.device.finish();
  });
}

TEST_P(CudaDeadlines, ACallKeepsTheTimeoutThatItWasMadeWith) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Summer summer(rank);
    if (rank.index() == 1) std::this_thread::sleep_for(4500ms);
    delay_stream(summer.device.stream(), 100ms);
    summer.sum();
    if (rank.index() == 0) summer.comm.set_timeout(0.5);
    summer.device.finish();
  });
}

TEST_P(CudaDeadlines, ComputationAheadOfACallDoesNotCount) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Summer summer(rank);
    const Graph graph(summer.device.stream(), [&] {
      summer.sum();
      summer.sum();
      delay_stream(summer.device.stream(), 2500ms);
    });
    rank.meet("captured");
    summer.comm.set_timeout(1);
    for (int replay = 0; replay < 2; ++replay) graph.launch();
    delay_stream(summer.device.stream(), 2500ms);
    summer.sum();
    summer.device.finish();
  });
}

// Rank 0's kernel spins on while its process stands still.
TEST_P(CudaDeadlines, ASuspensionDoesNotCount) {
  Job job(on_path({.ranks = 2}), [](Rank& rank) {
    Summer summer(rank);
    rank.meet("ready");
    summer.comm.set_timeout(2);
    if (rank.index() == 1) rank.await("continued");
    summer.sum();
    if (rank.index() == 0) rank.post("waiting");
    summer.device.finish();
  });
  job.await("waiting");
  std::this_thread::sleep_for(200ms);
  for (const int rank : {0, 1}) job.signal(rank, SIGSTOP);
  std::this_thread::sleep_for(6s);
  for (const int rank : {0, 1}) job.signal(rank, SIGCONT);
  job.post("continued");
}

// NCCL is aborted while rank 0 is inside it: connecting to a peer, or launching into a full queue.
TEST_F(OnGpu, ACallerThatIsStuckInsideNcclGetsTheVerdict) {
  for (const char* setting : {"NCCL_COMM_BLOCKING=1", "NCCL_COMM_BLOCKING=0"}) {
    for (const bool connects : {true, false}) {
      SCOPED_TRACE(fmt::format("{}, connects: {}", setting, connects));
      // Each aborted kernel in the queue takes NCCL a while to leave.
      const std::vector<std::string> environment{setting, "CUDA_SCALE_LAUNCH_QUEUES=0.25x"};
      run_job({.ranks = 2, .algorithm = "nccl", .hosts = {0, 1}, .environment = environment},
              [&](Rank& rank) {
                Summer summer(rank);
                summer.comm.set_timeout(1);
                if (rank.index() == 0) {
                  const Error error = error_of([&] {
                    for (;;)
                      connects ? summer.comm.send(std::span(summer.data.get(), 1), 1, summer.device.stream())
                               : summer.sum();
                  });
                  EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT) << error.what();
                  EXPECT_EQ(error.culprit(), 1);
                  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
                }
                rank.meet("failed");
              });
    }
  }
}

// NCCL's proxy sees the closed connection while the stream is still busy, and then refuses further calls.
TEST_F(OnGpu, ALostPeerIsNamedThoughNcclFailsBeforeTheStreamReachesTheCall) {
  for (const int calls : {1, 20}) {
    SCOPED_TRACE(fmt::format("{} calls", calls));
    run_job({.ranks = 2, .algorithm = "nccl", .agents = false, .hosts = {0, 1}}, [&](Rank& rank) {
      Summer summer(rank);
      summer.sum();
      summer.device.finish();
      rank.meet("summed");
      if (rank.index() == 0) summer.comm.abort();
      std::this_thread::sleep_for(2s);  // NCCL is aborted a second later
      if (rank.index() == 1) {
        delay_stream(summer.device.stream(), 4s);
        const Error error = error_of([&] {
          for (int call = 0; call < calls; ++call, std::this_thread::sleep_for(10ms)) summer.sum();
          summer.device.finish();
        });
        EXPECT_EQ(error.status(), WEFT_ERROR_PEER_LOST) << error.what();
        EXPECT_EQ(error.culprit(), 0) << error.what();
      }
      rank.meet("failed");
    });
  }
}

TEST_F(OnGpu, TheLatePeerOfAnExchangeOverNcclIsNamed) {
  run_job({.ranks = 3, .hosts = {0, 1, 2}, .environment = {"WEFT_NCCL=1"}}, [](Rank& rank) {
    Summer summer(rank);
    int* const data = summer.data.get();
    const auto gather = [&] {
      if (rank.index() > 0) return summer.comm.send(std::span(data, 1), 0, summer.device.stream());
      const std::array<weft_transfer, 2> both{
          {{WEFT_RECV, 1, data, 1, WEFT_INT32}, {WEFT_RECV, 2, data + 1, 1, WEFT_INT32}}};
      check(weft_exchange(summer.comm.get(), both.data(), both.size(), summer.device.stream()));
    };
    gather();
    summer.device.finish();
    summer.comm.set_timeout(rank.index() == 0 ? 2 : 60);
    if (rank.index() < 2) gather();
    if (rank.index() == 0) {
      const Error error = error_of([&] { summer.device.finish(); });
      EXPECT_EQ(error.culprit(), 2);
      EXPECT_THAT(error.what(), HasSubstr("has not entered its side of a CUDA receive"));
    }
    rank.meet("failed");
  });
}

}  // namespace
}  // namespace weft::testing
