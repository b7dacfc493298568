// Several communicators of one process on one endpoint.
#include <gmock/gmock.h>

#include <list>

#include "tests/transport/rank.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

// Rank 0 of each pair shares its endpoint with the other ranks 0, and so do the ranks 1, as it happens the
// same one.
struct Pair {
  Board board;
  std::array<NetworkRank, 2> ranks{
      {{{.rank = 0, .shares_endpoint = true}, board}, {{.rank = 1, .shares_endpoint = true}, board}}};

  void exchange(int tag) {
    for (const int rank : {0, 1}) ranks[rank].send(1 - rank, Rank::kMaxBytes, tag);
    for (const int rank : {0, 1}) ranks[rank].receive(1 - rank, Rank::kMaxBytes, tag);
  }
};

class SharedEndpoint : public ::testing::Test {
 protected:
  SharedEndpoint() { stay_on_loopback(); }
};

TEST_F(SharedEndpoint, FurtherCommunicatorsTakeNoDescriptor) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  std::list<Pair> pairs;
  pairs.emplace_back().exchange(0);
  const auto with_one = descriptors();
  for (int tag = 1; tag < 20; ++tag) pairs.emplace_back().exchange(tag);
  EXPECT_EQ(descriptors(), with_one);
}

TEST_F(SharedEndpoint, EachMayHaveItsOwnThread) {
  std::array<Pair, 3> pairs;
  in_threads(6, [&](int thread) {
    NetworkRank& self = pairs[thread / 2].ranks[thread % 2];
    for (int round = 0; round < 100; ++round) {
      const size_t bytes = round % 3 == 0 ? Rank::kMaxBytes : 100;
      self.send(1 - self.rank(), bytes, round + thread / 2);
      self.receive(1 - self.rank(), bytes, round + thread / 2);
    }
    self.leave();
  });
}

TEST_F(SharedEndpoint, OneEndsOrFillsUpAndTheOthersGoOn) {
  Pair lasting;
  Pair full;
  Pair dropped;
  Pair unused;
  while (full.ranks[0].try_send(1, Rank::kMaxBytes, 0)) {
  }
  dropped.exchange(0);
  dropped.ranks[1].network.reset();
  EXPECT_THAT(dropped.ranks[0].await_event().text, HasSubstr("without a goodbye"));
  unused.ranks[1].network.reset();
  unused.ranks[0].link(1);
  EXPECT_THAT(unused.ranks[0].await_event().text, HasSubstr("has ended its part"));
  lasting.exchange(1);
  EXPECT_FALSE(lasting.ranks[0].network->next_event());
}

}  // namespace
}  // namespace weft::testing
