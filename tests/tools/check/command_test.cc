#include <gmock/gmock.h>

#include <csignal>
#include <deque>
#include <thread>

#include "support/deadline.h"
#include "support/text.h"
#include "tests/tools/check/runs.h"
#include "tools/check/find_layout.h"
#include "topology/catalogue/presets.h"

namespace weft::testing {
namespace {

using namespace checking;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// One run has all three faults, which must not hide each other.
TEST(Check, NamesASlowSenderALateRankAndACutCable) {
  const Cluster cluster({.hosts = 4, .rails = 2, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  cluster.shape("host1:rail0", "50mbit", "out");
  cluster.cut("host3:rail1");
  const Scratch scratch;
  Cluster::Command command =
      check_command({"--write-hostfile", scratch.path("hosts"), "--html", scratch.path("page.html")});
  command.insert(command.begin(),
                 {"-x", "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0", "sh", "-c",
                  R"([ "$WEFT_HOST_ID" != host2 ] || export LD_PRELOAD="$0"; exec "$@")", WEFT_SLOW_SLEEP});
  const CheckRun check(run(cluster.mpirun(command)));
  EXPECT_EQ(check.status, 1);
  ASSERT_THAT(check.blamed(),
              ElementsAre("slow-nic host1 rail0 send", "dead-nic host3 rail1 both", "late-rank host2 rank 2"))
      << check.out;
  EXPECT_NEAR(check.json["findings"][0]["measured"], 0.048, 0.015);
  EXPECT_EQ(check.json["findings"][2]["ranks"], nlohmann::json{2});
  EXPECT_EQ(read_text_file(scratch.path("hosts")),
            "host0 slots=1\n# host1: slow-nic\n# host2: late-rank\n# host3: dead-nic\n");
  EXPECT_THAT(read_text_file(scratch.path("page.html")), HasSubstr("rail0 on host1, when sending"));
}

TEST(Check, ACleanFabricRaisesNoAlarm) {
  const Cluster cluster({.hosts = 3, .slots = 2, .rails = 2, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  const CheckRun check(cluster, {"--streams", "2"});
  EXPECT_EQ(check.status, 0);
  ASSERT_THAT(check.blamed(), IsEmpty()) << check.out;
  for (int rail = 0; rail < 2; ++rail) {
    EXPECT_EQ(check.json["rails"][rail]["paths"].size(), 6);
    EXPECT_GT(cluster.traffic(2, rail).sent, 4'000'000);
  }
}

// No launcher here ends the job at a rank's death: the ranks are started as on Kubernetes.
TEST(Check, GoesOnWithoutAHostThatDies) {
  const Cluster cluster({.hosts = 4, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  const Scratch scratch;
  std::deque<Process> ranks;
  for (int rank = 0; rank < 4; ++rank) {
    ranks.emplace_back(
        cluster.on(rank, check_command()),
        Cluster::Command{"WEFT_COORDINATOR=host0:29400", "WEFT_TOKEN=0123456789abcdef", "WEFT_SIZE=4",
                         fmt::format("WEFT_RANK={}", rank), "WEFT_JOBS_DIR=" + scratch.path("jobs")});
  }
  for (const Deadline limit(Seconds(60)); cluster.traffic(2).received < 1'000'000 && !limit.expired();) {
  }
  ::kill(ranks[2].pid(), SIGKILL);
  const CheckRun check(ranks[0].wait());
  ASSERT_THAT(check.blamed(), ElementsAre("lost-host host2")) << check.out;
  EXPECT_EQ(check.status, 1);
  EXPECT_GT(check.json["rails"][0]["all_to_all_gbit_per_s"], 0);
}

TEST(Check, BurnsInOneHostAndHoldsItToASavedRun) {
  const Scratch scratch;
  const CheckRun first(run(check_command({"--duration", "1s", "--save", scratch.path("run.json")})));
  ASSERT_EQ(first.status, 0) << first.err;
  EXPECT_GE(first.json["seconds"], 1);
  nlohmann::json saved = nlohmann::json::parse(read_text_file(scratch.path("run.json")));
  EXPECT_EQ(saved, first.json);
  for (nlohmann::json& figure : saved["figures"]) figure["value"] = 1e5;
  const CheckRun second(
      run(check_command({"--baseline", scratch.write("faster.json", "\xef\xbb\xbf" + saved.dump(1))})));
  EXPECT_EQ(second.status, 1);
  ASSERT_THAT(second.blamed(), ElementsAre(::testing::StartsWith("slow-memory")));
  EXPECT_GE(second.json["findings"][0]["first_seen"], second.json["date"]);
}

TEST(Check, NamesWhatHasVanishedOrFallenShortButNotWhatWasLeftOut) {
  const Cluster cluster({.hosts = 3, .rails = 2, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  const Scratch scratch;
  const auto alone = [&](const Cluster::Command& options, const Cluster::Command& settings = {}) {
    return CheckRun(run(cluster.on(1, check_command(options)), settings));
  };
  const Cluster::Command baseline{"--gate", "--baseline", scratch.path("saved.json")};
  nlohmann::json saved = alone({}).json;
  saved["figures"].clear();  // memory's rate varies with the machine's load
  scratch.write("saved.json", saved.dump());
  for (int host = 0; host < 3; ++host) cluster.configure(host, "ip link set rail1 down");
  EXPECT_THAT(alone(baseline).blamed(), ElementsAre("missing-nic host1 rail1"));
  EXPECT_THAT(alone(baseline, {"UCX_NET_DEVICES=rail0"}).blamed(), IsEmpty());

  cluster.shape("host2:rail0", "160mbit", "out");
  const CheckRun slow(cluster, {"--gate", "--expect", "0.19"});
  EXPECT_EQ(slow.status, 1);
  // On a crowded machine it may stay a doubt, which fails the gate too.
  if (slow.blamed().empty()) {
    EXPECT_EQ(slow.json["expectation_in_doubt"], true);
  } else {
    EXPECT_THAT(slow.blamed(), ::testing::Each(HasSubstr("host2")));
  }
}

TEST(Check, NamesAHostWithAnotherMtu) {
  const Cluster cluster({.hosts = 3, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  cluster.configure(1, "ip link set rail0 mtu 1400");
  const CheckRun check(cluster, {"--budget", "0.1"});
  ASSERT_THAT(check.blamed(), ElementsAre("mtu-mismatch host1 rail0"));
  EXPECT_THAT(check.out, HasSubstr("an MTU of 1400, where most hosts have 1500"));
}

// Ranks that share a core on an unshaped link can measure nothing but that core.
TEST(Check, AProcessorThatCannotMeetTheExpectationFailsOnlyAGate) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  const auto check_with = [&](const Cluster::Command& options) {
    Cluster::Command command = check_command(options);
    command.insert(command.begin(), {"taskset", "-c", std::to_string(::sched_getcpu())});
    return CheckRun(run(cluster.mpirun(command)));
  };
  const CheckRun check = check_with({"--expect", "4000"});
  EXPECT_EQ(check.status, 0) << check.out;
  EXPECT_THAT(check.json["doubts"].dump(), HasSubstr("processors"));
  const CheckRun gate = check_with({"--expect", "4000", "--gate"});
  EXPECT_EQ(gate.status, 1);
  EXPECT_THAT(gate.blamed(), IsEmpty());
}

TEST(Check, SaysBesideItsCsvWhyAGateFailed) {
  const std::string saved = WEFT_SOURCE_DIR "/tests/tools/released/0.1.0/check-two-hosts.json";
  const auto outcome =
      run({kWeft, "check", "--no-gpus", "--no-switches", "--format", "csv", "--gate", "--baseline", saved},
          {"WEFT_HOST_ID=spare"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex("rail,[a-z_,]*\n"));
  EXPECT_THAT(outcome.err, HasSubstr("the saved run has nothing on spare"));
}

TEST(Check, AnInterruptedBurnInKeepsItsReports) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    const Scratch scratch;
    Cluster::Command command = check_command(
        {"--duration", "1h", "--save", scratch.path("run.json"), "--html", scratch.path("a page.html")});
    if (signal != SIGKILL)
      command.insert(command.begin(), {"env", "--default-signal", kWeft, "run", "-n", "2", "--"});
    Process process(command);
    for (const Deadline limit(Seconds(120));
         !std::filesystem::exists(scratch.path("a page.html")) && !limit.expired();)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    ::kill(process.pid(), signal);
    const CheckRun check(process.wait());
    EXPECT_EQ(check.status, 128 + signal) << check.err;
    const auto saved = nlohmann::json::parse(read_text_file(scratch.path("run.json")));
    if (signal != SIGKILL) {
      EXPECT_EQ(saved, check.json);
    }
    EXPECT_EQ(saved["complete"], false);
    EXPECT_THAT(saved["findings"], IsEmpty());
    EXPECT_THAT(saved["figures"], ::testing::Not(IsEmpty()));
    EXPECT_THAT(read_text_file(scratch.path("a page.html")), HasSubstr("did not run to its end"));
    EXPECT_THAT(saved["command"].get<std::string>(),
                ::testing::EndsWith("--html '" + scratch.path("a page.html") + "'"));
  }
}

TEST(Check, ReportsRecordTheDateVersionCommandAndDrivers) {
  const Scratch scratch;
  const std::string version(trim(run({kWeft, "--version"}).out));
  const std::string kernel(trim(run({"uname", "-r"}).out));
  for (Cluster::Command command : {Cluster::Command{kWeft, "check", "--no-gpus", "--no-switches"},
                                   Cluster::Command{kWeft, "bench", "all-reduce", "-e", "8", "-n", "1"}}) {
    const std::string start = join(command, " ");
    command.insert(command.end(), {"--html", scratch.path("page.html")});
    const std::string text = run(command).out;
    command.insert(command.end(), {"--format", "json"});
    for (const std::string& report : {text, read_text_file(scratch.path("page.html")), run(command).out}) {
      EXPECT_THAT(report, ::testing::ContainsRegex("20[0-9-]{8}T[0-9:]{8}Z"));
      EXPECT_THAT(report, ::testing::AllOf(HasSubstr(version), HasSubstr(start.substr(start.rfind("/weft "))),
                                           HasSubstr(kernel)));
    }
  }
}

TEST(Check, BadInputExitsWithTwoBeforeMeasuring) {
  const Scratch scratch;
  const std::vector<std::pair<Cluster::Command, std::string>> cases{
      {{"--baseline", scratch.path("none")}, "none"},
      {{"--baseline", scratch.write("cut", R"({"format": "weft-check", "ver)")}, "not a run saved"},
      {{"--baseline", scratch.write("odd", R"({"format": "weft-check", "version": 1, "ends": [7]})")},
       "not a run saved"},
      {{"--baseline", scratch.write("new", R"({"format": "weft-check", "version": 2})")}, "version 2"},
      {{"--baseline", scratch.write("text", R"({"format": "weft-check", "version": "1"})")}, "not a number"},
      {{"--baseline", scratch.write("deep", std::string(100'000, '['))}, "nested"},
      {{"--html", scratch.path("no/page.html")}, "folder"},
      {{"--baseline",
        scratch.write(
            "minus",
            R"({"format": "weft-check", "version": 1, "ends": [{"host": "a", "device": "b", "send_gbit_per_s": -1}]})")},
       "not a rate"},
      {{"--tolerance", "90"}, "from 0 to 50"},
      {{"--budget", "soon"}, "--budget"}};
  for (const auto& [options, cause] : cases) {
    const auto outcome = run(check_command(options));
    EXPECT_EQ(outcome.status, 2) << options.back();
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("checking")));
  }
}

TEST(Check, SharesOutAPresetsRailsAndGpus) {
  Inventory inventory = make_preset("dgx-h100", {.hosts = 2}).inventory();
  const auto hardware = std::make_shared<Hardware>(*inventory.hosts[0].hardware);
  for (Gpu& gpu : hardware->gpus.emplace(std::vector(hardware->known_gpus())))
    gpu.pci.bus_id = fmt::format("0000:1{}:00.0", gpu.index);
  for (Nic& nic : hardware->nics.emplace(std::vector(hardware->known_nics())))
    nic.pci.bus_id = "0000:20:00.0";
  for (Host& host : inventory.hosts) host.hardware = hardware;
  const Topology topology(inventory);
  std::vector<RankFacts> ranks;
  for (int rank = 0; rank < 16; ++rank) {
    RankFacts& facts =
        ranks.emplace_back(RankFacts{rank / 8 * 8, topology.host(rank / 8).name, 14, {}, true});
    for (const Gpu& gpu : topology.hardware(0).known_gpus()) facts.gpu_bus_ids.push_back(gpu.pci.bus_id);
  }
  const Layout layout = find_layout(topology, ranks, 0);
  ASSERT_EQ(layout.rails.size(), 16);
  EXPECT_EQ(layout.rails[3].port_gbit_per_s, 400);
  EXPECT_EQ(layout.rails[3].streams, 2);
  EXPECT_EQ(layout.rails[3].ends[1].rank, 11);
  EXPECT_NE(layout.rails[3].ends[1].leaf, layout.rails[4].ends[1].leaf);
  EXPECT_EQ(layout.rails[8 + 3].carrier, 3);
  EXPECT_EQ(layout.rails[8 + 3].ends[1].rank, 11);
  EXPECT_NEAR(layout.hosts[0].gpus[0].nvlink_rates[1], 450, 30);
}

}  // namespace
}  // namespace weft::testing
