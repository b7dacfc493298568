#include "runtime/monitor/transfer_check.h"

#include <gmock/gmock.h>

namespace weft::testing {
namespace {

using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::Optional;

class TransferChecks : public ::testing::Test {
 protected:
  static Transfer to(int peer, size_t count) {
    return {{.count = count, .root = peer, .kind = CollectiveKind::send}};
  }
  static Transfer from(int peer, size_t count, DataType type = Collective().type) {
    return {{.count = count, .root = peer, .kind = CollectiveKind::receive, .type = type}};
  }

  void add(int rank, const std::vector<Transfer>& transfers, bool captured = false) {
    checks[rank].add(transfers, ++exchanges[rank], captured);
    for (const auto& [peer, batch] : checks[rank].take_batches(2)) checks[peer].receive(rank, batch);
  }

  std::array<TransferCheck, 3> checks;
  std::array<uint64_t, 3> exchanges{};
};

TEST_F(TransferChecks, TheReceiverFindsTheFirstCountThatDiffers) {
  add(0, {to(1, 1), to(1, 2), from(1, 9), to(1, 0), to(1, 4)});
  add(1, {from(0, 1), to(0, 9), from(0, 2)});
  EXPECT_THAT(checks[1].take_differences(), IsEmpty());
  add(1, {from(0, 3), from(0, 5)});
  const auto [sent, expected] = checks[1].take_differences().at(0);
  EXPECT_EQ(std::tuple(sent.count, expected.count, expected.root), std::tuple(0U, 3U, 0));
  EXPECT_THAT(checks[0].take_differences(), IsEmpty());
}

TEST_F(TransferChecks, TypesMustBeEqualToo) {
  add(1, {from(0, 1, DataType::float64)});
  add(0, {to(1, 1)});
  EXPECT_EQ(checks[1].take_differences().size(), 1);
}

TEST_F(TransferChecks, TheLatePeerOfAnExchangeIsKnown) {
  add(0, {from(1, 1), from(2, 1)});
  add(0, {from(1, 1)});
  add(1, {to(0, 1)});
  EXPECT_THAT(checks[0].unmatched(1), Optional(Field(&Collective::root, 2)));
  add(2, {to(0, 1)});
  EXPECT_FALSE(checks[0].unmatched(1));
  EXPECT_THAT(checks[0].unmatched(2), Optional(Field(&Collective::root, 1)));
}

TEST_F(TransferChecks, AReplayedSendMayMeetPlainReceives) {
  add(0, {to(1, 7)}, true);
  add(0, {to(1, 8)});
  add(1, {from(0, 7), from(0, 7), from(0, 8)});
  EXPECT_THAT(checks[1].take_differences(), IsEmpty());
  EXPECT_FALSE(checks[1].unmatched(1));
}

}  // namespace
}  // namespace weft::testing
