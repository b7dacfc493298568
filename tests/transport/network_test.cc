// What links over the network do beyond the suite in link_test.cc: notices, ends, memory, and life in a
// process.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <random>

#include "tests/harness/process.h"
#include "tests/transport/rank.h"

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
  for (unsigned seed = 0; seed < (std::getenv("SOFT_ROCE_MACHINE") ? 5 : 200); ++seed) {
    std::mt19937 random(seed);
    const Board fresh;
    std::array<NetworkRank, 2> ranks{{{{.rank = 0}, fresh}, {{.rank = 1}, fresh}}};
    ranks[0].send(1, kMax, 0);
    for (size_t turns = random() % 24; turns > 0; --turns) {
      NetworkRank& next = ranks[random() % 2];
      if (random() % 16 == 0) next.try_send(1 - next.rank(), kMax, 0);
      next.network->progress();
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
      EXPECT_THAT(end.text, HasSubstr("without a goodbye"));
    } else {
      self.receive(0, 1, 0);
      self.network.reset();
    }
  });
}

TEST_F(NetworkTest, APeerThatDiedBeforeFirstContactIsLost) {
  NetworkRank self({.rank = 0}, board);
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

// Its kernel keeps the window shut, and answers only some of the probes.
TEST_F(NetworkTest, APeerThatReadsNothingKeepsItsConnection) {
  NetworkRank self({.rank = 0}, board);
  NetworkRank other({.rank = 1}, board);
  self.send(1, 1, 0);
  self.await([&] {
    return other.network->progress(), self.is_on_its_best_device(1) && !other.link(0).peek().empty();
  });
  for (int channel = 0; channel < NetworkLinks::kChannels; ++channel) {
    while (self.try_send(1, kMax, 0, channel)) {
    }
  }
  const Deadline silence(Seconds(3));
  self.await([&] { return silence.expired(); });
  EXPECT_EQ(self.network->counters().resent, 0);
}

TEST_F(NetworkTest, ForkedChildrenNeitherDisturbNorHideTheirParent) {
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

TEST_F(NetworkTest, BrokenSocketsLoseAndDoubleNothing) {
  on_ranks(2, [](NetworkRank& self) {
    std::minstd_rand random(7);  // both ranks draw the same sizes
    for (int tag = 0; tag < 1000; ++tag) {
      const size_t bytes = 1 + random() % (random() % 4 == 0 ? kMax : 200);
      self.rank() == 0 ? self.send(1, bytes, tag) : self.receive(0, bytes, tag);
      if (tag % 50 == 25 * self.rank()) break_tcp_connections();
    }
    EXPECT_TRUE(self.rank() == 1 || self.network->has_rdma() || self.network->counters().resent > 0);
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

}  // namespace
}  // namespace weft::testing
