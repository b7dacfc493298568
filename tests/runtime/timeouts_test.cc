// When a deadline runs, and when it does not.
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <deque>

#include "tests/harness/job.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

// Ranks start with a long timeout, so that a busy machine cannot fail their start-up.
constexpr double kShort = 0.5;
constexpr Seconds kBeyondShort{2};  // also beyond what a verdict at second hand takes

void pause_for(Seconds time) { std::this_thread::sleep_for(time); }

Communicator impatient(Rank& rank) {
  Communicator comm = rank.connect();
  rank.meet("connected");
  comm.set_timeout(kShort);
  return comm;
}

struct Layout {
  const char* name;
  std::vector<int> hosts;

  friend void PrintTo(const Layout& layout, std::ostream* out) {  // NOLINT: GoogleTest's name
    *out << layout.name;
  }  // NOLINT: GoogleTest's name
};

class Timeouts : public ::testing::TestWithParam<Layout> {
 protected:
  static JobShape of(int ranks) { return {.ranks = ranks, .hosts = GetParam().hosts}; }
  static JobShape with_agents(int ranks) {
    JobShape shape = of(ranks);
    shape.environment = {std::string("WEFT_AGENT=") + kWeft};
    return shape;
  }
};
INSTANTIATE_TEST_SUITE_P(, Timeouts, ::testing::Values(Layout{"host"}, Layout{"hosts", {0, 1, 0}}),
                         [](const auto& test) { return test.param.name; });

// Stops both ranks for longer than their timeout, and lets rank 1 come only after that.
void suspend_while_rank_0_waits(Job& job, Seconds timeout) {
  job.await("waiting");
  pause_for(Seconds(0.2));
  for (const int rank : {0, 1}) job.signal(rank, SIGSTOP);
  pause_for(timeout + Seconds(1.5));
  for (const int rank : {0, 1}) job.signal(rank, SIGCONT);
  pause_for(Seconds(0.2));
  job.post("continued");
}

TEST_P(Timeouts, ASuspensionDoesNotCountInACall) {
  Job job(of(2), [](Rank& rank) {
    Communicator comm = impatient(rank);
    comm.set_timeout(3);
    rank.index() == 0 ? rank.post("waiting") : rank.await("continued");
    comm.barrier();
  });
  suspend_while_rank_0_waits(job, Seconds(3));
}

TEST(StartUpTimeout, ASuspensionDoesNotCount) {
  Job job({.ranks = 2, .timeout_seconds = 3}, [](Rank& rank) {
    rank.index() == 0 ? rank.post("waiting") : rank.await("continued");
    rank.connect().barrier();
  });
  suspend_while_rank_0_waits(job, Seconds(3));
}

TEST_P(Timeouts, ACallKeepsTheOneThatItWasMadeWith) {
  run_job(of(2), [](Rank& rank) {
    Communicator comm = impatient(rank);
    if (rank.index() == 1) pause_for(kBeyondShort);
    Request patient;
    comm.set_timeout(0);
    comm.barrier(patient.async());
    comm.set_timeout(kShort);
    patient.wait();

    if (rank.index() == 0) {
      Request hasty;
      comm.barrier(hasty.async());
      comm.set_timeout(HUGE_VAL);
      EXPECT_EQ(error_of([&] { hasty.wait(); }).status(), WEFT_ERROR_TIMEOUT);
    }
    rank.meet("failed");
  });
}

TEST(SetTimeout, IsInheritedByASplitAndRefusesNonsense) {
  run_job({.ranks = 2, .timeout_seconds = 1000}, [](Rank& rank) {
    Communicator comm = rank.connect();
    for (const double seconds : {-1.0, std::nan("")})
      EXPECT_EQ(weft_set_timeout(comm.get(), seconds), WEFT_ERROR_INVALID_ARGUMENT);
    rank.meet("connected");
    comm.set_timeout(2);
    Communicator part = comm.split(0);
    if (rank.index() == 0) {
      EXPECT_EQ(error_of([&] { part.barrier(); }).status(), WEFT_ERROR_TIMEOUT);
    }
    rank.meet("failed");
  });
}

TEST_P(Timeouts, TransfersThatNobodyWaitsForHaveNone) {
  run_job(of(2), [](Rank& rank) {
    Communicator comm = impatient(rank);
    std::vector<int> word{rank.index()};
    std::vector<int> bulk(4'000'000, rank.index());  // more than a link holds
    Request receive;
    Request send;
    if (rank.index() == 0) {
      comm.recv(word, 1, receive.async());
      comm.send(bulk, 1, send.async());
      EXPECT_FALSE(receive.ready_within(0.01));  // a wait that was given up
      pause_for(kBeyondShort);
    }
    rank.meet("paused");
    if (rank.index() == 1) {
      comm.set_timeout(0);
      comm.recv(bulk, 0);
      comm.send(word, 0);
    }
    rank.meet("answered");
    receive.wait();
    send.wait();
    EXPECT_EQ(word[0], 1);
    EXPECT_EQ(std::ranges::count(bulk, 0), bulk.size());
  });
}

TEST_P(Timeouts, ALookBetweenOtherCallsIsNoWait) {
  run_job(of(3), [](Rank& rank) {
    Communicator comm = impatient(rank);
    if (rank.index() == 2) return;  // it simply finishes
    std::array<int, 1> stop{};
    std::array<int, 1> step{};
    Request posted;
    if (rank.index() == 0) comm.recv(stop, 2, posted.async());
    comm.set_timeout(0);
    for (int round = 0; round < 20; ++round) {
      // From another thread, as DDP's calls are.
      std::jthread([&] { rank.index() == 0 ? comm.send(step, 1) : comm.recv(step, 0); }).join();
      EXPECT_EQ(posted.ready(), rank.index() != 0);
      pause_for(kBeyondShort / 20);
    }
    EXPECT_EQ(weft_comm_error(comm.get()), WEFT_OK);
    if (rank.index() == 1) return;
    const Error error = error_of([&] { posted.wait(); });
    EXPECT_EQ(error.status(), WEFT_ERROR_PEER_LOST);
    EXPECT_EQ(error.culprit(), 2);
  });
}

TEST_P(Timeouts, AWaitStartsTheDeadlineHoweverItIsDone) {
  const std::function<void(Request&)> ways[] = {[](Request&) {},
                                                [](Request& request) {
                                                  while (!request.ready()) pause_for(Seconds(0.01));
                                                },
                                                [](Request& request) {
                                                  while (!request.ready_within(0.05)) {
                                                  }
                                                }};
  for (const auto& wait : ways) {
    run_job(of(2), [&](Rank& rank) {
      Communicator comm = impatient(rank);
      if (rank.index() == 0) {
        std::array<std::array<int, 1>, 2> words{};
        std::array<Request, 2> requests;
        for (const int index : {0, 1}) comm.recv(words[index], 1, requests[index].async());
        wait(requests[1]);  // which stands behind the other
        const Error error = error_of([&] { requests[1].wait(); });
        EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT);
        EXPECT_EQ(error.culprit(), 1);
      }
      rank.meet("failed");
    });
  }
}

TEST_P(Timeouts, AWaitWithALimitOfItsOwnMayBeLonger) {
  run_job(of(2), [](Rank& rank) {
    Communicator comm = impatient(rank);
    std::array<int, 1> word{rank.index()};
    Request request;
    if (rank.index() == 1) pause_for(kBeyondShort);
    rank.index() == 0 ? comm.recv(word, 1, request.async()) : comm.send(word, 0, request.async());
    EXPECT_TRUE(request.ready_within(60));
    request.wait();
    EXPECT_EQ(word[0], 1);
  });
}

TEST_P(Timeouts, APeerThatKeepsSendingRenewsThem) {
  run_job(of(2), [](Rank& rank) {
    Communicator comm = impatient(rank);
    comm.set_timeout(2);
    std::vector<int> words(40, rank.index());
    std::deque<Request> requests;
    for (int& word : words) {
      if (rank.index() == 1) pause_for(Seconds(0.1));
      rank.index() == 0 ? comm.recv(std::span(&word, 1), 1, requests.emplace_back().async())
                        : comm.send(std::span(&word, 1), 0);
    }
    if (rank.index() == 0) requests.back().wait();
    EXPECT_THAT(words, Each(1));
  });
}

TEST_P(Timeouts, DestroyCancelsAnIdleReceiveButCompletesASend) {
  JobShape shape = of(2);
  shape.timeout_seconds = 1000;
  run_job(shape, [](Rank& rank) {
    std::vector<int> bulk(4'000'000, rank.index());
    std::array<int, 1> word{rank.index()};
    std::optional<Communicator> comm = rank.connect();
    if (rank.index() == 1) {
      rank.await("destroying");
      pause_for(Seconds(0.1));
      comm->recv(bulk, 0);
      EXPECT_EQ(std::ranges::count(bulk, 0), bulk.size());
      rank.await("destroyed");
      weft_send(comm->get(), word.data(), 1, WEFT_INT32, 0, WEFT_HOST);
      return rank.post("sent");
    }
    Request receive;
    Request send;
    comm->recv(word, 1, receive.async());
    comm->send(bulk, 1, send.async());
    rank.post("destroying");
    comm.reset();
    rank.post("destroyed");
    send.wait();
    const Error error = error_of([&] { receive.wait(); });
    EXPECT_EQ(error.status(), WEFT_ERROR_ABORTED);
    EXPECT_THAT(error.what(), HasSubstr("cancelled"));
    rank.await("sent");
    EXPECT_EQ(word[0], 0);
  });
}

TEST_P(Timeouts, ARankWithAReceivePostedIsNotWaiting) {
  run_job(with_agents(3), [](Rank& rank) {
    std::array<int, 1> word{};
    Request posted;
    Communicator comm = impatient(rank);
    if (rank.index() == 1) comm.recv(word, 0, posted.async());
    rank.meet("posted");
    if (rank.index() != 1) {
      comm.set_timeout(2);
      const Error error = error_of([&] { comm.barrier(); });
      EXPECT_EQ(error.culprit(), 1) << error.what();
      EXPECT_THAT(error.what(), HasSubstr("is alive but has not entered"));
    }
    rank.meet("failed");
  });
}

TEST_P(Timeouts, AbortEndsAShrinkAndIsALossToThePeers) {
  JobShape shape = with_agents(3);
  shape.timeout_seconds = 1000;
  run_job(shape, [](Rank& rank) {
    Communicator comm = rank.connect();
    rank.meet("connected");
    if (rank.index() == 0) {
      std::atomic<bool> has_ended = false;
      const std::jthread other([&] {
        for (rank.await("failed"); !has_ended; pause_for(Seconds(0.05))) comm.abort();
      });
      EXPECT_EQ(error_of([&] { comm.shrink(); }).status(), WEFT_ERROR_ABORTED);
      has_ended = true;
    } else {
      const Error error = error_of([&] { comm.barrier(); });
      EXPECT_EQ(error.status(), WEFT_ERROR_PEER_LOST) << error.what();
      EXPECT_EQ(error.culprit(), 0);
      rank.post("failed");
    }
    rank.meet("ended");
  });
}

}  // namespace
}  // namespace weft::testing
