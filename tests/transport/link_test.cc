// What every kind of link must do.
#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <random>

#include "tests/harness/process.h"
#include "tests/transport/rank.h"

namespace weft::testing {
namespace {

constexpr size_t kMax = Rank::kMaxBytes;

class LinkTest : public ::testing::TestWithParam<std::string> {
 protected:
  LinkTest() { stay_on_loopback(); }

  void on_ranks(int size, const std::function<void(Rank&)>& body) {
    in_threads(size, [&](int rank) {
      const auto self = Rank::join(GetParam(), rank, size, board);
      body(*self);
      self->leave();
    });
  }

  Board board;
};

TEST_P(LinkTest, CarriesEverySizeThereAndBack) {
  std::vector<size_t> sizes{kMax - 1, kMax};
  for (size_t power = 2; power < kMax; power *= 2)
    sizes.insert(sizes.end(), {power - 1, power, power + 1, power + 32});
  on_ranks(2, [&](Rank& self) {
    for (int tag = 0; tag < std::ssize(sizes); ++tag) {
      if (self.rank() == 0) self.send(1, sizes[tag], tag);
      self.receive(1 - self.rank(), sizes[tag], tag);
      if (self.rank() == 1) self.send(0, sizes[tag], tag);
    }
  });
}

TEST_P(LinkTest, KeepsOrderAmongLongAndShortMessages) {
  on_ranks(2, [](Rank& self) {
    std::minstd_rand random(7);  // both ranks draw the same sizes
    for (int tag = 0; tag < 2000; ++tag) {
      const size_t bytes = 1 + random() % (random() % 8 == 0 ? kMax : 200);
      self.rank() == 0 ? self.send(1, bytes, tag) : self.receive(0, bytes, tag);
    }
  });
}

TEST_P(LinkTest, JoinsEveryPairOnEveryChannel) {
  constexpr int kRanks = 5;
  constexpr int kChannels = NetworkLinks::kChannels;
  on_ranks(kRanks, [](Rank& self) {
    for (int round = 0; round < 10; ++round) {
      for (int distance = 1; distance < kRanks; ++distance) {
        const int to = (self.rank() + distance) % kRanks;
        for (int channel = 0; channel < kChannels; ++channel)
          self.send(to, 5000, 100 * round + 10 * to + channel, channel);
      }
      for (int distance = 1; distance < kRanks; ++distance) {
        const int from = (self.rank() + distance) % kRanks;
        for (int channel = kChannels - 1; channel >= 0; --channel)
          self.receive(from, 5000, 100 * round + 10 * self.rank() + channel, channel);
      }
    }
  });
}

TEST_P(LinkTest, AskingAgainChangesNothing) {
  on_ranks(2, [](Rank& self) {
    Link& link = self.link(1 - self.rank());
    if (self.rank() == 0) {
      std::byte* const room = link.reserve(10);
      *room = std::byte{42};
      EXPECT_EQ(link.reserve(10), room);
      link.send();
      EXPECT_NE(link.reserve(1), nullptr);  // and never sent
      self.send(1, kMax, 1);
      EXPECT_TRUE(link.peek().empty());
    } else {
      self.await([&] { return !link.peek().empty(); });
      EXPECT_EQ(link.peek().data(), link.peek().data());
      EXPECT_EQ(link.peek()[0], std::byte{42});
      link.release();
      self.receive(0, kMax, 1);
    }
  });
}

TEST_P(LinkTest, RefusesEmptyAndOversizedMessages) {
  on_ranks(2, [](Rank& self) {
    EXPECT_THROW(self.link(1 - self.rank()).reserve(0), Failure);
    EXPECT_THROW(self.link(1 - self.rank()).reserve(NetworkLinks::kMaxMessageBytes + 1), Failure);
  });
}

// The receiver stays a full link behind, so room that it kept to itself would be a deadlock.
TEST_P(LinkTest, HasRoomWheneverFewerThanItsDepthAreUnreleased) {
  constexpr int kCount = 120;
  const auto bytes = [](int tag) { return tag % 40 < 25 ? kMax : 1 + tag * 997; };
  constexpr int kLastChannel = NetworkLinks::kChannels - 1;
  std::atomic<int> sent = 0;
  on_ranks(2, [&](Rank& self) {
    for (int tag = 0; tag < kCount; ++tag) {
      if (self.rank() == 0) {
        self.send(1, bytes(tag), tag, kLastChannel);
        ++sent;
      } else {
        self.await([&] { return sent >= std::min(tag + Link::kDepth, kCount); });
        self.receive(0, bytes(tag), tag, kLastChannel);
      }
    }
  });
}

TEST_P(LinkTest, FillsUpWithoutHoldingUpAnotherChannel) {
  std::atomic<int> accepted = 0;
  on_ranks(2, [&](Rank& self) {
    for (const size_t bytes : {kMax, size_t{1}}) {
      if (self.rank() == 0) {
        int count = 0;
        for (int trip = 0; trip < 3; ++trip) {  // the receiver runs meanwhile, and still no room appears
          while (count < 1000 && self.try_send(1, bytes, count)) ++count;
          accepted = count;
          self.send(1, 1, trip, /*channel=*/1);
          self.receive(1, 1, trip, /*channel=*/1);
        }
        EXPECT_GE(count, Link::kDepth);
        EXPECT_LE(count, bytes == kMax ? 10 : 81);
        self.receive(1, 1, 0);
      } else {
        for (int trip = 0; trip < 3; ++trip) {
          self.receive(0, 1, trip, /*channel=*/1);
          self.send(0, 1, trip, /*channel=*/1);
        }
        for (int tag = 0; tag < accepted; ++tag) self.receive(0, bytes, tag);
        self.send(0, 1, 0);
      }
    }
  });
}

TEST_P(LinkTest, DeliversWhatASenderLeftBehind) {
  Process sender(peer_command("send-and-leave", GetParam(), 1, 2, board));
  const auto self = Rank::join(GetParam(), 0, 2, board);
  self->await([&] { return self->has_ended(1); });
  const Outcome outcome = sender.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (int tag = 0; tag < Link::kDepth; ++tag) self->receive(1, kMax, tag);
}

TEST_P(LinkTest, OutlivesAKilledPeer) {
  Process peer(peer_command("send-and-stay", GetParam(), 1, 2, board));
  const auto self = Rank::join(GetParam(), 0, 2, board);
  self->send(1, 1, 0);
  self->receive(1, 1, 0, /*channel=*/1);
  for (int tag = 0; tag < Link::kDepth - 1; ++tag) self->receive(1, kMax, tag);
  self->await([&] { return !self->link(1).peek().empty(); });
  EXPECT_FALSE(self->has_ended(1));

  ::kill(peer.pid(), SIGKILL);
  self->await([&] { return self->has_ended(1); });
  self->receive(1, kMax, Link::kDepth - 1);
  int accepted = 0;
  while (accepted < 1000 && self->try_send(1, kMax, 0)) ++accepted;
  EXPECT_LE(accepted, 10);
  self->drain();
  self->leave();
}

INSTANTIATE_TEST_SUITE_P(Links, LinkTest, ::testing::Values("shared", WEFT_NETWORK_KINDS),
                         [](const auto& kind) { return kind.param; });

}  // namespace
}  // namespace weft::testing
