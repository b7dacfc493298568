// RDMA beside TCP, in the virtual machine of `./dev test roce`.
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "tests/harness/process.h"
#include "tests/transport/rank.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

class SoftRoceLinks : public ::testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("SOFT_ROCE_MACHINE") == nullptr)
      GTEST_SKIP() << "it needs a verbs device: run ./dev test roce";
  }

  Board board;
};

TEST_F(SoftRoceLinks, RdmaIsPreferred) {
  const Process second(peer_command("ring", "network", 1, 2, board));
  const Outcome outcome = run(peer_command("ring", "network", 0, 2, board), {"PEER_SETTLING=3"});
  EXPECT_THAT(outcome.out, EndsWith("rdma on rxe0:1\n"));
  EXPECT_EQ(outcome.err, "");
}

TEST_F(SoftRoceLinks, APeerWithoutRdmaIsReachedByTcpWithOneWarning) {
  const Process second(peer_command("ring", "network", 1, 2, board), {"UCX_TLS=tcp"});
  const Outcome outcome = run(peer_command("ring", "network", 0, 2, board));
  EXPECT_THAT(outcome.out, EndsWith("tcp on lo\n"));
  EXPECT_EQ(outcome.err,
            "weft: warning: using TCP, which is slower, from host0 to host1: a rank there has no usable RDMA "
            "device\n");
}

TEST_F(SoftRoceLinks, ASilentDeviceIsAFallToTcpWithItsReason) {
  const std::vector<std::string> deaf{"UCX_UD_ETH_DGID_CHECK=y", "PEER_SETTLING=8"};
  const Process second(peer_command("ring", "network", 1, 2, board), deaf);
  const Outcome outcome = run(peer_command("ring", "network", 0, 2, board), deaf);
  EXPECT_EQ(outcome.status, 0);
  if (outcome.out.starts_with("rdma")) GTEST_SKIP() << "that setting silences only an old UCX";
  EXPECT_THAT(outcome.out, EndsWith("tcp on lo\n"));
  EXPECT_THAT(outcome.err,
              HasSubstr("host1 (rxe0:1) does not work: no answer. Its traffic goes by tcp on lo"));
}

TEST_F(SoftRoceLinks, TooLittleLockableMemoryIsAFallToTcpWithItsReason) {
  const Process second(peer_command("ring", "network", 1, 2, board), {"UCX_TLS=tcp"});
  std::vector<std::string> command = peer_command("ring", "network", 0, 2, board);
  command.insert(command.begin(), {"prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"});
  const Outcome outcome = run(command);
  EXPECT_THAT(outcome.out, EndsWith("tcp on lo\n"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("using TCP"), HasSubstr("ulimit -l")));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

void expect_no_event(NetworkRank& self, Seconds duration) {
  const Deadline deadline(duration);
  self.await([&] { return deadline.expired(); });
  EXPECT_FALSE(self.network->next_event());
}

TEST_F(SoftRoceLinks, ADeathShowsOnTheIdleSocketBeforeRdmaTimesOut) {
  Process peer(peer_command("send-and-stay", "network", 1, 2, board));
  NetworkRank self({.rank = 0}, board);
  for (int tag = 0; tag < Link::kDepth; ++tag) self.receive(1, Rank::kMaxBytes, tag);
  expect_no_event(self, Seconds(2));  // the socket connects meanwhile
  EXPECT_THAT(self.network->describe(1), EndsWith("rdma on rxe0:1"));
  ::kill(peer.pid(), SIGKILL);
  EXPECT_THAT(self.await_event().text, HasSubstr("the connection broke (from lo to lo"));
}

TEST_F(SoftRoceLinks, AStoppedPeerOutlastsTheTimeoutOfUcx) {
  const Process peer(peer_command("send-and-stay", "network", 1, 2, board));
  NetworkRank self({.rank = 0}, board);
  for (int tag = 0; tag < Link::kDepth; ++tag) self.receive(1, Rank::kMaxBytes, tag);
  ::kill(peer.pid(), SIGSTOP);
  for (int second = 0; second < 40; ++second) expect_no_event(self, Seconds(1));
  ::kill(peer.pid(), SIGCONT);
  self.send(1, 1, 0);
  self.receive(1, 1, 0, /*channel=*/1);
}

TEST_F(SoftRoceLinks, AForkedChildKeepsTheNeighboursOfRegisteredBuffers) {
  const Process peer(peer_command("send-and-stay", "network", 1, 2, board));
  NetworkRank self({.rank = 0}, board);
  self.receive(1, Rank::kMaxBytes, 0);
  std::vector<std::string> neighbours;
  for (int tag = 0; tag < 32; ++tag) {
    self.send(1, 4 * kKiB, tag, /*channel=*/2);
    for (int index = 0; index < 8; ++index) neighbours.emplace_back(kKiB, 'x');
  }
  const pid_t child = ::fork();
  if (child == 0) ::_exit(std::ranges::count(neighbours, std::string(kKiB, 'x')) == 256 ? 0 : 1);
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

// It needs a process of its own, since UCX reads the routing table once.
using TwoSoftRoceDevices = SoftRoceLinks;

// Two cables, with a device at each end. UCX_TLS leaves the data no socket to go by.
TEST_F(TwoSoftRoceDevices, TrafficMovesToTheOtherAndComesBack) {
  const auto shell = [](const std::string& script) { ASSERT_EQ(run({"sh", "-ec", script}).status, 0); };
  shell(
      "ip link add veth2 mtu 9000 type veth peer name veth3 mtu 9000;"
      "for end in 2 3; do ip address add 198.51.100.$end/24 dev veth$end; ip link set veth$end up; done;"
      "for end in 1 2 3; do rdma link add rxe$end type rxe netdev veth$end; done;"
      "echo 1 >/proc/sys/net/ipv4/conf/all/accept_local");
  ::setenv("UCX_TLS", "rc", 1);
  ::setenv("UCX_NET_DEVICES", "rxe0:1,rxe2:1", 1);
  NetworkRank sender(options_for("network", 0), board);
  ::setenv("UCX_NET_DEVICES", "rxe1:1,rxe3:1", 1);
  NetworkRank receiver(options_for("network", 1), board);
  int tag = 0;
  Seconds longest{};
  const auto move_until = [&](const std::string& devices) {
    for (int good = 0; good < 20; ++tag) {
      const Deadline since(kLongestTimeout);
      sender.await([&] { return receiver.network->progress(), sender.try_send(1, Rank::kMaxBytes, tag); });
      sender.await([&] { return receiver.network->progress(), !receiver.link(0).peek().empty(); });
      receiver.receive(0, Rank::kMaxBytes, tag);
      longest = std::max(longest, since.waited());
      good = sender.network->describe(1) == devices ? good + 1 : 0;
      ASSERT_LT(tag, 5000) << sender.network->describe(1);
    }
  };
  move_until("rdma on rxe0:1, rdma on rxe2:1");
  longest = {};
  // Its packets then vanish, as behind a dead switch.
  shell("ip neighbour replace 198.51.100.3 lladdr 02:00:00:00:00:99 dev veth2");
  move_until("rdma on rxe0:1");
  fmt::print("after the cut, a message took at most {:.1f} s\n", longest.count());
  EXPECT_GT(sender.network->counters().resent, 0);
  shell("ip neighbour delete 198.51.100.3 dev veth2");
  move_until("rdma on rxe0:1, rdma on rxe2:1");
}

TEST_F(SoftRoceLinks, TheIdleSocketsNetworkMayFail) {
  const Process peer(peer_command("send-and-stay", "network", 1, 2, board));
  NetworkRank self({.rank = 0}, board);
  for (int tag = 0; tag < Link::kDepth; ++tag) self.receive(1, Rank::kMaxBytes, tag);
  expect_no_event(self, Seconds(2));
  ASSERT_GT(break_tcp_connections(), 0);
  expect_no_event(self, Seconds(2));
  self.send(1, 1, 0);
  self.receive(1, 1, 0, /*channel=*/1);
}

}  // namespace
}  // namespace weft::testing
