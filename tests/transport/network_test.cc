// What links over the network do beyond the suite in link_test.cc: notices, ends, memory, and life in a
// process.
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <random>
#include <thread>

#include "tests/harness/process.h"
#include "tests/transport/rank.h"
#include "transport/network/descriptors.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Kind = NetworkEvent::Kind;

constexpr size_t kMax = Rank::kMaxBytes;

class NetworkTest : public ::testing::Test {
 protected:
  NetworkTest() { stay_on_loopback(); }

  void on_ranks(int size, const std::function<void(NetworkRank&)>& body) {
    const Board fresh;
    in_threads(size, [&](int rank) {
      NetworkRank self({.rank = rank}, fresh);
      body(self);
      if (self.network) self.leave();
    });
  }

  Board board;
};

TEST_F(NetworkTest, NoticesPassAFullLinkAndReachStrangers) {
  const std::string longest(NetworkLinks::kMaxControlBytes, 'x');
  on_ranks(3, [&](NetworkRank& self) {
    if (self.rank() == 0) {
      while (self.try_send(1, kMax, 0)) {
      }
      for (const int peer : {1, 2}) self.network->notify(peer, longest);
      EXPECT_THROW(self.network->notify(1, longest + 'x'), Failure);
    } else {
      const NetworkEvent notice = self.await_event();
      EXPECT_EQ(notice.kind, Kind::control);
      EXPECT_EQ(notice.peer, 0);
      EXPECT_EQ(notice.text, longest);
      EXPECT_EQ(self.await_event().kind, Kind::left);
    }
  });
}

// One thread moves both ranks, in random turns, so that one ends at any step of their first contact.
TEST_F(NetworkTest, ARankMayEndWhileAConnectionIsBeingMade) {
  if (std::getenv("SOFT_ROCE_MACHINE") != nullptr)
    GTEST_SKIP() << "over RDMA, each end takes seconds to show";
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const Board fresh;
    std::array<NetworkRank, 2> ranks{{{{.rank = 0}, fresh}, {{.rank = 1}, fresh}}};
    ranks[0].send(1, kMax, 0);
    for (size_t turns = random() % 24; turns > 0; --turns) {
      NetworkRank& next = ranks[random() % 2];
      if (random() % 16 == 0) next.try_send(1 - next.rank(), kMax, 0);
      next.network->progress();
      std::this_thread::sleep_for(std::chrono::microseconds(100));  // for UCX's thread, which accepts
    }
    NetworkRank& survivor = ranks[seed % 2];
    ranks[1 - survivor.rank()].network.reset();
    survivor.link(1 - survivor.rank());
    EXPECT_EQ(survivor.await_event().kind, Kind::lost) << "seed " << seed;
  }
}

TEST_F(NetworkTest, AnEndWithoutGoodbyeIsALoss) {
  on_ranks(2, [](NetworkRank& self) {
    if (self.rank() == 0) {
      self.send(1, 1, 0);
      const NetworkEvent end = self.await_event();
      EXPECT_EQ(end.kind, Kind::lost);
      EXPECT_EQ(end.peer, 1);
      EXPECT_THAT(end.text, HasSubstr("connection broke"));
    } else {
      self.receive(0, 1, 0);
      self.network.reset();
    }
  });
}

TEST_F(NetworkTest, APeerThatDiedBeforeFirstContactIsLost) {
  NetworkRank self({.rank = 0}, board);
  if (self.network->describe().starts_with("UCX 1.13.1: rdma"))
    GTEST_SKIP() << "this UCX aborts when an RDMA connection times out unanswered";
  NetworkRank({.rank = 1}, board).network.reset();
  self.link(1);
  const NetworkEvent end = self.await_event();
  EXPECT_EQ(end.kind, Kind::lost);
  EXPECT_THAT(end.text, HasSubstr("has ended or cannot be reached"));
}

TEST_F(NetworkTest, ADrainedRankCanTurnToOtherWork) {
  std::latch receiver_is_done(1);
  on_ranks(2, [&](NetworkRank& self) {
    if (self.rank() == 0) {
      for (int tag = 0; tag < 100; ++tag) self.send(1, kMax, tag);
      self.drain();
      receiver_is_done.wait();
    } else {
      EXPECT_NO_THROW(for (int tag = 0; tag < 100; ++tag) self.receive(0, kMax, tag));
      receiver_is_done.count_down();
    }
  });
}

TEST_F(NetworkTest, AStoppedPeerIsNotLostAndHoldsUpNothing) {
  Process peer(peer_command("send-and-stay", "network", 1, 2, board));
  NetworkRank self({.rank = 0}, board);
  self.send(1, 1, 0);
  self.receive(1, 1, 0, /*channel=*/1);
  ::kill(peer.pid(), SIGSTOP);
  ASSERT_EQ(::waitpid(peer.pid(), nullptr, WUNTRACED), peer.pid());
  for (const int channel : {0, 1}) {
    while (self.try_send(1, kMax, 0, channel)) {
    }
  }
  EXPECT_THAT(self.network->close(Seconds(0.3)), ElementsAre(1));
  EXPECT_FALSE(self.network->next_event());
  self.network.reset();
}

TEST_F(NetworkTest, ForkedChildrenNeitherDisturbNorHideTheirParent) {
  if (std::getenv("SOFT_ROCE_MACHINE") != nullptr)
    GTEST_SKIP() << "a child keeps its parent's RDMA connections alive";
  // LeakSanitizer cannot see the threads that a fork has left behind.
  Process peer(peer_command("fork-and-stay", "network", 1, 3, board), {"ASAN_OPTIONS=detect_leaks=0"});
  NetworkRank self({.rank = 0}, board);
  self.send(1, 1, 0);
  self.receive(1, kMax, 1);
  board.read("child");
  ::kill(peer.pid(), SIGKILL);
  EXPECT_EQ(self.await_event().kind, Kind::lost);

  NetworkRank latecomer({.rank = 2}, board);
  latecomer.link(1);
  EXPECT_EQ(latecomer.await_event().kind, Kind::lost);
  const Outcome outcome = peer.wait();
  EXPECT_EQ(outcome.out + outcome.err, "");
}

TEST_F(NetworkTest, BuffersFollowTheTrafficAndNotThePeers) {
  constexpr int kPeers = 12;
  on_ranks(kPeers + 1, [](NetworkRank& self) {
    if (self.rank() != 0) {
      self.receive(0, kMax, 0);
      self.send(0, kMax, 0);
      self.receive(0, 1, 1);
      for (int tag = 0; tag < Link::kDepth; ++tag) self.send(0, kMax, tag);
      return;
    }
    for (int peer = 1; peer <= kPeers; ++peer) {
      self.send(peer, kMax, 0);
      self.receive(peer, kMax, 0);
    }
    EXPECT_LT(self.network->buffer_bytes(), 3 * kMax);

    for (int peer = 1; peer <= kPeers; ++peer) self.send(peer, 1, 1);
    for (int left = 0; left < kPeers; ++left) EXPECT_EQ(self.await_event().kind, Kind::left);
    EXPECT_GE(self.network->buffer_bytes(), kPeers * Link::kDepth * kMax);
    for (int peer = 1; peer <= kPeers; ++peer) {
      for (int tag = 0; tag < Link::kDepth; ++tag) self.receive(peer, kMax, tag);
    }
    self.await([&] { return self.network->buffer_bytes() <= 3 * kMiB; });
  });
}

TEST_F(NetworkTest, ALowSoftLimitOfFilesIsLifted) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 256;
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
  const NetworkRank self({.rank = 0}, board);
  ::getrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_EQ(limit.rlim_cur, limit.rlim_max);
}

TEST_F(NetworkTest, OpeningAndClosingLeavesNoDescriptor) {
  const auto descriptors_after = [&](int cycles) {
    for (int cycle = 0; cycle < cycles; ++cycle) {
      on_ranks(2, [](NetworkRank& self) {
        self.send(1 - self.rank(), 1, 0);
        self.receive(1 - self.rank(), 1, 0);
      });
    }
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto first = descriptors_after(1);
  EXPECT_EQ(descriptors_after(10), first);
}

TEST_F(NetworkTest, ADamagedAddressIsRefused) {
  NetworkRank self({.rank = 0}, board);
  const std::string address = self.network->address();
  board.post("1", address.substr(0, address.size() - 1));
  board.post("2", "GET / HTTP/1.1");
  EXPECT_THAT([&] { self.link(1); },
              ThrowsMessage<Failure>(HasSubstr("rank 1: a message from a peer is cut short")));
  EXPECT_THAT([&] { self.link(2); }, ThrowsMessage<Failure>(HasSubstr("not from this version")));
}

TEST_F(NetworkTest, StrayClientsLeaveTheJobUnaffected) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  NetworkRank first({.rank = 0}, board);
  if (!first.network->describe().ends_with("tcp on lo")) GTEST_SKIP() << "only TCP has a listener";
  const std::vector<int> listeners =
      network::sockets_listening_on(network::IpAddress::of(generic).value_or(network::IpAddress{}));
  ASSERT_EQ(listeners.size(), 1);
  socklen_t length = sizeof address;
  ASSERT_EQ(::getsockname(listeners[0], generic, &length), 0);

  std::vector<FileDescriptor> lingering;
  for (const std::string_view words : {"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "abc", ""}) {
    for (const bool stays : {true, false}) {
      FileDescriptor client(::socket(AF_INET, SOCK_STREAM, 0), "make a socket");
      ASSERT_EQ(::connect(client.get(), generic, length), 0);
      ASSERT_EQ(::write(client.get(), words.data(), words.size()), std::ssize(words));
      if (stays) lingering.push_back(std::move(client));
    }
  }
  Process peer(peer_command("send-and-leave", "network", 1, 2, board));
  for (int tag = 0; tag < Link::kDepth; ++tag) first.receive(1, kMax, tag);
  EXPECT_EQ(first.await_event().kind, Kind::left);
}

}  // namespace
}  // namespace weft::testing
