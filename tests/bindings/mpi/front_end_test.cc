#include <gmock/gmock.h>

#include <filesystem>

#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct Library {
  const char* name;
  const char* launcher;
  const char* program;
  const char* front_end;
};

std::ostream& operator<<(std::ostream& out, const Library& library) { return out << library.name; }

constexpr Library kOfTheBuild{"OfTheBuild", WEFT_MPIEXEC, WEFT_BIN_DIR "/mpi_scenarios",
                              WEFT_LIB_DIR "/libweft-mpi.so"};
constexpr Library kMpich{"Mpich", "mpiexec.mpich", WEFT_BIN_DIR "/mpich_scenarios",
                         WEFT_LIB_DIR "/libweft-mpich.so"};

class MpiFrontEnd : public ::testing::TestWithParam<Library> {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(GetParam().program)) GTEST_SKIP() << "there is no second MPI library";
  }

  // On three ranks. `odd_setting` and `odd_program` are for rank 2 alone.
  static Outcome launch(const std::string& scenario, std::vector<std::string> settings = {},
                        const std::string& odd_setting = "_=", const std::string& program = "",
                        const std::string& odd_program = "") {
    const Library& library = GetParam();
    const std::string preload = std::string("LD_PRELOAD=") + library.front_end;
    settings.insert(
        settings.begin(),
        {"WEFT_PRELOAD_REPORT=1", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
         "OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe"});
    if (scenario != "young") settings.emplace_back("WEFT_TIMEOUT=30");
    return run(
        {"timeout", "100", library.launcher, "-n", "2", "env", preload, library.program + program, scenario,
         ":", "-n", "1", "env", preload, odd_setting, library.program + odd_program, scenario},
        settings);
  }

  // Returns the standard error, with the ranks' reports.
  static std::string pass(const std::string& scenario, const std::vector<std::string>& settings = {}) {
    const Outcome outcome = launch(scenario, settings);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    return outcome.err;
  }
};

auto every_rank_says(const std::string& line) {
  const auto says = [&](const char* rank) {
    return HasSubstr(std::string("weft: rank ") + rank + line + "\n");
  };
  return AllOf(says("0:"), says("1:"), says("2:"));
}

TEST_P(MpiFrontEnd, ReducesAsTheLibraryDoes) {
  EXPECT_THAT(pass("reductions"),
              AllOf(every_rank_says("   MPI_Allreduce: took 58, passed on 2 (a type that Weft lacks)"),
                    every_rank_says(" took 74 and passed on 2 MPI calls"), Not(HasSubstr("warning"))));
}

TEST_P(MpiFrontEnd, RanksMaySpellOneSignatureDifferently) {
  EXPECT_THAT(pass("datatypes"), every_rank_says(" took 91 and passed on 0 MPI calls"));
}

TEST_P(MpiFrontEnd, WorksAcrossHosts) {
  const Outcome outcome = launch("datatypes", {}, "WEFT_HOST_ID=other");
  if (outcome.err.find("without UCX") != std::string::npos) GTEST_SKIP() << "this build has no UCX";
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, every_rank_says(" took 91 and passed on 0 MPI calls"));
}

TEST_P(MpiFrontEnd, RanksAgreeOnOneRanksDeviceMemory) {
  EXPECT_THAT(pass("device-memory"),
              AllOf(every_rank_says("   MPI_Allreduce: took 1, passed on 1 (device memory)"),
                    every_rank_says("   MPI_Gatherv: took 64, passed on 2 (device memory)")));
}

TEST_P(MpiFrontEnd, MovesUnevenPartsWhateverTheirSizes) {
  for (const char* const odd_setting : {"_=", "WEFT_HOST_ID=other"}) {
    const Outcome outcome = launch("uneven", {}, odd_setting);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, every_rank_says(" took 288 and passed on 0 MPI calls"));
  }
}

TEST_P(MpiFrontEnd, UnevenCountsThatDifferAreAnError) {
  const Outcome outcome = launch("uneven-mismatch");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err,
              HasSubstr("rank 2 of the communicator sends 8 bytes to its rank 0, which expects 4"));
}

TEST_P(MpiFrontEnd, ARanksOwnCountsThatDifferAreAnErrorAndNoHang) {
  const Outcome outcome = launch("own-counts");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("sends 4 bytes to its rank 0, which expects 8"));
}

TEST_P(MpiFrontEnd, TellsOfAMismatchInTheLastCall) {
  EXPECT_THAT(launch("own-roots").err, HasSubstr("mismatch in host call 1"));
}

TEST_P(MpiFrontEnd, CallsFromACallbackDoNotOutliveTheirCommunicator) {
  EXPECT_THAT(pass("freeing"), every_rank_says("   MPI_Barrier: took 5"));
}

TEST_P(MpiFrontEnd, TakesLogicalOperatorsAndLocations) {
  EXPECT_THAT(pass("operators"), every_rank_says(" took 57 and passed on 0 MPI calls"));
}

TEST_P(MpiFrontEnd, ANonBlockingAllReduceReturnsAtOnceAndEndsInEveryWait) {
  EXPECT_THAT(pass("non-blocking"), every_rank_says("   MPI_Iallreduce: took 23"));
}

TEST_P(MpiFrontEnd, StartsOnACommunicatorOnceThatPays) {
  const std::string young = " (too few calls on the communicator yet)";
  EXPECT_THAT(pass("young"),
              AllOf(every_rank_says("   MPI_Allreduce: took 1, passed on 1" + young),
                    every_rank_says("   MPI_Bcast: took 2, passed on 6" + young),
                    every_rank_says("   MPI_Iallreduce: took 1, passed on 1 (Weft has not started)")));
}

TEST_P(MpiFrontEnd, StartsAtOnceIfReproducibleOrIfAnyRankHasATimeout) {
  const auto takes_all = every_rank_says(" took 12 and passed on 0 MPI calls");
  EXPECT_THAT(pass("young", {"WEFT_REPRODUCIBLE=1"}), takes_all);
  EXPECT_THAT(launch("young", {}, "WEFT_TIMEOUT=30").err, takes_all);
}

TEST_P(MpiFrontEnd, ServesFortransThreeBindingsInOneJob) {
  if (!std::filesystem::exists(GetParam().program + std::string("_F08")))
    GTEST_SKIP() << "there is no gfortran";
  for (const auto& [most, odd] : {std::pair("_HEADER", "_F08"), std::pair("_MODULE", "_HEADER")}) {
    const Outcome outcome = launch("", {"WEFT_REPRODUCIBLE=1"}, "_=", most, odd);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, AllOf(every_rank_says(" took 5 and passed on 1 MPI calls"),
                                   HasSubstr("does not hold for an MPI_Scan")));
  }
}

TEST_P(MpiFrontEnd, SaysWhyItPassesCallsOn) {
  EXPECT_THAT(pass("pass-on"),
              AllOf(every_rank_says("   MPI_Allreduce: took 0, passed on 1 (inter-communicator), 1 (one "
                                    "rank), 1 (an operator that Weft lacks)"),
                    every_rank_says("   MPI_Bcast: took 0, passed on 1 (no data), 3 (invalid arguments)")));
}

TEST_P(MpiFrontEnd, KeepsTheLibraryMovingWhileItWaits) {
  EXPECT_THAT(pass("progress"), every_rank_says("   MPI_Barrier: took 1"));
}

TEST_P(MpiFrontEnd, FollowsCommunicatorsLives) {
  EXPECT_THAT(pass("communicators"), every_rank_says(" took 21 and passed on 0 MPI calls"));
}

TEST_P(MpiFrontEnd, ServesOnlySoManyCommunicatorsAtOnce) {
  EXPECT_THAT(pass("many-communicators"),
              AllOf(every_rank_says("   MPI_Allreduce: took 63, passed on 7 (Weft has not started)"),
                    every_rank_says("   MPI_Barrier: took 1"), HasSubstr("already serves 64 communicators")));
}

TEST_P(MpiFrontEnd, ErrorsReachTheHandlerAndNameTheCulprit) {
  const Outcome handled = launch("handled-mismatch");
  EXPECT_EQ(handled.status, 0) << handled.err;
  EXPECT_THAT(handled.out, AllOf(HasSubstr("MPI_COMM_WORLD"), HasSubstr("rank 2")));

  const Outcome fatal = launch("mismatch");
  EXPECT_NE(fatal.status, 0);
  EXPECT_THAT(fatal.err, AllOf(HasSubstr("rank 2"), HasSubstr("count=2")));
}

TEST_P(MpiFrontEnd, AllRanksFallBackIfOneCannotStart) {
  EXPECT_THAT(pass("no-descriptors"),
              AllOf(HasSubstr("warning: Weft has not started on rank 1"),
                    every_rank_says("   MPI_Allreduce: took 0, passed on 2 (Weft has not started)")));
  EXPECT_NE(launch("no-descriptors", {"WEFT_REPRODUCIBLE=1"}).status, 0);
}

TEST_P(MpiFrontEnd, ABadSettingOnOneRankIsAnError) {
  const Outcome outcome = launch("tree-order", {}, "WEFT_TIMEOUT=soon");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("on rank 2: weft_init: WEFT_TIMEOUT is 'soon'"));
}

TEST_P(MpiFrontEnd, ReproducibleModeGivesTheTreeForEveryOperator) {
  EXPECT_THAT(pass("tree-order", {"WEFT_REPRODUCIBLE= True\r"}),
              every_rank_says(" took 2 and passed on 0 MPI calls"));
  EXPECT_THAT(pass("operators-in-order", {"WEFT_REPRODUCIBLE=1"}),
              every_rank_says(" took 3 and passed on 0 MPI calls"));
}

TEST_P(MpiFrontEnd, CountsWhatItLacksAndWarnsWhereTheOrderMatters) {
  const std::string said = pass("left-to-mpi", {"WEFT_REPRODUCIBLE=1"});
  EXPECT_THAT(said,
              AllOf(every_rank_says("   MPI_Scan: took 0, passed on 2 (a function that Weft lacks)"),
                    every_rank_says(" took 0 and passed on 5 MPI calls"),
                    HasSubstr("does not hold for an MPI_Ireduce"), Not(HasSubstr("for an MPI_Exscan"))));
  EXPECT_THAT(said, HasSubstr("does not hold for an MPI_Scan"));
  EXPECT_EQ(said.find("for an MPI_Scan"), said.rfind("for an MPI_Scan"));
}

INSTANTIATE_TEST_SUITE_P(, MpiFrontEnd, ::testing::Values(kOfTheBuild, kMpich),
                         ::testing::PrintToStringParamName());

TEST(MpiFrontEndOfAnotherLibrary, SaysSoAndDoesNotCrash) {
  if (!std::filesystem::exists(kMpich.program)) GTEST_SKIP() << "there is no second MPI library";
  for (const auto& [built, used] : {std::pair(kOfTheBuild, kMpich), std::pair(kMpich, kOfTheBuild)}) {
    const Outcome outcome = run({used.program, "progress"}, {std::string("LD_PRELOAD=") + built.front_end});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("libweft-mpi.so was built for"));
  }
}

}  // namespace
}  // namespace weft::testing
