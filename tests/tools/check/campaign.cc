// `./dev test check`: seeded faults and clean runs on 8 pretend hosts, and a comparison with iperf3.
#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "support/deadline.h"
#include "tests/tools/check/runs.h"

namespace weft::testing {
namespace {

using ::testing::IsEmpty;

constexpr int kHosts = 8;
constexpr int kMegabits = 400;
constexpr int kRuns = 20;

std::string rate(int divisor) { return fmt::format("{}mbit", kMegabits / divisor); }

// Returns the findings that the fault deserves. The launcher is on rail0, so only rail1 is cut.
std::vector<std::string> seed_fault(const Cluster& cluster, int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](int count) { return static_cast<int>(random() % count); };
  const auto slow_down = [&](int host, const std::string& rail) {
    const bool sends = pick(2) == 0;
    cluster.shape(fmt::format("host{}{}", host, rail.empty() ? "" : ":" + rail), rate(2 + 2 * pick(2)),
                  sends ? "out" : "in");
    return fmt::format("slow-{} host{} {} {}", rail.empty() ? "host" : "nic", host,
                       rail.empty() ? "rail0,rail1" : rail, sends ? "send" : "receive");
  };
  const int host = pick(kHosts);
  const int other = (host + 1 + pick(kHosts - 1)) % kHosts;
  const std::string rail = fmt::format("rail{}", pick(2));
  switch (seed % 10) {
    case 0:
    case 1:
    case 2: return {slow_down(host, "")};
    case 3: return {slow_down(host, rail)};
    case 4:
      cluster.shape("all:" + rail, rate(2 + 2 * pick(2)));
      return {fmt::format("slow-rail {} both", rail)};
    case 5:
    case 6:
      cluster.shape(fmt::format("leaf{}:{}", host / 2, rail), rate(2 + 2 * pick(2)));
      return {fmt::format("slow-uplink host{} host{} {} both", host / 2 * 2, host / 2 * 2 + 1, rail)};
    case 7:
      cluster.cut(fmt::format("host{}:rail1", host));
      return {fmt::format("dead-nic host{} rail1 both", host)};
    case 8: return {slow_down(host, ""), slow_down(other, rail)};
    default:
      cluster.cut(fmt::format("host{}:rail1", host));
      return {fmt::format("dead-nic host{} rail1 both", host), slow_down(other, "rail0")};
  }
}

// A seed, and whether every core is kept busy meanwhile.
class Campaign : public ::testing::TestWithParam<std::tuple<int, bool>> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(cluster);
    while (std::get<bool>(GetParam()) && loops_.size() < std::thread::hardware_concurrency())
      loops_.emplace_back([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
  }

  CheckRun timed_check() const {
    const Deadline limit(Seconds(60));
    CheckRun check(cluster);
    fmt::print("{:.1f} s, {} rounds, {} doubts: {}\n", limit.waited().count(), check.json.value("rounds", 0),
               check.json["doubts"].size(), ::testing::PrintToString(check.blamed()));
    EXPECT_FALSE(limit.expired());
    return check;
  }

  const Cluster cluster{{.hosts = kHosts, .rails = 2, .leaves = 4, .rate = rate(1)}};

 private:
  std::vector<std::jthread> loops_;
};

TEST_P(Campaign, Fault) {
  const std::vector<std::string> deserved = seed_fault(cluster, std::get<int>(GetParam()));
  const CheckRun check = timed_check();
  EXPECT_THAT(check.blamed(), ::testing::UnorderedElementsAreArray(deserved))
      << check.json["findings"].dump(1) << check.json["doubts"].dump(1);
  EXPECT_EQ(check.status, 1);
}

TEST_P(Campaign, Clean) {
  const CheckRun check = timed_check();
  EXPECT_THAT(check.blamed(), IsEmpty()) << check.json["findings"].dump(1) << check.json["doubts"].dump(1);
  EXPECT_EQ(check.status, 0);
}

INSTANTIATE_TEST_SUITE_P(Idle, Campaign,
                         ::testing::Combine(::testing::Range(0, kRuns), ::testing::Values(false)));
INSTANTIATE_TEST_SUITE_P(Busy, Campaign,
                         ::testing::Combine(::testing::Range(0, kRuns), ::testing::Values(true)));

double iperf_gbit_per_s(const Cluster& cluster) {
  Process server(cluster.on(1, {"iperf3", "--server", "--one-off", "--forceflush"}));
  for (const Deadline limit(Seconds(20)); server.output_so_far().empty() && !limit.expired();)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const auto report = nlohmann::json::parse(
      run(cluster.on(0, {"iperf3", "--client", "10.77.0.2", "--time", "2", "--json"})).out);
  return report.at("end").at("sum_received").at("bits_per_second").get<double>() / 1e9;
}

TEST(Bandwidth, AgreesWithIperf) {
  if (run({"sh", "-c", "command -v iperf3"}).status != 0) GTEST_SKIP() << "there is no iperf3";
  for (const char* shaped : {"100mbit", "400mbit", "2gbit", "none"}) {
    const Cluster cluster({.rate = shaped});
    SKIP_WITHOUT(cluster);
    // The best of a few turns, since other work on the machine can only slow them.
    double iperf = 0;
    double weft = 0;
    for (int turn = 0; turn < 3; ++turn) {
      iperf = std::max(iperf, iperf_gbit_per_s(cluster));
      const CheckRun check(cluster, {"--streams", "1"});
      weft = std::max<double>(weft, check.json.at("rails").at(0).at("paths").at(0).at("gbit_per_s"));
    }
    fmt::print("{}: iperf3 {:.4f} Gbit/s, weft check {:.4f}\n", shaped, iperf, weft);
    EXPECT_GT(weft, 0.9 * iperf);
    // Where only the processor limits both, the check may well be the faster.
    if (shaped != std::string_view("none")) {
      EXPECT_LT(weft, 1.1 * iperf);
    }
  }
}

}  // namespace
}  // namespace weft::testing
