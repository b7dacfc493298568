// What `weft status` shows of a job that runs.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <csignal>

#include "launcher/wire/protobuf.h"
#include "support/text.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

using Json = nlohmann::json;

class Live : public JobTest {
 protected:
  void TearDown() override {
    job.reset();
    cluster.reset();
    JobTest::TearDown();
  }

  void start(int ranks, const Command& scenario) {
    const Command words = Command{"-n",
                                  std::to_string(ranks),
                                  kScenario,
                                  "paced",
                                  "until=" + (folder / "end").string(),
                                  "when=" + (folder / "now").string()} +
                          scenario;
    job.emplace(cluster ? weft_run_on(*cluster, words) : Command{kWeft, "run"} + words);
    ASSERT_TRUE(has_printed(*job, "running", ranks));
  }

  std::string status(const Command& options = {}) const {
    const Command command = Command{kWeft, "status"} + options;
    return run(cluster ? cluster->on_head(command) : command).out;
  }

  // It prints how long that has taken.
  std::string status_that_has(const std::string& part) const {
    const Deadline clock(Seconds(60));
    std::string text;
    while (count_of(text = status(), part) == 0 && !clock.expired()) let_pass(Seconds(0.25));
    EXPECT_THAT(text, HasSubstr(part));
    fmt::print("'{}' after {:.1f} s\n", part, clock.waited().count());
    return text;
  }

  void expect_nobody_named_for(Seconds time) const {
    for (const Deadline end(time); !end.expired(); let_pass(Seconds(0.5)))
      ASSERT_THAT(status(), AllOf(Not(HasSubstr("late: ")), Not(HasSubstr("slow link: "))));
  }

  std::optional<Cluster> cluster;
  std::optional<Process> job;
};

TEST_F(Live, CountsCallsAndBytesByAlgorithm) {
  start(2, {"count=1000", "step_us=1000"});
  Json usage;
  ASSERT_TRUE(eventually([&] {
    const Json group = Json::parse(status({"--format", "json"})).at("communicators").at(0);
    usage = group.at("usage");
    return group.contains("waiting_share") && !group.at("waiting_share").is_null();
  }));
  uint64_t calls = 0;
  uint64_t bytes = 0;
  for (const Json& row : usage) {
    EXPECT_EQ(row.at("collective"), "all_reduce");
    EXPECT_NE(row.at("algorithm"), "");
    calls += row.at("calls").get<uint64_t>();
    bytes += row.at("bytes").get<uint64_t>();
  }
  // Every 17th is a vote of 4 bytes.
  EXPECT_NEAR(static_cast<double>(bytes) / static_cast<double>(calls), (16 * 4000 + 4) / 17.0, 40);
}

TEST_F(Live, ARankThatIsFivePercentLateIsNamedAndNoLink) {
  cluster.emplace(ClusterShape{.hosts = 3});
  SKIP_WITHOUT(*cluster);
  start(3, {"step_us=100000", "victim=1", "slower=5"});
  expect_nobody_named_for(Seconds(setting("HEALTHY_SECONDS", 8)));
  write_file("now", "");
  const std::string text = status_that_has("late: rank 1 ");
  EXPECT_EQ(count_of(text, "late: "), 1);
  EXPECT_THAT(text, Not(HasSubstr("slow link")));
}

TEST_F(Live, ANicThatIsSlowedInMidRunIsNamedAndNoRank) {
  cluster.emplace(ClusterShape{.hosts = 3, .rate = "1gbit"});
  SKIP_WITHOUT(*cluster);
  start(3, {"count=500000", "step_us=20000"});
  expect_nobody_named_for(Seconds(setting("HEALTHY_SECONDS", 8)));
  cluster->shape("host1", "100mbit");
  status_that_has("slow link: ");
  let_pass(Seconds(7));
  const std::string text = status();
  EXPECT_THAT(text, AllOf(ContainsRegex("slow link: rail0 on [^ ]*1 carries at most 0.[01]"),
                          Not(HasSubstr("late: "))));
  EXPECT_EQ(count_of(text, "slow link: "), 1) << text;
  EXPECT_THAT(status({"--format", "prometheus"}),
              ContainsRegex("weft_nic_slow.host=\"[^ ]*1\",nic=\"rail0\". 1\n"));
}

TEST_F(Live, ARankThatWaitsInAReceiveIsNoStraggler) {
  job.emplace(Command{kWeft, "run", "-n", "3", kScenario, "pipeline"});
  expect_nobody_named_for(Seconds(9));
  EXPECT_THAT(status(), HasSubstr("barrier"));
}

using GpuLive = Live;

TEST_F(GpuLive, AStragglerIsNamedFromCudaCallsAndFromReplays) {
  if (run({kScenario, "has-gpu"}).status != 0) GTEST_SKIP() << "this needs a GPU";
  write_file("now", "");
  for (const char* way : {"eager=1", "graph=1"}) {
    start(3, {"gpu=1", way, "step_us=50000", "victim=2", "slower=100"});
    EXPECT_THAT(status_that_has("late: rank 2 "), HasSubstr("CUDA all_reduce by "));
    ::kill(job->pid(), SIGTERM);
    job->wait();
  }
}

// A job of 1,000 hosts with 8 ranks each, in which rank 4321 is late and host 777 has a slow NIC.
launcher::JobRecord large_job() {
  using namespace launcher;
  constexpr int kHosts = 1000;
  constexpr int64_t kSecond = 1'000'000'000;
  JobRecord record{.id = "large", .command = "python train.py", .state = "running"};
  const auto host = [](int number) { return fmt::format("node{:04}", number); };
  for (int rank = 0; rank < 8 * kHosts; ++rank) {
    record.processes.push_back({.id = rank, .pid = 100 + rank % 8, .host = host(rank / 8)});
    const int64_t waited = rank == 4321 ? kSecond / 10 : kSecond / 2;
    record.members.push_back({.communicator = uint64_t{1} + rank / 8,
                              .name = fmt::format("tp \"{}\" \\ é", rank / 8),
                              .size = 8,
                              .rank = rank % 8,
                              .process = rank,
                              .usage = {{Side::cuda, "all_reduce", "packets", 100, 1 << 20, kSecond, 1e11}},
                              .moments = std::vector<Period>(3, {2 * kSecond, waited, waited, 20})});
  }
  for (int number = 0; number < kHosts; ++number) {
    const double rate = number == 777 ? 1e9 : 2e10;
    NicUsage& nic =
        record.nics.emplace_back(NicUsage{host(number), "mlx5_0", 1 << 30, 1 << 30, 0, 0, rate, rate, 5e10});
    if (number == 777) nic.backlogs = {{host(776), "mlx5_0", true, 0.9}, {host(778), "mlx5_0", false, 0.9}};
  }
  return record;
}

class LargeJob : public JobTest {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    write_file("weft-record.json", launcher::to_stored(large_job()));
  }

  std::string tmux(const Command& words) const {
    return run(Command{"tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux"} + words).out;
  }
  std::string screen_with(const std::string& part) const {
    std::string screen;
    EXPECT_TRUE(eventually([&] { return count_of(screen = tmux({"capture-pane", "-p"}), part) > 0; }))
        << screen;
    return screen;
  }
};

TEST_F(LargeJob, TheLiveViewFitsARealTerminalWithTheWorstFirst) {
  if (!is_installed("tmux")) GTEST_SKIP() << "this needs tmux";
  tmux({"new-session", "-d", "-x", "80", "-y", "24", "sh", "-c",
        R"(echo before; "$0" status --watch "$1"; echo "status $?"; stty -a; read line)", kWeft, folder});
  const std::string screen = screen_with("q quits");
  fmt::print("{}", screen);
  EXPECT_TRUE(screen.starts_with("job large: python train.py\n"));
  EXPECT_THAT(screen, AllOf(HasSubstr("slow link: mlx5_0 on node0777"), HasSubstr("late: rank 4321"),
                            ContainsRegex("FAILOVERS\nnode0777 mlx5_0[^\n]*slow\n"),
                            ContainsRegex("and 99[0-9] more")));

  tmux({"resize-window", "-x", "140", "-y", "60"});
  EXPECT_TRUE(eventually([&] { return count_of(tmux({"capture-pane", "-p"}), "mlx5_0") > 15; }));

  tmux({"send-keys", "q"});
  EXPECT_THAT(screen_with(" echo "),
              AllOf(HasSubstr("before\nstatus 0\n"), HasSubstr(" icanon "), Not(HasSubstr("q quits"))));
  tmux({"send-keys", "Enter"});
}

TEST_F(LargeJob, TheLiveViewIsRefusedInAPipe) {
  const Outcome outcome = run({kWeft, "status", "--watch", folder});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("--watch needs a terminal"));
}

TEST_F(LargeJob, MetricsHaveBoundedLabels) {
  ASSERT_EQ(run({kWeft, "status", folder, "--format", "prometheus", "--output", folder / "weft.prom"}).status,
            0);
  const std::string metrics = contents_of(folder / "weft.prom");
  EXPECT_EQ(count_of(metrics, "\nweft_calls_total{"), 33);
  EXPECT_THAT(
      metrics,
      AllOf(HasSubstr(R"(weft_calls_total{communicator="tp \"0\" \\ é",memory="cuda")"),
            HasSubstr(
                R"(communicator="others",memory="cuda",collective="all_reduce",algorithm="packets"} 96800)"),
            HasSubstr(R"(weft_straggler_cost_ratio{host="node0540",rank="4321"} 0.2)")));
}

TEST_F(LargeJob, PromtoolAcceptsTheMetricsAndTheAlerts) {
  if (!is_installed("promtool")) GTEST_SKIP() << "`./dev test check` installs promtool";
  const Outcome metrics =
      run({"sh", "-c", R"("$0" status "$1" --format prometheus | promtool check metrics)", kWeft, folder});
  EXPECT_EQ(metrics.status, 0) << metrics.err;
  const Outcome alerts =
      run({"promtool", "test", "rules", WEFT_SOURCE_DIR "/tests/launcher/alerts_test.yaml"});
  EXPECT_EQ(alerts.status, 0) << alerts.out << alerts.err;
}

}  // namespace
}  // namespace weft::testing
