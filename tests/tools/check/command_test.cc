#include <gmock/gmock.h>

#include <csignal>
#include <deque>
#include <future>

#include "support/text.h"
#include "tests/tools/check/runs.h"
#include "tools/check/find_layout.h"
#include "tools/check/probe/probes.h"
#include "tools/check/probe/wire.h"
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
  EXPECT_THAT(second.blamed(), ElementsAre(::testing::StartsWith("slow-memory")));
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
  EXPECT_EQ(layout.rails[3].streams, 8);
  EXPECT_EQ(layout.rails[3].ends[1].rank, 11);
  EXPECT_NE(layout.rails[3].ends[1].leaf, layout.rails[4].ends[1].leaf);
  EXPECT_EQ(layout.rails[8 + 3].carrier, 3);
  EXPECT_EQ(layout.rails[8 + 3].ends[1].rank, 11);
  EXPECT_NEAR(layout.hosts[0].gpus[0].nvlink_rates[1], 450, 30);
}

TEST(Check, CountersReportOnlyTheirRise) {
  const Scratch root;
  const std::string port = "sys/class/infiniband/mlx5_0/ports/1/";
  for (const char* folder : {"counters", "hw_counters"})
    std::filesystem::create_directories(root.path(port + folder));
  root.write(port + "counters/symbol_error", "40\n");
  root.write(port + "counters/link_downed", "3\n");
  root.write(port + "hw_counters/np_cnp_sent", "0\n");
  Counters counters(root.path(""));
  EXPECT_EQ(counters.rise(), "");
  root.write(port + "counters/symbol_error", "42\n");
  root.write(port + "hw_counters/np_cnp_sent", "900\n");
  EXPECT_EQ(counters.rise(), "mlx5_0:1\tsymbol_error\t2\t1\nmlx5_0:1\tnp_cnp_sent\t900\t0\n");
}

TEST(Check, AStreamCountsTheBytesThatArriveWrong) {
  std::array<std::unique_ptr<NetworkLinks>, 2> links;
  try {
    for (const int rank : {0, 1}) links[rank] = NetworkLinks::open({.rank = rank, .only_device = "lo"});
  } catch (const Failure& failure) {
    GTEST_SKIP() << failure.what();
  }
  const std::array addresses{links[0]->address(), links[1]->address()};
  for (const auto& one : links) one->set_peers("secret", [&](int rank) { return addresses[rank]; });
  // Ahead of the sender's data goes a message of this round, whose 64 bytes are not the pattern.
  Link& data = links[0]->link(1, 1);
  const std::array<uint32_t, 18> spoiled{7, 3};
  std::memcpy(data.reserve(sizeof spoiled), spoiled.data(), sizeof spoiled);
  data.send();
  Wire sender(std::move(links[0]), Seconds(30));
  Wire receiver(std::move(links[1]), Seconds(30));
  for (const uint32_t round : {7, 8}) {
    const std::array send{Task{.probe = Probe::stream, .peer = 1, .sends = true, .seconds = 0.01}};
    const std::array receive{Task{.probe = Probe::stream, .rank = 1, .seconds = 0.01}};
    auto sent = std::async(std::launch::async, [&] { return sender.run(round, send); });
    const checking::Outcome outcome = receiver.run(round, receive).front();
    EXPECT_EQ(outcome.error + sent.get().front().error, "");
    EXPECT_EQ(outcome.wrong_bytes > 0, round == 7);
  }
}

}  // namespace
}  // namespace weft::testing
