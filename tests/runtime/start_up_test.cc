#include <gmock/gmock.h>

#include <filesystem>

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
