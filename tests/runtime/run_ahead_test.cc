// In short rooted calls on host memory, ranks that only send do not wait for the others.
#include <gmock/gmock.h>

#include "collectives/kernel_limits.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Placement {
  const char* name;
  std::vector<int> hosts;
  bool agents;

  // NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's name
  friend void PrintTo(const Placement& bed, std::ostream* out) { *out << bed.name; }
};

class RunAhead : public ::testing::TestWithParam<Placement> {
 protected:
  static void on_three_ranks(const std::function<void(Rank&, Communicator&)>& body) {
    run_job({.ranks = 3, .agents = GetParam().agents, .hosts = GetParam().hosts}, [&](Rank& rank) {
      Communicator comm = rank.connect();
      body(rank, comm);
    });
  }

  static int broadcast(Communicator& comm, int value, int root) {
    check(weft_broadcast(comm.get(), &value, 1, WEFT_INT32, root, WEFT_HOST));
    return value;
  }
};
INSTANTIATE_TEST_SUITE_P(, RunAhead,
                         ::testing::Values(Placement{"host", {}, true}, Placement{"hosts", {0, 1, 2}, true},
                                           Placement{"host_without_agents", {}, false},
                                           Placement{"hosts_without_agents", {0, 1, 2}, false}),
                         [](const auto& test) { return test.param.name; });

// Rank 0 makes no call until the others have made theirs.
TEST_P(RunAhead, SendersFinishBeforeTheRootBegins) {
  on_three_ranks([](Rank& rank, Communicator& comm) {
    if (rank.index() == 0) rank.await("sent");
    for (int step = 0; step < 3; ++step) {
      const int mine = step + rank.index();
      int sum = 0;
      std::array<int, 3> all{};
      check(weft_reduce(comm.get(), &mine, &sum, 1, WEFT_INT32, WEFT_SUM, 0, WEFT_HOST));
      check(weft_gather(comm.get(), &mine, all.data(), 1, WEFT_INT32, 0, WEFT_HOST));
      if (rank.index() != 0) continue;
      EXPECT_EQ(sum, 3 * step + 3);
      EXPECT_THAT(all, ElementsAre(step, step + 1, step + 2));
    }
    if (rank.index() != 0) rank.meet("both", 0);
    if (rank.index() == 1) rank.post("sent");
  });
}

TEST_P(RunAhead, ARootFinishesBeforeTheOthersBegin) {
  on_three_ranks([](Rank& rank, Communicator& comm) {
    if (rank.index() != 1) rank.await("sent");
    for (int step = 0; step < 3; ++step) {
      const std::array parts{step, step + 1, step + 2};
      int mine = -1;
      EXPECT_EQ(broadcast(comm, rank.index() == 1 ? step : -1, 1), step);
      check(weft_scatter(comm.get(), parts.data(), &mine, 1, WEFT_INT32, 1, WEFT_HOST));
      EXPECT_EQ(mine, step + rank.index());
    }
    if (rank.index() == 1) rank.post("sent");
  });
}

TEST_P(RunAhead, IsBoundedAndThenNamesTheRankThatIsBehind) {
  on_three_ranks([](Rank& rank, Communicator& comm) {
    comm.set_timeout(1);
    if (rank.index() != 2) {
      int completed = 0;
      const Error error = error_of([&] {
        for (; completed <= kMostCallsAhead; ++completed) broadcast(comm, 0, 0);
      });
      EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT) << error.what();
      EXPECT_EQ(error.culprit(), 2) << error.what();
      EXPECT_THAT(error.what(), ::testing::ContainsRegex("call 1[, ]"));
    }
    rank.meet("failed");
  });
}

TEST_P(RunAhead, AReceiverUsesNoDataOfAnotherCallAndTheSenderLearnsLater) {
  on_three_ranks([](Rank& rank, Communicator& comm) {
    std::array<int, 2> values{rank.index(), rank.index()};
    if (rank.index() != 0) rank.await("sent");
    const Error error = error_of([&] {
      check(weft_broadcast(comm.get(), values.data(), rank.index() == 0 ? 2 : 1, WEFT_INT32, 0, WEFT_HOST));
      EXPECT_EQ(rank.index(), 0);
      rank.post("sent");
      comm.barrier();
    });
    EXPECT_THAT(values, ElementsAre(rank.index(), rank.index()));
    EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
    EXPECT_EQ(error.culprit(), 0);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("call 1 "), HasSubstr("count=2"), HasSubstr("count=1")));
    rank.meet("failed");
  });
}

// Rank 2 takes itself for the root, so it reads nothing and nobody reads its data.
TEST_P(RunAhead, ADifferenceThatNoReceiverSeesEndsTheNextCallThatJoinsAll) {
  on_three_ranks([](Rank& rank, Communicator& comm) {
    const Error error = error_of([&] {
      broadcast(comm, 0, 0);
      broadcast(comm, 0, rank.index() == 2 ? 2 : 0);
      comm.barrier();
    });
    EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
    EXPECT_EQ(error.culprit(), 2);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("call 2 "), HasSubstr("root=2"), HasSubstr("root=0")));
    rank.meet("failed");
  });
}

TEST(RunAheadOnOneHost, TheWatchdogFindsADifferenceInTheLastCall) {
  run_job({.ranks = 2, .agents = false}, [](Rank& rank) {
    const Communicator comm = rank.connect();
    int value = 0;
    const Error error = error_of([&] {
      check(weft_broadcast(comm.get(), &value, 1, WEFT_INT32, rank.index(), WEFT_HOST));
      for (const Deadline patience(Seconds(30)); !patience.expired(); std::this_thread::yield())
        check(weft_comm_error(comm.get()));
    });
    EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
    rank.meet("failed");
  });
}

TEST_P(RunAhead, DataOutlivesASenderThatHasLeft) {
  run_job({.ranks = 3, .agents = GetParam().agents, .hosts = GetParam().hosts}, [](Rank& rank) {
    std::optional<Communicator> comm = rank.connect();
    if (rank.index() != 0) rank.await("left");
    for (int step = 0; step < 4; ++step) EXPECT_EQ(broadcast(*comm, rank.index() == 0 ? step : -1, 0), step);
    comm.reset();
    if (rank.index() == 0) rank.post("left");
  });
}

// With a progress hook, a short asynchronous call wakes no thread.
TEST(ARestingCall, IsCompletedByAWaitATestTheNextCallOrTheWatchdog) {
  run_job({.ranks = 2}, [](Rank& rank) {
    weft_options options = rank.options();
    options.progress = [](void*) {};
    Communicator comm(options);
    for (const std::string way : {"wait", "test", "next call", "watchdog"}) {
      std::atomic<int> value = 1;
      weft_request* request = nullptr;
      if (rank.index() == 1) rank.await(way);
      check(weft_all_reduce(comm.get(), &value, &value, 1, WEFT_INT32, WEFT_SUM, weft_async(&request)));
      if (rank.index() == 0) rank.post(way);
      if (way == "next call") comm.barrier();
      while ((way == "test" && !weft_test(request)) || (way == "watchdog" && value != 2))
        std::this_thread::yield();
      check(weft_wait(request));
      EXPECT_EQ(value, 2) << way;
    }
  });
}

}  // namespace
}  // namespace weft::testing
