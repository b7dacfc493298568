// Jobs on pretend hosts that talk over the loopback device, and on some in network namespaces.
#include <gmock/gmock.h>

#include <fstream>

#include "support/units.h"
#include "tests/harness/checked_call.h"
#include "tests/harness/cluster.h"
#include "tests/harness/job.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

const std::vector<int> kTwoByTwo{0, 0, 1, 1};

void check_random_calls(const JobShape& shape, weft_memory memory, int calls, size_t most_bytes = 2 * kMiB) {
  SCOPED_TRACE(::testing::PrintToString(shape.hosts) + " " + shape.algorithm);
  run_job(shape, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, memory);
    CallChecker(device, most_bytes, shape.reproducible ? bench::Floats::cancelling : bench::Floats::whole)
        .check_random(shape.ranks + calls, calls);
  });
}

TEST(AcrossHosts, RandomCallsMatchTheReference) {
  for (const std::vector<int>& hosts : {std::vector{0, 1}, kTwoByTwo, {0, 1, 2, 0, 1, 0, 0}})
    check_random_calls({.ranks = static_cast<int>(hosts.size()), .hosts = hosts}, WEFT_MEMORY_HOST, 60);
}

// The reference knows nothing of placement, so matching it means the same bits everywhere.
TEST(AcrossHosts, ReproducibleModeGivesTheTreesBitsOnEveryPlacement) {
  for (const std::vector<int>& hosts :
       {std::vector{0, 0, 1, 1, 2, 2}, {0, 0, 0, 0, 0, 1}, {0, 1, 0, 1, 0, 1}})
    check_random_calls({.ranks = 6, .reproducible = true, .hosts = hosts}, WEFT_MEMORY_HOST, 50, kMiB);
}

TEST(AcrossHosts, EachAlgorithmMatchesTheReference) {
  run_job({.ranks = 6, .hosts = {0, 0, 1, 1, 2, 2}}, [](Rank& rank) {
    Communicator world = rank.connect();
    for (const bool reproducible : {false, true}) {
      weft_options options{.reproducible = reproducible};
      Communicator comm = world.split(0, 0, options);
      const Device device(comm, WEFT_MEMORY_HOST);
      const CallChecker checker(device, kMiB,
                                reproducible ? bench::Floats::cancelling : bench::Floats::whole);
      for (const CollectiveKind kind : kEveryKind) {
        const Collective call{
            .count = 20'011, .root = has_root(kind) * 3, .kind = kind, .type = DataType::bfloat16};
        EXPECT_GT(checker.check_every_candidate(call), 0) << describe(call);
      }
    }
  });
}

size_t soft_roce_packets() {
  size_t packets = 0;
  std::ifstream("/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts") >> packets;
  return packets;
}

TEST(AcrossHosts, AllReduceOverRdmaAlone) {
  if (std::getenv("SOFT_ROCE_MACHINE") == nullptr)
    GTEST_SKIP() << "it needs a verbs device: run ./dev test roce";
  constexpr size_t kLargestPacket = 4096;
  const size_t before = soft_roce_packets();
  run_job({.ranks = 4, .hosts = kTwoByTwo, .environment = {"UCX_TLS=rc"}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_HOST);
    const CallChecker checker(device, kMiB, bench::Floats::whole);
    for (const size_t count : {size_t{1}, size_t{1009}, kMiB / sizeof(float)})
      checker.check({.count = count, .kind = CollectiveKind::all_reduce, .type = DataType::float32}, {});
  });
  EXPECT_GT(soft_roce_packets() - before, 2 * kMiB / kLargestPacket);
}

TEST_F(OnGpu, KernelsInsideHostsAndNcclBetween) {
  for (const std::string algorithm : {"nccl", "rail-nccl"}) {
    run_job({.ranks = 4, .algorithm = algorithm, .hosts = kTwoByTwo}, [&](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, WEFT_MEMORY_CUDA);
      const CallChecker checker(device, 40 * kMiB, bench::Floats::whole);
      const Collective in_slices{
          .count = 10'000'003, .kind = CollectiveKind::all_reduce, .type = DataType::float32};
      ASSERT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, in_slices), algorithm);
      checker.check(in_slices, {});
      CallChecker(device, 2 * kMiB, bench::Floats::whole).check_random(1, 80);
    });
  }
}

TEST_F(OnGpu, KernelsInsideHostsAndUcxBetween) {
  for (const std::string algorithm : {"staged", "rail-staged"}) {
    run_job({.ranks = 4, .algorithm = algorithm, .hosts = kTwoByTwo, .environment = {"WEFT_NCCL=0"}},
            [&](Rank& rank) {
              Communicator comm = rank.connect();
              const Device device(comm, WEFT_MEMORY_CUDA);
              const Collective in_slices{
                  .count = 10'000'003, .kind = CollectiveKind::all_reduce, .type = DataType::float32};
              ASSERT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, in_slices), algorithm);
              CallChecker(device, 40 * kMiB, bench::Floats::whole).check(in_slices, {.in_place = true});
              CallChecker(device, 5 * kMiB, bench::Floats::whole).check_random(2, 80);
            });
  }
}

TEST_F(OnGpu, UcxMovesGpuMemoryItself) {
  if (!ucx_has_cuda()) GTEST_SKIP() << kNoCudaInUcx;
  if (std::getenv("CUDA_MPS_PIPE_DIRECTORY") != nullptr) GTEST_SKIP() << "under MPS, UCX's CUDA copies stall";
  for (const std::vector<int>& hosts : {kTwoByTwo, {0, 1, 2}}) {
    run_job({.ranks = static_cast<int>(hosts.size()),
             .algorithm = "rail-ucx",
             .reproducible = true,
             .hosts = hosts,
             .environment = {"WEFT_NCCL=0"}},
            [](Rank& rank) {
              Communicator comm = rank.connect();
              const Device device(comm, WEFT_MEMORY_CUDA);
              const Collective in_slices{
                  .count = 10'000'003, .kind = CollectiveKind::all_reduce, .type = DataType::float32};
              ASSERT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, in_slices), "rail-ucx");
              CallChecker(device, 40 * kMiB).check(in_slices, {.in_place = true});
              CallChecker(device, 2 * kMiB).check_random(3, 80);
            });
  }
}

TEST_F(OnGpu, ReproducibleModeGivesTheTreesBitsAcrossHosts) {
  check_random_calls({.ranks = 4, .algorithm = "nccl-fold", .reproducible = true, .hosts = kTwoByTwo},
                     WEFT_MEMORY_CUDA, 120, 24 * kMiB);
  check_random_calls({.ranks = 5, .reproducible = true, .hosts = {0, 0, 0, 1, 1}}, WEFT_MEMORY_CUDA, 60);
  check_random_calls({.ranks = 4, .reproducible = true, .hosts = kTwoByTwo, .environment = {"WEFT_NCCL=0"}},
                     WEFT_MEMORY_CUDA, 60);
}

TEST(Split, OrdersByKeyAndSpansHostsWhereItMust) {
  run_job({.ranks = 6, .hosts = {0, 0, 0, 1, 1, 1}}, [](Rank& rank) {
    Communicator world = rank.connect();
    // One colour on one host, one on both, and a rank with none.
    const std::array colors{7, 7, 2, 2, WEFT_NO_COLOR, 2};
    Communicator part = world.split(colors[rank.index()], -rank.index());
    world.barrier();
    ASSERT_EQ(part.get() == nullptr, rank.index() == 4);
    if (part.get() == nullptr) return;
    world = Communicator(static_cast<weft_comm*>(nullptr));  // a part outlives its parent
    std::vector<int> members(part.size());
    part.all_gather(std::array{rank.index()}, members);
    EXPECT_EQ(members, rank.index() < 2 ? std::vector({1, 0}) : std::vector({5, 3, 2}));
  });
}

TEST(Split, ThatFailsLeavesTheParentUsable) {
  run_job({.ranks = 4}, [](Rank& rank) {
    Communicator world = rank.connect();
    const auto split = [&] {
      world.split(rank.index() / 2, 0, {.reproducible = rank.index() == 3}).barrier();
    };
    if (rank.index() < 2) split();
    if (rank.index() >= 2) {
      EXPECT_THAT(error_of(split).what(), HasSubstr("WEFT_REPRODUCIBLE"));
    }
    world.barrier();
  });
}

TEST(AcrossHosts, AnAllocationThatOneHostCannotMakeFailsOnAll) {
  run_job({.ranks = 3, .hosts = {0, 0, 1}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Error error = error_of([&] { comm.allocate<char>(rank.index() == 2 ? SIZE_MAX - 7 : 8); });
    EXPECT_EQ(error.status(), WEFT_ERROR_OUT_OF_MEMORY) << error.what();
    EXPECT_EQ(error.culprit(), 2);
    comm.barrier();
  });
}

TEST(AcrossHosts, ARankMayExitWithoutDestroying) {
  run_job({.ranks = 2, .hosts = {0, 1}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    std::vector data(200'000, rank.index());
    if (rank.index() == 1) {
      comm.send(data, 0);
      std::exit(0);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    comm.recv(data, 1);
    EXPECT_THAT(data, Each(1));
  });
}

void check_every_collective() {
  Communicator comm;
  const Device device(comm, WEFT_MEMORY_HOST);
  const CallChecker checker(device, kMiB);
  for (const CollectiveKind kind : kEveryKind) {
    const Collective call{
        .root = has_root(kind) * (comm.size() - 1), .kind = kind, .type = DataType::float32};
    for (const size_t bytes : {size_t{64}, kMiB}) checker.check(bench::sized(call, bytes, comm.size()), {});
  }
}

// The tests below start this one as their ranks.
TEST(AsARank, EveryCollectiveMatchesTheReference) {
  run_job({.ranks = 1}, [](Rank&) {
    check_every_collective();
    std::exit(HasFailure());  // not _exit, since mpirun wants PMIx finalised
  });
}

class InNamespaces : public ::testing::Test {
 protected:
  static void expect_bytes_to_cross(int hosts, const Cluster::Command& placement,
                                    const Cluster::Command& wrapper = {}) {
    const Cluster cluster({.hosts = hosts});
    SKIP_WITHOUT(cluster);
    Cluster::Command command = placement;
    command.insert(command.end(), {"-x", "WEFT_REPRODUCIBLE=1", "-x", "WEFT_TIMEOUT=60"});
    command.insert(command.end(), wrapper.begin(), wrapper.end());
    command.insert(command.end(),
                   {WEFT_BIN_DIR "/runtime_test", "--gtest_filter=AsARank.*", "--gtest_brief=1"});
    const Outcome outcome = run(cluster.mpirun(command));
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    for (int host = 0; host < hosts; ++host) {
      EXPECT_GT(cluster.traffic(host).sent, 2 * kMiB) << "host " << host;
      EXPECT_GT(cluster.traffic(host).received, 2 * kMiB) << "host " << host;
    }
  }
};

TEST_F(InNamespaces, FourHostsOfTwo) { expect_bytes_to_cross(4, {"-H", "host0:2,host1:2,host2:2,host3:2"}); }
TEST_F(InNamespaces, FiveAndThree) { expect_bytes_to_cross(2, {"-H", "host0:5,host1:3"}); }
TEST_F(InNamespaces, SixteenHostsOfOne) { expect_bytes_to_cross(16, {"-n", "16"}); }

// Containers can give two hosts one name or, in the next test, one host many.
TEST_F(InNamespaces, TwoHostsWithOneName) {
  expect_bytes_to_cross(
      2, {"-H", "host0:2,host1:2"},
      {"env", "-u", "WEFT_HOST_ID", "unshare", "--uts", "sh", "-c", "hostname twin && exec \"$@\"", "sh"});
}

TEST_F(InNamespaces, OneHostWithManyNames) {
  const Cluster cluster({.hosts = 1, .slots = 3});
  SKIP_WITHOUT(cluster);
  const Outcome outcome = run(cluster.mpirun({"unshare", "--uts", "sh", "-c", "hostname pod$$ && exec \"$@\"",
                                              "sh", kWeft, "bench", "all-reduce", "-b", "1M", "-e", "1M"}));
  EXPECT_THAT(outcome.out, HasSubstr("two-shot"))
      << "only ranks that share memory have that kernel" << outcome.err;
}

}  // namespace
}  // namespace weft::testing
