#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>

#include "collectives/collective.h"
#include "tests/harness/device.h"
#include "tests/harness/job.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::Not;

constexpr size_t kRoom = 1 << 21;

Collective sum_of(size_t count, DataType type = DataType::float32) {
  return {.count = count, .kind = CollectiveKind::all_reduce, .type = type};
}

// A rank with a communicator and a buffer.
struct Caller {
  Caller(Rank& rank, weft_memory memory)
      : comm(rank.connect()), device(comm, memory), data(device.upload(std::vector(kRoom, 1.0F))) {}

  void call(const Collective& collective) const {
    auto* const buffer = reinterpret_cast<std::byte*>(data.get());
    bench::call_weft(comm.get(), collective, WEFT_SUM, buffer, buffer, device.stream());
    device.finish();
  }
  Error failure_of(const Collective& collective, bool may_be_late = false) const {
    return error_of([&] {
      call(collective);
      // NCCL may complete a mismatched call before the signature check has seen it.
      for (const Deadline patience(Seconds(2)); may_be_late && !patience.expired();)
        check(weft_comm_error(comm.get()));
    });
  }

  Communicator comm;
  Device device;
  std::shared_ptr<float> data;
};

void expect_verdict(const Error& error, weft_status status, int culprit,
                    const ::testing::Matcher<std::string>& text) {
  EXPECT_EQ(error.status(), status) << error.what();
  EXPECT_EQ(error.culprit(), culprit) << error.what();
  EXPECT_THAT(error.what(), AllOf(HasSubstr("rank " + std::to_string(culprit) + " "), text));
}

struct Bed {
  const char* name;
  weft_memory memory;
  bool spans_hosts = false;
  const char* algorithm = "";
  bool agents = true;

  friend void PrintTo(const Bed& bed, std::ostream* out) { *out << bed.name; }  // NOLINT: GoogleTest's name
};

class Failures : public ::testing::TestWithParam<Bed> {
 protected:
  void SetUp() override {
    if (memory() == WEFT_MEMORY_CUDA && !has_gpu()) GTEST_SKIP() << "this needs a GPU, and a build with CUDA";
    if (std::string_view(GetParam().algorithm) == "rail-ucx" && !ucx_has_cuda()) GTEST_SKIP() << kNoCudaInUcx;
  }

  static weft_memory memory() { return GetParam().memory; }

  static bool uses_nccl() { return std::string_view(GetParam().algorithm).ends_with("nccl"); }

  static JobShape on_bed(JobShape shape) {
    const bool is_ucx = std::string_view(GetParam().algorithm) == "rail-ucx";
    for (int rank = 0; GetParam().spans_hosts && rank < shape.ranks; ++rank)
      shape.hosts.push_back(shape.ranks == 2 || (shape.ranks == 3 && is_ucx) ? rank : rank / 2);
    shape.algorithm = GetParam().algorithm;
    if (shape.algorithm.starts_with("rail-") && shape.ranks < 4 && !is_ucx)
      shape.algorithm.erase(0, 5);  // it has no rails
    shape.agents = GetParam().agents;
    if (!shape.algorithm.empty() && !uses_nccl()) shape.environment = {"WEFT_NCCL=0"};
    return shape;
  }

  static void expect_mismatch(int odd_rank, const Collective& odd, const Collective& usual) {
    run_job(on_bed({.ranks = 4}), [&](Rank& rank) {
      const Caller caller(rank, memory());
      const auto both_calls = AllOf(HasSubstr(describe(odd)), HasSubstr(describe(usual)));
      expect_verdict(caller.failure_of(rank.index() == odd_rank ? odd : usual, uses_nccl()),
                     WEFT_ERROR_MISMATCH, odd_rank, both_calls);
      expect_verdict(caller.failure_of(usual), WEFT_ERROR_MISMATCH, odd_rank, both_calls);  // it sticks
      EXPECT_EQ(weft_comm_error(caller.comm.get()), WEFT_ERROR_MISMATCH);
    });
  }
};
INSTANTIATE_TEST_SUITE_P(
    , Failures,
    ::testing::Values(Bed{"host", WEFT_MEMORY_HOST}, Bed{"hosts", WEFT_MEMORY_HOST, true},
                      Bed{"cuda", WEFT_MEMORY_CUDA}, Bed{"nccl", WEFT_MEMORY_CUDA, true, "rail-nccl"},
                      Bed{"staged", WEFT_MEMORY_CUDA, true, "rail-staged"},
                      Bed{"ucx", WEFT_MEMORY_CUDA, true, "rail-ucx"},
                      Bed{"host_without_agents", WEFT_MEMORY_HOST, false, "", false},
                      Bed{"hosts_without_agents", WEFT_MEMORY_HOST, true, "", false},
                      Bed{"cuda_without_agents", WEFT_MEMORY_CUDA, false, "", false},
                      Bed{"nccl_without_agents", WEFT_MEMORY_CUDA, true, "rail-nccl", false}),
    [](const auto& test) { return test.param.name; });

// As when the last batch is shorter on one rank, or only one rank casts its gradients.
TEST_P(Failures, DifferentCounts) { expect_mismatch(0, sum_of(409'600), sum_of(409'598)); }
TEST_P(Failures, DifferentTypes) { expect_mismatch(2, sum_of(64), sum_of(64, DataType::bfloat16)); }

TEST_P(Failures, CountsThatPickDifferentKernels) {
  expect_mismatch(3, sum_of(1), sum_of(kRoom));
  expect_mismatch(1, sum_of(kRoom), sum_of(0));
}

TEST_P(Failures, DifferentOperators) {
  Collective maximum = sum_of(8);
  maximum.op = ReduceOp::max;
  expect_mismatch(1, maximum, sum_of(8));
}

// A program passes each rank's own number as the root.
TEST_P(Failures, EachNamesItselfRoot) {
  JobShape shape = on_bed({.ranks = 2});
  if (shape.algorithm == "rail-ucx") shape.algorithm.clear();  // it has no broadcast
  run_job(shape, [](Rank& rank) {
    Caller caller(rank, memory());
    const Collective broadcast{.count = 4, .root = rank.index(), .kind = CollectiveKind::broadcast};
    const auto then_a_barrier = [&] {
      caller.call(broadcast);  // on the host a root runs ahead
      caller.comm.barrier();
    };
    const Error error =
        memory() == WEFT_MEMORY_HOST ? error_of(then_a_barrier) : caller.failure_of(broadcast, uses_nccl());
    EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
    EXPECT_EQ(error.culprit(), -1) << "either may be the wrong one";
    EXPECT_THAT(error.what(),
                AllOf(HasSubstr("rank 0 "), HasSubstr("root=0"), HasSubstr("rank 1 "), HasSubstr("root=1")));
  });
}

// As when only the rank that writes a checkpoint calls a barrier.
TEST_P(Failures, AnExtraCallIsReportedWhereItDiverges) {
  run_job(on_bed({.ranks = 3}), [](Rank& rank) {
    Caller caller(rank, memory());
    const Error error = error_of([&] {
      for (int step = 1; step < 50; ++step) {
        if (step == 39 && rank.index() == 1) caller.call({});
        caller.call(sum_of(10));
      }
      caller.comm.barrier();
    });
    expect_verdict(error, WEFT_ERROR_MISMATCH, 1,
                   AllOf(HasSubstr("call 39 of"), HasSubstr("barrier"), HasSubstr("all_reduce")));
  });
}

// As when one rank's data loader is stuck.
TEST_P(Failures, ASleeperIsNamedAtTheDeadline) {
  run_job(on_bed({.ranks = 6}), [](Rank& rank) {
    Caller caller(rank, memory());
    caller.call(sum_of(8));
    caller.comm.set_timeout(2);  // NCCL's start may take longer
    rank.meet("ready");
    if (rank.index() != 5) {
      expect_verdict(
          caller.failure_of(sum_of(8)), WEFT_ERROR_TIMEOUT, 5,
          AllOf(HasSubstr("is alive but has not entered"), HasSubstr("call 2,"), Not(HasSubstr("rank 0"))));
    }
    rank.meet("failed");
  });
}

TEST_P(Failures, AStoppedRankIsToldFromASleeper) {
  Job job(on_bed({.ranks = 3}), [](Rank& rank) {
    Caller caller(rank, memory());
    caller.comm.set_timeout(3);
    rank.meet("ready");
    if (rank.index() == 0) rank.post("stop it");
    rank.await(rank.index() == 1 ? "never" : "stopped");
    expect_verdict(caller.failure_of(sum_of(8)), WEFT_ERROR_TIMEOUT, 1, HasSubstr("is stopped"));
    rank.meet("failed", 1);
    rank.post("done");
  });
  job.await("stop it");
  job.signal(1, SIGSTOP);
  job.post("stopped");
  job.await("done");
  job.signal(1, SIGKILL);
}

// The timeout is far away, so only the death can end the call.
TEST_P(Failures, AKillInMidCallIsNamed) {
  if (std::getenv("CUDA_MPS_PIPE_DIRECTORY") != nullptr && memory() == WEFT_MEMORY_CUDA) {
    GTEST_SKIP() << "under MPS, a kill disturbs the other clients";
  }
  for (const size_t count : {size_t{8}, kRoom}) {
    Job job(on_bed({.ranks = 4, .timeout_seconds = 1000}), [&](Rank& rank) {
      const Caller caller(rank, memory());
      const Error error = error_of([&] {
        for (int step = 0;; ++step) {
          caller.call(sum_of(count));
          if (step == 3 && rank.index() == 2) rank.post("busy");
        }
      });
      expect_verdict(error, WEFT_ERROR_PEER_LOST, 2, HasSubstr("died"));
      const std::vector<int> values{1, 2, 3};
      EXPECT_EQ(caller.device.download(caller.device.upload(values).get(), 3),
                values);  // the device still works
    });
    job.await("busy");
    job.signal(2, SIGKILL);
  }
}

TEST_P(Failures, ARankThatLeavesEarlyIsNamed) {
  run_job(on_bed({.ranks = 3}), [](Rank& rank) {
    auto caller = std::make_unique<Caller>(rank, memory());
    caller->call(sum_of(8));
    if (rank.index() == 1) caller.reset();
    // Or a quick rank's verdict could reach another before that has checked its first call.
    rank.meet("left");
    if (rank.index() == 1) return;
    expect_verdict(caller->failure_of(sum_of(8)), WEFT_ERROR_PEER_LOST, 1,
                   HasSubstr("destroyed the communicator"));
  });
}

TEST_P(Failures, AbortEndsAWaitFromAnotherThread) {
  run_job(on_bed({.ranks = 2, .timeout_seconds = 1000}), [](Rank& rank) {
    Caller caller(rank, memory());
    if (rank.index() == 0) {
      const std::jthread other([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        caller.comm.abort();
      });
      EXPECT_EQ(caller.failure_of(sum_of(kRoom)).status(), WEFT_ERROR_ABORTED);
    }
    rank.meet("aborted");
    expect_verdict(caller.failure_of(sum_of(kRoom)),
                   rank.index() == 0 ? WEFT_ERROR_ABORTED : WEFT_ERROR_PEER_LOST, 0, HasSubstr("weft_abort"));
  });
}

TEST_F(OnGpu, AFailedKernelAndThoseBehindItGiveNans) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Caller caller(rank, WEFT_MEMORY_CUDA);
    const std::span first(caller.data.get(), kRoom / 2 - rank.index());
    const std::span second(caller.data.get() + kRoom / 2, 100);
    if (rank.index() == 1) rank.await("enqueued");
    caller.comm.all_reduce(first, WEFT_SUM, caller.device.stream());
    if (rank.index() == 0) {
      caller.comm.all_reduce(second, WEFT_SUM, caller.device.stream());
      rank.post("enqueued");
      EXPECT_THAT(caller.device.download(second.data(), second.size()), Each(IsNan()));
    }
    EXPECT_THAT(caller.device.download(first.data(), first.size()), Each(IsNan()));
    EXPECT_EQ(weft_comm_error(caller.comm.get()), WEFT_ERROR_MISMATCH);
  });
}

// Rank 1 stops itself when it first writes to rank 0's output, which lies just before its own.
TEST(AStoppedRank, CannotWriteToTheOutputOfACallThatHasFailed) {
  static std::span<std::byte> peers_part;
  Job job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    Buffer<int> data = comm.allocate<int>(kRoom);
    std::ranges::fill(data, 1);
    if (rank.index() == 1) {
      peers_part = std::as_writable_bytes(std::span(data.data() - kRoom, kRoom));
      std::signal(SIGSEGV, [](int) {
        ::mprotect(peers_part.data(), peers_part.size(), PROT_READ | PROT_WRITE);
        std::raise(SIGSTOP);
      });
      ::mprotect(peers_part.data(), peers_part.size(), PROT_READ);
    }
    rank.meet("ready");
    if (rank.index() == 0) comm.set_timeout(2);
    EXPECT_EQ(error_of([&] { comm.all_reduce(data); }).culprit(), 1);
    if (rank.index() == 1) return rank.post("finished");
    std::ranges::fill(data, 7);
    rank.post("reused");
    rank.await("finished");
    EXPECT_EQ(std::ranges::count(data, 7), kRoom);
  });
  job.await("reused");
  job.signal(1, SIGCONT);
}

TEST(Settings, TheRankThatDiffersIsNamedEvenIfItIsTheFirst) {
  run_job({.ranks = 3}, [](Rank& rank) {
    weft_options options = rank.options();
    options.reproducible = rank.index() == 0 ? 1 : -1;
    expect_verdict(error_of([&] { const Communicator comm(options); }), WEFT_ERROR_MISMATCH, 0,
                   HasSubstr("WEFT_REPRODUCIBLE"));
  });
}

TEST(SetUpCalls, MustMatchToo) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Error error = error_of([&] { rank.index() == 2 ? (void)comm.allocate<float>(8) : comm.barrier(); });
    expect_verdict(error, WEFT_ERROR_MISMATCH, 2, HasSubstr("alloc"));
  });
}

}  // namespace
}  // namespace weft::testing
