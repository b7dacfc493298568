// Which interface carries the bytes, on pretend hosts.
#include <gmock/gmock.h>

#include <list>
#include <thread>

#include "tests/harness/cluster.h"
#include "tests/transport/rank.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::HasSubstr;

// What the role "ring" sends, and a bound on all else that crosses a link.
constexpr uint64_t kRingBytes = 8 * kMiB;
constexpr uint64_t kChatter = 64 * kKiB;

// One rank on each of the first `size` hosts. Returns what they print.
std::vector<std::string> run_job(const Cluster& cluster, int size, std::vector<std::string> environment = {},
                                 const std::string& role = "ring") {
  environment.insert(environment.begin(), "UCX_NET_DEVICES=all");
  const Board board;
  std::list<Process> ranks;
  for (int rank = 0; rank < size; ++rank)
    ranks.emplace_back(cluster.on(rank, peer_command(role, "network", rank, size, board)), environment);
  std::vector<std::string> printed;
  for (Process& rank : ranks) {
    const Outcome outcome = rank.wait();
    EXPECT_EQ(outcome.status, 0);
    printed.push_back(outcome.err + outcome.out);
  }
  return printed;
}

// An interface that is up, and leads to nobody.
void add_dead_end(const Cluster& cluster, int host, const std::string& name, const std::string& address) {
  cluster.configure(host, fmt::format("ip link add {0} up type veth peer name {0}-end; ip link set {0}-end "
                                      "up; ip address add {1} dev {0};"
                                      "until ip link show {0} | grep -q 'state UP'; do sleep 0.01; done",
                                      name, address));
}

TEST(Routes, BytesCrossTheWireThoughHostsShareAKernel) {
  const Cluster cluster({.hosts = 3});
  SKIP_WITHOUT(cluster);
  EXPECT_THAT(run_job(cluster, 3, {"UCX_TLS=sm,self,tcp"}), Each("tcp on rail0\ntcp on rail0\n"));
  for (int host = 0; host < 3; ++host) {
    EXPECT_GT(cluster.traffic(host).sent, kRingBytes);
    EXPECT_GT(cluster.traffic(host).received, kRingBytes);
  }
}

TEST(Routes, DeadEndsAndTwinBridgesArePassedOver) {
  const Cluster cluster({.hosts = 3});
  SKIP_WITHOUT(cluster);
  for (int host = 0; host < 3; ++host) {
    add_dead_end(cluster, host, "a-shared", fmt::format("10.1.0.{}/24", host + 1));
    add_dead_end(cluster, host, "a-private", fmt::format("10.2.{}.1/24", host));
    add_dead_end(cluster, host, "a-twin", "172.17.0.1/16");
    cluster.configure(host, fmt::format("ip route add default via 10.2.{}.254", host));
  }
  EXPECT_THAT(run_job(cluster, 3), Each(EndsWith("\ntcp on rail0\n")));
  EXPECT_THAT(run_job(cluster, 3, {"PEER_PREFERS=a-shared"}), Each(EndsWith("\ntcp on rail0\n")));
}

TEST(Routes, ARankStripesOverTheRailsThatAreItsOwn) {
  const Cluster cluster({.rails = 3});
  SKIP_WITHOUT(cluster);
  EXPECT_THAT(run_job(cluster, 2, {"PEER_SHARERS=3", "PEER_TURN=1"}), Each("tcp on rail1\ntcp on rail1\n"));
  EXPECT_LT(cluster.traffic(0, 0).sent + cluster.traffic(0, 2).sent, kChatter);
  EXPECT_THAT(run_job(cluster, 2, {"PEER_SHARERS=2"}), Each(EndsWith("\ntcp on rail0, tcp on rail2\n")));
  EXPECT_THAT(run_job(cluster, 2), Each(EndsWith("\ntcp on rail0, tcp on rail1, tcp on rail2\n")));
}

TEST(Routes, ARankWhoseRailIsDeadTakesAnotherAndSaysSo) {
  const Cluster cluster({.rails = 3});
  SKIP_WITHOUT(cluster);
  cluster.cut("host1:rail1");
  EXPECT_THAT(run_job(cluster, 2, {"PEER_SHARERS=3", "PEER_TURN=1", "PEER_SETTLING=2"}),
              Each(AllOf(HasSubstr("(rail1, 10.77.1."), HasSubstr("does not work: no answer"),
                         EndsWith("\ntcp on rail2\n"))));
}

TEST(Routes, TheNearestDeviceComesFirstAndTheUsersBeforeThat) {
  const Cluster cluster({.rails = 3});
  SKIP_WITHOUT(cluster);
  EXPECT_THAT(run_job(cluster, 2, {"PEER_PREFERS=rail1"}), Each(EndsWith("\ntcp on rail1\n")));
  EXPECT_THAT(run_job(cluster, 2, {"PEER_PREFERS=rail1", "UCX_NET_DEVICES=rail2"}),
              Each(EndsWith("\ntcp on rail2\n")));
  EXPECT_LT(cluster.traffic(0, 0).sent, kChatter);
}

TEST(Routes, EachDirectionMayTakeItsOwnRail) {
  const Cluster cluster({.rails = 2});
  SKIP_WITHOUT(cluster);
  const Board board;
  Process second(cluster.on(1, peer_command("ring", "network", 1, 2, board)),
                 {"UCX_NET_DEVICES=all", "PEER_SHARERS=2", "PEER_TURN=1"});
  EXPECT_EQ(run(cluster.on(0, peer_command("ring", "network", 0, 2, board)),
                {"UCX_NET_DEVICES=all", "PEER_SHARERS=2"})
                .status,
            0);
  EXPECT_EQ(second.wait().status, 0);
  EXPECT_GT(cluster.traffic(0, 0).sent, kRingBytes);
  EXPECT_GT(cluster.traffic(1, 1).sent, kRingBytes);
}

TEST(Routes, HostsWithOnlyIpv6Connect) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  if (!std::filesystem::exists("/proc/sys/net/ipv6")) GTEST_SKIP() << "this kernel has no IPv6";
  for (int host = 0; host < 2; ++host)
    cluster.configure(
        host, fmt::format("ip -4 address flush rail0; ip address add fd77::{}/64 dev rail0 nodad", host + 1));
  EXPECT_THAT(run_job(cluster, 2), Each(EndsWith("\ntcp on rail0\n")));
}

// Each script runs on both hosts, with $n 1 or 2.
TEST(Routes, HostsThatCanReachEachOtherInAnyWayConnect) {
  const std::map<std::string, std::string> cases{
      {"a second address", "ip address add 10.$n.0.1/24 dev rail0; ip address add 10.9.0.$n/24 dev rail0"},
      {"an alias",
       "ip address add 10.$n.0.1/24 dev rail0; ip address add 10.9.0.$n/24 dev rail0 label rail0:1"},
      {"IPv4 on one side only",
       "ip address add fd09::$n/64 dev rail0 nodad; [ $n = 2 ] || ip address add 10.9.0.1/24 dev rail0"},
      {"IPv4 that leads nowhere",
       "ip address add fd09::$n/64 dev rail0 nodad; ip address add 10.9.0.$n/24 dev rail0;"
       "ip route add blackhole 10.9.0.$((3 - n))"},
      {"many interfaces",
       "ip address add 10.9.0.$n/24 dev rail0; for i in $(seq 20); do "
       "ip link add c$i up type veth peer name p$i; ip link set p$i up; "
       "ip address add 172.20.$i.$n/32 dev c$i; done"},
      {"no loopback", "ip address add 10.9.0.$n/24 dev rail0; ip link set lo down"}};
  for (const auto& [name, script] : cases) {
    if (script.find("fd09") != std::string::npos && !std::filesystem::exists("/proc/sys/net/ipv6")) continue;
    const Cluster cluster({});
    SKIP_WITHOUT(cluster);
    for (int host = 0; host < 2; ++host)
      cluster.configure(host, fmt::format("n={}; ip -4 address flush rail0; {}", host + 1, script));
    EXPECT_THAT(run_job(cluster, 2), Each("tcp on rail0\ntcp on rail0\n")) << name;
  }
}

TEST(Routes, APeerWithNoWayToItIsReported) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  cluster.configure(1, "ip -4 address flush rail0; ip address add 10.99.0.1/24 dev rail0");
  EXPECT_THAT(run_job(cluster, 2, {}, "report-end"),
              Each(AllOf(HasSubstr("none of its addresses (10."), HasSubstr("10.99.0.1 on rail0"),
                         HasSubstr("10.77.0.1 on rail0"))));
}

// What rank 0 reports once the other host is cut off while their connection is idle, and how long that took.
std::pair<std::string, Seconds> after_a_cut(const Cluster& cluster, std::vector<std::string> environment) {
  const Board board;
  environment.emplace_back("UCX_NET_DEVICES=all");
  Process first(cluster.on(0, peer_command("report-end", "network", 0, 2, board)), environment);
  const Process second(cluster.on(1, peer_command("report-end", "network", 1, 2, board)), environment);
  board.read("connected0");
  board.read("connected1");
  // The kernel probes only a connection on which everything has been acknowledged.
  cluster.configure(0, "while ss -Hti | grep -q unacked; do sleep 0.01; done");
  const Deadline since_cut(kLongestTimeout);
  cluster.cut("host1");
  std::string report = first.wait().out;
  return {std::move(report), since_cut.waited()};
}

TEST(Routes, AVanishedHostIsGivenUpAfterTheHostTimeoutAndNoSooner) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  const auto [report, waited] = after_a_cut(cluster, {"PEER_HOST_TIMEOUT=10"});
  EXPECT_THAT(report, HasSubstr("the connection broke (from rail0 to rail0, 10.77.0.2: "));
  EXPECT_GE(waited.count(), 10);
}

TEST(Routes, AnOwnerWithAnotherPathIsOnlyToldOfTheSilence) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  const auto [report, waited] = after_a_cut(cluster, {"PEER_HOST_TIMEOUT=2", "PEER_REPORTS_SILENCE=1"});
  EXPECT_EQ(report, "silent\n");
  EXPECT_GE(waited.count(), 1.9);
}

TEST(Routes, FirstContactOutlastsALinkThatIsDown) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  cluster.cut("host1");
  // The kernel gives up looking for a neighbour after 3 s.
  const std::jthread mender([&] {
    std::this_thread::sleep_for(Seconds(5));
    cluster.mend("host1");
  });
  EXPECT_THAT(run_job(cluster, 2), Each(EndsWith("\ntcp on rail0\n")));
}

}  // namespace
}  // namespace weft::testing
