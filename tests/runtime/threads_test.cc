// Threads as ranks share one mapping, so that ThreadSanitizer sees every access.
#include <gmock/gmock.h>

#include "support/units.h"
#include "tests/harness/checked_call.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

TEST(ThreadRanks, RandomCallsMatchTheReference) {
  for (const int ranks : {2, 5}) {
    run_job({.ranks = ranks, .as = RanksAs::threads}, [&](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, WEFT_MEMORY_HOST);
      CallChecker(device, 3 * kMiB).check_random(ranks, 200 / ranks);
    });
  }
}

// Long enough for every ring to wrap around.
TEST(ThreadRanks, LargeCallsReuseTheRings) {
  run_job({.ranks = 3, .as = RanksAs::threads}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_HOST);
    const CallChecker checker(device, 6 * kMiB);
    for (const CollectiveKind kind : kEveryKind) {
      for (const bool shared : {false, true}) {
        checker.check({.count = 500'009, .kind = kind, .type = DataType::float32}, {.shared = shared});
      }
    }
  });
}

// Rank 1 makes no call until rank 0 has made them all, so one that blocked would never return.
TEST(ThreadRanks, AsynchronousCallsRunInOrderWithoutTheirCaller) {
  run_job({.ranks = 2, .as = RanksAs::threads}, [](Rank& rank) {
    Communicator comm = rank.connect();
    std::vector data(300'000, 1);
    std::array<Request, 6> requests;
    if (rank.index() == 1) rank.await("started");
    for (Request& request : requests) comm.all_reduce(data, WEFT_SUM, request.async());
    if (rank.index() == 0) {
      EXPECT_FALSE(requests.front().ready());
      rank.post("started");
      rank.await("finished");
    }
    comm.all_reduce(std::span(data).first(1), WEFT_SUM, requests.front().async());
    requests.back().wait();
    if (rank.index() == 1) rank.post("finished");
    comm.barrier();
    EXPECT_TRUE(requests.front().ready());
    EXPECT_EQ(data.front(), 128);
    EXPECT_EQ(data.back(), 64);
  });
}

TEST(ThreadRanks, TransfersProgressBesideCollectivesAndOnOtherThreads) {
  run_job({.ranks = 3, .as = RanksAs::threads}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const int previous = (rank.index() + 2) % 3;
    const std::vector out(500'000, rank.index());
    std::array<std::vector<int>, 2> in{out, out};
    Request first;
    comm.recv(in[0], previous, first.async());
    std::jthread other([&] { comm.recv(in[1], previous); });
    for (int round = 0; round < 2; ++round) {
      comm.barrier();
      comm.send(out, (rank.index() + 1) % 3);
    }
    other.join();
    first.wait();
    EXPECT_TRUE(in[0] == std::vector(out.size(), previous) && in[1] == in[0]);
  });
}

TEST(ThreadRanks, ARequestEndsAtAnAbortAndOutlivesItsCommunicator) {
  run_job({.ranks = 2, .as = RanksAs::threads}, [](Rank& rank) {
    std::array<int, 1> never{};
    Request request;
    {
      Communicator comm = rank.connect();
      comm.recv(never, 1 - rank.index(), request.async());
      comm.abort();
    }
    EXPECT_EQ(error_of([&] { request.wait(); }).status(), WEFT_ERROR_ABORTED);
  });
}

TEST(ThreadRanks, AbortRacesWithCalls) {
  run_job({.ranks = 3, .as = RanksAs::threads}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const std::jthread other([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (rank.index() == 1) comm.abort();
    });
    std::vector<int> data(50'000);
    const Error error = error_of([&] {
      for (;;) comm.all_reduce(data);
    });
    EXPECT_EQ(error.status(), rank.index() == 1 ? WEFT_ERROR_ABORTED : WEFT_ERROR_PEER_LOST);
    EXPECT_EQ(error.culprit(), 1);
  });
}

TEST(ThreadRanks, AWaitCallsTheProgressHook) {
  run_job({.ranks = 2, .as = RanksAs::threads}, [](Rank& rank) {
    std::function<void()> on_progress = [] {};
    weft_options options = rank.options();
    options.progress = [](void* hook) { (*static_cast<std::function<void()>*>(hook))(); };
    options.progress_context = &on_progress;
    Communicator comm(options);
    int calls = 0;
    on_progress = [&] {
      if (++calls == 3) rank.post("progressed");
    };
    if (rank.index() == 1) rank.await("progressed");
    comm.barrier();
    EXPECT_TRUE(rank.index() == 1 || calls >= 3);
  });
}

}  // namespace
}  // namespace weft::testing
