// Verdicts on invented jobs, among them those that need a GPU to happen.
#include "launcher/verdict/diagnosis.h"

#include <dlfcn.h>

#include <csignal>

#include "launcher/agent/xid_watch.h"
#include "launcher/verdict/lateness.h"
#include "launcher/verdict/naming.h"
#include "tests/launcher/helpers.h"

namespace weft::launcher {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kLong = 40'000 * kMs;

class Invented : public ::testing::Test {
 protected:
  void form(uint64_t id, const std::string& name, const std::vector<int>& processes) {
    int rank = 0;
    for (const int process : processes) {
      job.update({.communicator = id,
                  .name = name,
                  .size = static_cast<int>(processes.size()),
                  .rank = rank++,
                  .process = process});
      job.processes[process] = {.id = process, .pid = 100 + process, .host = "node"};
    }
  }

  Member& member(uint64_t id, int rank) { return job.groups.at(id).members.at(rank); }

  // In the communicator's first call on that side.
  void wait(uint64_t id, int rank, Side side = Side::host, const std::string& what = "barrier",
            int peer = -1) {
    Member& waiting = member(id, rank);
    (side == Side::host   ? waiting.host
     : side == Side::cuda ? waiting.cuda
                          : waiting.pairs) = {1, 1, 0, kLong};
    waiting.calls.push_back({side, 1, what, peer});
  }

  Finding cause_in(uint64_t id) const {
    const Diagnosis diagnosis(job);
    return diagnosis.root_cause(diagnosis.waits(id).at(0));
  }

  JobView job;
};

TEST_F(Invented, AStreamThatNeverReachesItsCallIsNamedWithItsGpuAndXid) {
  form(1, "data", {0, 1, 2});
  for (const int rank : {0, 1, 2}) wait(1, rank, Side::cuda);
  member(1, 2).cuda.started = 0;
  member(1, 2).gpu = "0000:1b:00.0";
  member(1, 2).xids = "Xid 79";
  const control::Verdict verdict = word_verdict(job, cause_in(1), 1);
  EXPECT_EQ(verdict.culprit, 2);
  EXPECT_THAT(verdict.text,
              AllOf(HasSubstr("rank 2 (pid 102 on node, GPU 0000:1b:00.0, which has had Xid 79)"),
                    HasSubstr("its CUDA stream has not reached it"), HasSubstr("communicator 'data'")));
}

TEST_F(Invented, RanksThatDiedAlikeAreNamedInOneSentence) {
  form(1, "data", {0, 1, 2});
  wait(1, 0);
  for (const int process : {1, 2}) job.processes[process].ending = "was killed by signal 9 (Killed)";
  EXPECT_THAT(word_verdict(job, {Cause::died, {1, 2}, {1}}, 1).text,
              HasSubstr("rank 2 (pid 102 on node) were killed by signal 9 (Killed) before they completed"));
}

TEST_F(Invented, AStreamHeldUpByAnotherCommunicatorIsNotBlamed) {
  form(1, "a", {0, 1});
  form(2, "b", {1, 2});
  for (const int rank : {0, 1}) wait(1, rank, Side::cuda);
  member(1, 1).cuda.started = 0;
  wait(2, 0, Side::cuda);
  const Finding finding = cause_in(1);
  EXPECT_EQ(finding.cause, Cause::late);
  EXPECT_THAT(finding.processes, ElementsAre(2));
  EXPECT_EQ(word_verdict(job, finding, 1).culprit, kNoCulprit);
}

TEST_F(Invented, SamplesOfAGpusProgressProveNoFailure) {
  form(1, "", {0, 1, 2});
  for (const int rank : {0, 1}) wait(1, rank, Side::cuda, rank == 1 ? "after a graph" : "eager");
  job.processes[2].condition = Process::Condition::ended;
  EXPECT_FALSE(Diagnosis(job).certain_failure(1));
  EXPECT_EQ(cause_in(1).cause, Cause::died);
}

TEST_F(Invented, StreamsThatAreAllBusyWithOtherWorkWaitForNobody) {
  form(1, "", {0, 1});
  for (const int rank : {0, 1}) member(1, rank).cuda = {.entered = 3};
  EXPECT_THAT(Diagnosis(job).waits(1), ::testing::IsEmpty());
}

TEST_F(Invented, ALinkIsBlamedOnlyIfBothItsEndsWait) {
  form(1, "", {0, 1});
  job.processes[1].host = "other";
  wait(1, 0);
  EXPECT_FALSE(Diagnosis(job).broken_link(1, 0, 1));
  wait(1, 1);
  job.groups.at(1).breaks[{0, 1}] = "what rank 0 saw";
  EXPECT_THAT(
      word_judgement(job, Diagnosis(job).broken_link(1, 0, 1).value_or(Finding{})).text,
      ::testing::AllOf(HasSubstr("rank 1 (pid 101 on other) cannot be reached from rank 0 (pid 100 on node)"),
                       HasSubstr("those two hosts: what rank 0 saw")));
}

TEST(Xids, AreKeptForTheGpuThatHadThem) {
  ::setenv("STAND_IN_NVML", "hgx xid=79", 1);
  void* const stand_in = ::dlopen(STAND_IN_NVML, RTLD_NOW);  // and so it is the one found by name
  ASSERT_NE(stand_in, nullptr);
  XidWatch watch;
  watch.errors_of("0000:13:00.0");
  EXPECT_TRUE(testing::eventually([&] { return watch.errors_of("0000:14:00.0") == "Xid 79"; }));
  EXPECT_EQ(watch.errors_of("0000:13:00.0"), "");
  ::unsetenv("STAND_IN_NVML");
}

TEST_F(Invented, ACycleThroughReceivesIsADeadlockOfItsMembersAlone) {
  form(1, "ring", {0, 1, 2, 3});
  wait(1, 0, Side::receive, "1 int32", 1);
  for (const int rank : {1, 2, 3}) wait(1, rank, Side::receive, "1 int32", rank % 3 + 1);
  const Finding finding = cause_in(1);
  EXPECT_EQ(finding.cause, Cause::deadlock);
  EXPECT_THAT(finding.processes, UnorderedElementsAre(1, 2, 3));
}

TEST_F(Invented, ARankThatLeftAfterItsLastCallIsNoFailure) {
  form(1, "", {0, 1});
  wait(1, 0);
  job.processes[1].condition = Process::Condition::ended;
  EXPECT_TRUE(Diagnosis(job).certain_failure(1));
  member(1, 1).host = {1, 1, 1};
  EXPECT_FALSE(Diagnosis(job).certain_failure(1));
}

TEST_F(Invented, ARankThatEndsItselfOverAVerdictIsNotBlamedElsewhere) {
  form(1, "on the GPU", {0, 1, 2});
  form(2, "on the host", {0, 1});
  job.groups.at(1).failure = Finding{Cause::stream, {2}, {1}};
  member(1, 1).gpu = "0000:1b:00.0";
  member(1, 1).failed_ns = kLong;
  // One more host call has completed between the verdict and the exit.
  job.processes[1] = {.id = 1,
                      .condition = Process::Condition::ended,
                      .status = 1,
                      .seen_ns = kLong + 50 * kMs,
                      .active_ns = kLong + kMs};
  wait(2, 0);
  EXPECT_THAT(cause_in(2).processes, ElementsAre(2));
  job.processes[1].status = 128 + SIGKILL;
  EXPECT_THAT(cause_in(2).processes, ElementsAre(1));
}

TEST_F(Invented, ARankThatGaveUpItsStartUpIsNotTheOneLost) {
  form(1, "", {0, 1, 2});
  for (const int process : {1, 2}) job.processes[process].condition = Process::Condition::ended;
  member(1, 2).destroyed = true;
  EXPECT_THAT(Diagnosis(job).loss_in_start_up(1).value_or(Finding{}).processes, ElementsAre(1));
}

// The agent of process 1 has died before it could report that its rank had closed the old communicator.
TEST_F(Invented, AFailureThatARestoreHasMendedExplainsNothingLater) {
  form(1, "old", {0, 1});
  form(2, "restored", {0, 1});
  job.groups.at(1).failure = Finding{Cause::died, {0}};
  job.groups.at(1).is_superseded = true;
  job.processes[1].condition = Process::Condition::ended;
  wait(2, 0);
  EXPECT_THAT(cause_in(2).processes, ElementsAre(1));
}

class Stragglers : public Invented {
 protected:
  // In each of three periods of 2 s, with 20 calls.
  void spend(uint64_t id, const std::vector<int64_t>& ms_by_rank) {
    for (int rank = 0; const int64_t ms : ms_by_rank)
      member(id, rank++).moments.assign(3, {2000 * kMs, ms * kMs, ms * kMs, 20});
  }
};

TEST_F(Stragglers, ALateRankIsToldFromASlowLinkWithWhatItCosts) {
  form(1, "", {0, 1, 2, 3});
  spend(1, {900, 900, 900, 900});
  EXPECT_TRUE(find_late_ranks(job).empty());
  spend(1, {150, 150, 50, 150});
  const std::vector<Lateness> late = find_late_ranks(job);
  ASSERT_EQ(late.size(), 1U);
  EXPECT_EQ(late[0].rank, 2);
  EXPECT_NEAR(late[0].cost, 0.05, 1e-9);
  EXPECT_NEAR(late[0].usual.count(), 0.005, 1e-9);
}

TEST_F(Stragglers, OneLongWaitNamesNobody) {
  form(1, "", {0, 1, 2});
  spend(1, {50, 50, 50});
  for (const int rank : {1, 2}) member(1, rank).moments[1] = {2000 * kMs, 1500 * kMs, 1500 * kMs, 20};
  EXPECT_TRUE(find_late_ranks(job).empty());
}

TEST_F(Stragglers, ARankThatHasOnlyWaitedElsewhereIsNotNamed) {
  form(1, "row", {0, 1});
  form(2, "row", {2, 3});
  form(3, "column", {0, 2});
  form(4, "column", {1, 3});
  spend(1, {10, 210});
  spend(2, {10, 10});
  spend(3, {10, 210});
  spend(4, {10, 210});
  const std::vector<Lateness> late = find_late_ranks(job);
  ASSERT_FALSE(late.empty());
  for (const Lateness& each : late) EXPECT_EQ(member(each.communicator, each.rank).process, 0);
}

}  // namespace
}  // namespace weft::launcher
