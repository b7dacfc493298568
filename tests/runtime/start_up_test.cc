#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "tests/harness/cluster.h"
#include "tests/harness/job.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

bool is_installed(const std::string& program) {
  return run({"sh", "-c", "command -v \"$0\"", program}).status == 0;
}

std::vector<std::string> with_bench(std::vector<std::string> launcher) {
  launcher.insert(launcher.end(), {kWeft, "bench", "all-reduce", "-b", "1K", "-e", "1K"});
  return launcher;
}

void expect_bench_on(int ranks, const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("on " + std::to_string(ranks) + " rank"));
}

class UnderMpirun : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(kMpiProgram)) GTEST_SKIP() << "this build has no MPI, or has sanitizers";
  }

  static Outcome mpirun(std::vector<std::string> arguments, const std::string& setting = "WEFT_TIMEOUT=60") {
    arguments.insert(arguments.begin(), {"mpirun", "--oversubscribe"});
    return run(arguments, {"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", setting});
  }

  static constexpr const char* kMpiProgram = WEFT_BIN_DIR "/mpi_program";
};

TEST_F(UnderMpirun, ThroughPmix) { expect_bench_on(3, mpirun(with_bench({"-n", "3"}))); }

TEST_F(UnderMpirun, BesideMpiAndFromItsCommunicators) {
  const Outcome outcome = mpirun({"-n", "4", kMpiProgram});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(UnderMpirun, AMissingRankIsListed) {
  std::vector<std::string> arguments = with_bench({"-n", "7"});
  arguments.insert(arguments.end(), {":", "-n", "1", "sleep", "60"});
  const Outcome outcome = mpirun(arguments, "WEFT_TIMEOUT=3");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("1 of 8 ranks did not reach weft_init: rank 7"));
}

TEST_F(UnderMpirun, RanksOnOtherHostsAreNotTakenForMissing) {
  const Cluster cluster({.hosts = 2, .slots = 2});
  SKIP_WITHOUT(cluster);
  // No rank ends by itself, so that mpirun lets each have its say.
  const Outcome outcome = run(cluster.mpirun(with_bench(
      {"-n", "4", "-x", "WEFT_TIMEOUT=3", "sh", "-c", "[ $PMIX_RANK = 3 ] || \"$@\"; sleep 6", "sh"})));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("1 of 4 ranks did not reach weft_init: rank 3"),
                                 HasSubstr("does not tell this host which")));
}

TEST(StartUp, AMissingRankIsListedThroughAStore) {
  run_job({.ranks = 8, .timeout_seconds = 1}, [](Rank& rank) {
    rank.meet("started");
    if (rank.index() == 4) return;
    const Error error = error_of([&] { rank.connect(); });
    EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT);
    EXPECT_EQ(error.culprit(), 4) << error.what();
  });
}

// What each rank has asked of the store, if rank 0's record is there when it looks.
struct CountedStore {
  static int set(void* self, const char* key, const void* value, size_t bytes) {
    auto& store = *static_cast<CountedStore*>(self);
    ++store.sets;
    const int result = store.real.store_set(store.real.context, key, value, bytes);
    store.rank.post("published");
    return result;
  }
  static int get(void* self, const char* key, void* value, size_t bytes) {
    auto& store = *static_cast<CountedStore*>(self);
    ++store.gets;
    store.rank.await("published");
    return store.real.store_get(store.real.context, key, value, bytes);
  }

  Communicator connect() {
    weft_options options = real;
    options.context = this;
    options.store_set = set;
    options.store_get = get;
    return Communicator(options);
  }

  Rank& rank;
  weft_options real = rank.options();
  int sets = 0;
  int gets = 0;
};

// With more than 33 hosts, the addresses pass through a second level of them.
TEST(StartUp, ARankAsksTheStoreOnceHoweverManyThereAre) {
  for (const int ranks : {8, 256}) {
    JobShape shape{.ranks = ranks, .agents = false};
    for (int rank = 0; rank < ranks; ++rank) shape.hosts.push_back(rank % 64);
    run_job(shape, [](Rank& rank) {
      CountedStore store{rank};
      Communicator comm = store.connect();
      EXPECT_EQ(store.sets, rank.index() == 0 ? 1 : 0);
      // Where a busy machine delays a rank for over a second, it and rank 0 take another look.
      EXPECT_LE(store.gets, 4);
      std::vector<int> data{rank.index()};
      comm.all_reduce(data);
      EXPECT_EQ(data[0], rank.size() * (rank.size() - 1) / 2);
    });
  }
}

// As after a restart under torchrun, whose store stays. Rank 0 comes last, so the others read the old record.
TEST(StartUp, TheRecordOfAnEarlierStartIsPassedOver) {
  run_job({.ranks = 3}, [](Rank& rank) {
    const weft_options options = rank.options();
    for (const char* start : {"first", "second"}) {
      rank.meet(start);
      if (rank.index() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(200));
      Communicator(options).barrier();
    }
  });
}

TEST(StartUp, ARankThatDiesInItIsNamedAlsoToThoseWhoComeLater) {
  Job job({.ranks = 3}, [](Rank& rank) {
    if (rank.index() == 2) rank.await("killed");
    if (rank.index() == 1) rank.post("connecting");
    const Error error = error_of([&] { rank.connect(); });
    EXPECT_EQ(error.status(), WEFT_ERROR_PEER_LOST);
    EXPECT_EQ(error.culprit(), 1) << error.what();
  });
  job.await("connecting");
  std::this_thread::sleep_for(std::chrono::seconds(2));
  job.signal(1, SIGKILL);
  job.post("killed");
}

TEST(StartUp, HostsWithManyInterfacesFindRankZero) {
  if (!is_installed("mpirun")) GTEST_SKIP() << "it needs mpirun";
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  cluster.configure(0,
                    "for i in $(seq 30); do ip link add c$i up type veth peer name p$i; ip link set p$i up; "
                    "ip address add 172.20.$i.1/32 dev c$i; done; sleep 1");
  expect_bench_on(2, run(cluster.mpirun(with_bench({"-n", "2", "-x", "WEFT_TIMEOUT=30"}))));
}

// The agent speaks to processes, so each thread must pick out what is meant for its rank.
TEST(StartUp, ThreadsOfOneProcessMeetAgainAfterAShrink) {
  run_job({.ranks = 2, .hosts = {0, 1}}, [](Rank& process) {
    const weft_options common = process.options();
    const auto as_rank = [&](int rank) {
      weft_options options = common;
      options.rank = rank;
      options.size = 6;
      Communicator comm(options);
      process.post(std::to_string(100 + rank));
      for (int other = 0; other < 6; ++other) process.await(std::to_string(100 + other));
      for (int round = 0; round < 3; ++round) {
        comm = comm.shrink();
        std::vector<int> data{1};
        comm.all_reduce(data);
        EXPECT_EQ(data[0], 6);
        // A shrink fails the calls that others still have under way.
        process.post(std::to_string(10 * round + rank));
        for (int other = 0; other < 6; ++other) process.await(std::to_string(10 * round + other));
      }
    };
    std::vector<std::future<void>> threads;
    threads.reserve(3);
    for (int thread = 0; thread < 3; ++thread)
      threads.push_back(std::async(std::launch::async, as_rank, 3 * process.index() + thread));
    for (std::future<void>& thread : threads) thread.get();
  });
}

TEST(StartUp, WithoutRankZeroTheOthersNameIt) {
  run_job({.ranks = 3, .timeout_seconds = 0.5}, [](Rank& rank) {
    if (rank.index() == 0) return;
    EXPECT_EQ(error_of([&] { rank.connect(); }).culprit(), 0);
  });
}

TEST(StartUp, WhoeverReadsTheStoreButLacksTheTokenStaysOut) {
  run_job({.ranks = 2, .timeout_seconds = 2}, [](Rank& rank) {
    ::setenv("WEFT_TOKEN", rank.index() == 0 ? "the user's long secret" : "a guess", 1);
    rank.meet("started");
    const Error error = error_of([&] { rank.connect(); });
    EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT);
    EXPECT_THAT(error.what(),
                HasSubstr(rank.index() == 0 ? "did not reach weft_init: rank 1" : "WEFT_TOKEN"));
  });
}

TEST(StartUp, AFurtherCommunicatorAcrossHostsTakesAtMostFourDescriptors) {
  run_job({.ranks = 8, .hosts = {0, 0, 1, 1, 2, 2, 3, 3}}, [](Rank& rank) {
    const auto descriptors = [] {
      return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    std::vector<Communicator> all;
    const auto add = [&] {
      std::vector<int> in(rank.size());
      std::vector<int> out(rank.size());
      check(weft_all_to_all(all.emplace_back(rank.connect()).get(), in.data(), out.data(), 1, WEFT_INT32,
                            WEFT_HOST));
    };
    add();
    const auto before = descriptors();
    constexpr int kFurther = 10;
    for (int count = 0; count < kFurther; ++count) add();
    EXPECT_LE(descriptors() - before, 4 * kFurther);
    all.back().barrier();
  });
}

TEST(StartUp, AMissingRankIsListedUnderWeftRun) {
  const Outcome outcome = run(with_bench({kWeft, "run", "-n", "8", "--", "sh", "-c",
                                          "[ $WEFT_RANK != 6 ] || exec sleep 60; exec \"$@\"", "sh"}),
                              {"WEFT_TIMEOUT=3"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("1 of 8 ranks did not reach weft_init: rank 6"));
}

TEST(StartUp, UnderSrun) {
  if (!is_installed("slurmctld")) GTEST_SKIP() << "Slurm is not installed; `./dev test slurm` does that";
  const std::string with_slurm = WEFT_SOURCE_DIR "/scripts/with-slurm";
  const Outcome outcome = run(with_bench({with_slurm, "srun", "--mpi=pmix", "-n", "3"}));
  if (outcome.status == 77) GTEST_SKIP() << outcome.err;
  expect_bench_on(3, outcome);
}

TEST(StartUp, AloneWithoutALauncher) { expect_bench_on(1, run(with_bench({}))); }

TEST(StartUp, AJobOfAnUnknownLauncherIsNotTakenForSingleRanks) {
  const Outcome outcome = run(with_bench({}), {"PMI_SIZE=4"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("PMI_SIZE=4"));
}

TEST(StartUp, SettingsThatShapePlansMustAgree) {
  run_job({.ranks = 3}, [](Rank& rank) {
    weft_options options = rank.options();
    options.reproducible = rank.index() == 2;
    const Error error = error_of([&] { const Communicator comm(options); });
    EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("WEFT_REPRODUCIBLE"), HasSubstr("rank 2")));
  });
}

}  // namespace
}  // namespace weft::testing
