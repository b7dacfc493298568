// Bodies that travel from and to the caller's memory.
#include <gmock/gmock.h>

#include <cstring>

#include "tests/transport/rank.h"

namespace weft::testing {
namespace {

using ::testing::Each;

constexpr size_t kBody = 128 * kKiB;
constexpr size_t kMessage = NetworkLink::kLabelBytes + kBody;

using Bytes = std::vector<std::byte>;

// One thread moves both ranks, and has them connected.
class InPlace : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    stay_on_loopback();
    sender.emplace(options_for(GetParam(), 0), board);
    receiver.emplace(options_for(GetParam(), 1), board);
    sender->send(1, 1, 0);
    move_until([&] { return !in().peek().empty() && sender->is_on_its_best_device(1); });
    in().release();
  }

  NetworkLink& out() { return sender->network->link(1, 0); }
  NetworkLink& in() { return receiver->network->link(0, 0); }

  void move_until(const std::function<bool()>& condition) {
    sender->await([&] { return receiver->network->progress(), condition(); });
  }

  void send_from(UserBuffers& lent, std::span<const std::byte> body) {
    move_until([&] { return out().reserve(kMessage) != nullptr; });
    std::memset(out().reserve(kMessage), 7, NetworkLink::kLabelBytes);
    out().send_from(lent, body);
  }

  Bytes next_body() {
    move_until([&] { return !in().peek().empty(); });
    EXPECT_EQ(in().peek().size(), kMessage);
    Bytes body(in().body(), in().body() + kBody);
    in().release();
    return body;
  }

  Board board;
  std::optional<NetworkRank> sender;
  std::optional<NetworkRank> receiver;
};

TEST_P(InPlace, ALargeTransferGoesThroughNoBufferOfWefts) {
  if (sender->has_old_ucx_on_rdma()) GTEST_SKIP() << "over RDMA, this UCX cannot be made to let go of memory";
  constexpr size_t kPieces = 32;
  Bytes from(kPieces * kBody);
  for (size_t at = 0; at < from.size(); ++at) from[at] = static_cast<std::byte>(at % 251);
  Bytes to(from.size());
  const auto source = sender->network->lend(from, {});
  const auto target = receiver->network->lend({}, to);
  for (size_t piece = 0; piece < kPieces; ++piece)
    in().expect(*target, piece, std::span(to).subspan(piece * kBody, kBody));
  for (size_t piece = 0; piece < kPieces; ++piece) {
    send_from(*source, std::span(from).subspan(piece * kBody, kBody));
    move_until([&] { return !in().peek().empty(); });
    EXPECT_EQ(in().body(), &to[piece * kBody]);
    in().release();
  }
  move_until([&] { return sender->network->counters().sent_in_place == from.size(); });
  EXPECT_TRUE(to == from);
  EXPECT_EQ(sender->network->counters().sent_buffered, 0);
  EXPECT_EQ(receiver->network->counters().received_in_place, from.size());
  EXPECT_EQ(receiver->network->counters().received_buffered, 0);
}

TEST_P(InPlace, WhatIsReclaimedCanBeOverwritten) {
  Bytes from(Link::kDepth * kBody, std::byte{1});
  const auto source = sender->network->lend(from, {});
  for (int piece = 0; piece < Link::kDepth; ++piece)
    send_from(*source, std::span(from).subspan(piece * kBody, kBody));
  move_until([&] { return !source->reclaim(from); });
  std::ranges::fill(from, std::byte{2});
  for (int piece = 0; piece < Link::kDepth; ++piece) EXPECT_TRUE(next_body() == Bytes(kBody, std::byte{1}));
}

// As when a call fails. The messages still arrive whole, for the communicators that share the connection.
TEST_P(InPlace, BuffersThatAreTakenBackInMidTransferAreLeftAlone) {
  for (int turns = 0; turns < 12; ++turns) {
    Bytes from(Link::kDepth * kBody, std::byte{1});
    Bytes to(from.size());
    auto source = sender->network->lend(from, {});
    auto target = receiver->network->lend({}, to);
    for (int piece = 0; piece < Link::kDepth; ++piece) {
      in().expect(*target, piece, std::span(to).subspan(piece * kBody, kBody));
      send_from(*source, std::span(from).subspan(piece * kBody, kBody));
    }
    for (int turn = 0; turn < turns; ++turn) (turn % 2 == 0 ? receiver : sender)->network->progress();
    source.reset();
    target.reset();
    std::ranges::fill(from, std::byte{2});
    std::ranges::fill(to, std::byte{3});
    for (int piece = 0; piece < Link::kDepth; ++piece) EXPECT_TRUE(next_body() == Bytes(kBody, std::byte{1}));
    EXPECT_TRUE(to == Bytes(to.size(), std::byte{3})) << turns;
    move_until([&] { return sender->is_on_its_best_device(1) && sender->network->drained(); });
  }
}

// The receiver does nothing at all until the sender's caller has overwritten the buffer.
TEST_P(InPlace, APeerThatWakesLateGetsWhatWasSent) {
  Bytes from(kBody, std::byte{1});
  auto source = sender->network->lend(from, {});
  send_from(*source, from);
  source.reset();
  std::ranges::fill(from, std::byte{2});
  EXPECT_TRUE(next_body() == Bytes(kBody, std::byte{1}));
}

TEST_P(InPlace, AMessageOfAnotherSizeStaysOutOfThePlace) {
  const Bytes from(kBody, std::byte{1});
  Bytes to(kBody - 8);
  const auto source = sender->network->lend(from, {});
  const auto target = receiver->network->lend({}, to);
  in().expect(*target, 0, to);
  send_from(*source, from);
  EXPECT_TRUE(next_body() == from);
  EXPECT_THAT(to, Each(std::byte{0}));
}

// In a call made in place, the range that a message is expected in may still have to be sent.
TEST_P(InPlace, NothingLandsOnWhatThePeerHasYetToConfirm) {
  Bytes mine(kBody, std::byte{1});
  const Bytes theirs(kBody, std::byte{2});
  const auto own = sender->network->lend(mine, mine);
  const auto other = receiver->network->lend(theirs, {});
  std::memset(in().reserve(kMessage), 7, NetworkLink::kLabelBytes);
  in().send_from(*other, theirs);
  send_from(*own, mine);
  out().expect(*own, 0, mine);
  move_until([&] { return !out().peek().empty(); });
  EXPECT_NE(out().body(), mine.data());
  EXPECT_TRUE(next_body() == Bytes(kBody, std::byte{1}));
}

INSTANTIATE_TEST_SUITE_P(Links, InPlace, ::testing::Values(WEFT_NETWORK_KINDS),
                         [](const auto& kind) { return kind.param; });

}  // namespace
}  // namespace weft::testing
