// Programs that other launchers start, and the control plane's doors.
#include <sys/socket.h>

#include <list>

#include "launcher/job_directory.h"
#include "launcher/wire/streams.h"
#include "support/error.h"
#include "support/socket/tcp.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

class Launchers : public JobTest {
 protected:
  // The scenario forms two communicators, one after the other.
  void expect_sums(int ranks, const Outcome& outcome) const {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(count_of(outcome.out, fmt::format("of {} has the right sums", ranks)), ranks) << outcome.out;
    EXPECT_THAT(outcome.err, Not(HasSubstr("weft:")));
    EXPECT_TRUE(jobs_left_nothing());
  }

  // Rank 0 comes last, as pods may.
  static Outcome start_by_hand(int ranks, const std::string& rank_variable, const Command& environment) {
    std::list<Process> processes;
    for (int rank = ranks; rank-- > 0;) {
      processes.emplace_back(sums, environment + Command{fmt::format("{}={}", rank_variable, rank)});
    }
    Outcome all{};
    for (Process& process : processes) {
      const Outcome one = process.wait();
      all = {std::max(all.status, one.status), all.out + one.out, all.err + one.err};
    }
    return all;
  }

  static std::string free_port() { return std::to_string(ReservedPort(true).number()); }

  void expect_sums_in_slurm(const Command& launcher) const {
    if (!is_installed("slurmctld")) GTEST_SKIP() << "Slurm is not installed; `./dev test slurm` does that";
    const Outcome outcome = run(Command{WEFT_SOURCE_DIR "/scripts/with-slurm"} + launcher + sums);
    if (outcome.status == 77) GTEST_SKIP() << outcome.err;
    std::filesystem::remove_all(folder / "jobs");  // the cluster's end kills whatever is tidying up
    expect_sums(3, outcome);
  }

  static inline const Command sums{kScenario, "sums"};
};

TEST_F(Launchers, WeftRunWithTwoProgramsInTurn) {
  const Outcome outcome =
      run(Command{kWeft, "run", "-n", "3", "sh", "-c", "\"$@\" >/dev/null && \"$@\"", "sh"} + sums);
  expect_sums(3, outcome);
}

TEST_F(Launchers, Mpich) {
  if (!is_installed("mpiexec.hydra")) GTEST_SKIP() << "MPICH is not installed";
  expect_sums(3, run(Command{"mpiexec.hydra", "-n", "3"} + sums));
}

TEST_F(Launchers, Torchrun) {
  if (!is_installed("torchrun")) GTEST_SKIP() << "PyTorch is not installed";
  const Command torchrun{"torchrun", "--nproc-per-node=3", "--master-port=" + free_port(), "--no-python"};
  expect_sums(3, run(torchrun + sums));
  // Keys of the first attempt are still in the store.
  const Command fail_once{"--max-restarts=1", "sh", "-c",
                          "[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exec \"$@\"; \"$@\" >/dev/null; false",
                          "sh"};
  const Outcome restarted = run(torchrun + fail_once + sums, {"WEFT_AGENT=off"});
  expect_sums(3, restarted);
}

TEST_F(Launchers, TorchVariablesWithoutAStore) {
  expect_sums(3, start_by_hand(3, "RANK", {"WORLD_SIZE=3", "MASTER_ADDR=localhost", "MASTER_PORT=29500"}));
}

TEST_F(Launchers, AnIndexedJob) {
  expect_sums(
      3, start_by_hand(3, "JOB_COMPLETION_INDEX",
                       {"WEFT_SIZE=3", "WEFT_TOKEN=secret", "WEFT_COORDINATOR=localhost:" + free_port()}));
}

TEST_F(Launchers, ALoopbackThatIsDownStopsNoJob) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  for (const int host : {0, 1}) cluster.configure(host, "ip link set lo down");
  expect_sums(3, run(cluster.on(0, Command{kWeft, "run", "-n", "3", "--"} + sums)));
  const Command job{"WEFT_SIZE=2", "WEFT_TOKEN=a secret long enough", "WEFT_COORDINATOR=host0:29400"};
  Process second(cluster.on(1, sums), job + Command{"WEFT_RANK=1"});
  const Outcome first = run(cluster.on(0, sums), job + Command{"WEFT_RANK=0"});
  EXPECT_EQ(first.status, 0) << first.out << first.err;
  EXPECT_EQ(second.wait().status, 0);
}

TEST_F(Launchers, AnIndexedJobSaysWhatItLacks) {
  const Command base{"WEFT_COORDINATOR=localhost:" + free_port(), "WEFT_SIZE=2", "WEFT_TIMEOUT=1"};
  EXPECT_THAT(run(sums, base + Command{"WEFT_RANK=0"}).err, HasSubstr("needs WEFT_TOKEN"));
  EXPECT_THAT(run(sums, base + Command{"WEFT_TOKEN=t"}).err, HasSubstr("needs WEFT_RANK"));
  EXPECT_THAT(run(sums, base + Command{"WEFT_TOKEN=t", "WEFT_RANK=2"}).err, HasSubstr("WEFT_SIZE is only 2"));
  EXPECT_THAT(run(sums, base + Command{"WEFT_TOKEN=t", "WEFT_RANK=0"}).err,
              HasSubstr("did not reach weft_init: rank 1"));
}

TEST_F(Launchers, SrunWithoutPmix) { expect_sums_in_slurm({"srun", "--mpi=none", "-n", "3"}); }
TEST_F(Launchers, SrunWithPmi2) { expect_sums_in_slurm({"srun", "--mpi=pmi2", "-n", "3"}); }
TEST_F(Launchers, WeftRunInASlurmAllocation) {
  expect_sums_in_slurm({"salloc", "-Q", "-n", "3", kWeft, "run", "-n", "3", "--via", "srun"});
}

class Doors : public JobTest {
 protected:
  Command waiting_job() const {
    return {kWeft,
            "run",
            "-n",
            "2",
            "sh",
            "-c",
            R"(echo up; while [ ! -e "$0" ]; do sleep 0.02; done; exec "$1" sums)",
            folder / "go",
            kScenario};
  }
  std::filesystem::path job_directory() const {
    return std::filesystem::directory_iterator(folder / "jobs")->path();
  }
  launcher::Contact contact() const {
    return launcher::read_contact(job_directory()).value_or(launcher::Contact{});
  }

  // Why the coordinator hangs up on a question; empty if it answers.
  static std::string refusal_of(const launcher::Contact& contact, const std::string& tls = "") {
    const auto line = launcher::Line::dial({[&] { return contact; }, Seconds(2), tls});
    line->send(launcher::Query{});
    std::vector<launcher::Line::Arrival> arrivals;
    EXPECT_TRUE(eventually([&] { return !(arrivals = line->take()).empty(); }));
    const auto* hangup = std::get_if<launcher::Hangup>(&arrivals.at(0));
    return hangup ? hangup->reason : "";
  }

  void expect_a_good_end(Process& job) const {
    write_file("go", "");
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
  }
};

TEST_F(Doors, StrayClientsAndWrongTokensChangeNothing) {
  Process job(waiting_job());
  ASSERT_TRUE(has_printed(job, "up", 2));
  EXPECT_EQ(std::filesystem::status(job_directory()).permissions(), std::filesystem::perms::owner_all);
  launcher::Contact door = contact();
  ASSERT_THAT(door.addresses, ::testing::StartsWith("127.0.0.1:"));
  std::vector<Connection> strays;
  for (const std::string bytes : {"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "abc", ""}) {
    strays.push_back(connect_to_any(door.addresses, Seconds(10)).value_or(Connection{}));
    ASSERT_EQ(::send(strays.back().socket.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  }
  EXPECT_EQ(refusal_of(door), "");
  door.token.back() ^= 1;
  EXPECT_THAT(refusal_of(door), HasSubstr("another token"));
  expect_a_good_end(job);
}

TEST_F(Doors, TheTokenThatRanksPassRoundIsNotAllOfItIfTheUserGivesOne) {
  if (!is_installed("mpiexec.hydra")) GTEST_SKIP() << "MPICH is not installed";
  Process job({"mpiexec.hydra", "-n", "2", kScenario, "loop", "pace_ms=5", "running=2",
               "until=" + (folder / "go").string()},
              {"WEFT_TOKEN=mine"});
  ASSERT_TRUE(has_printed(job, "running", 2));
  launcher::Contact door = contact();
  EXPECT_EQ(refusal_of(door), "");
  door.token.resize(32);
  EXPECT_THAT(refusal_of(door), HasSubstr("another token"));
  expect_a_good_end(job);
}

TEST_F(Doors, WithTlsTheTokenAloneIsNotEnough) {
  Process job(waiting_job(), {"WEFT_TLS=" + make_certificates()});
  ASSERT_TRUE(has_printed(job, "up", 2));
  EXPECT_EQ(refusal_of(contact(), folder), "");
  EXPECT_NE(refusal_of(contact()), "");
  expect_a_good_end(job);
}

}  // namespace
}  // namespace weft::testing
