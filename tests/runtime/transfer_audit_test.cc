#include "runtime/inquiry/transfer_audit.h"

#include <gmock/gmock.h>

namespace weft::testing {
namespace {

using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::Optional;

class TransferAudits : public ::testing::Test {
 protected:
  static Transfer to(int peer, size_t count) {
    return {{.count = count, .root = peer, .kind = CollectiveKind::send}};
  }
  static Transfer from(int peer, size_t count, DataType type = Collective().type) {
    return {{.count = count, .root = peer, .kind = CollectiveKind::receive, .type = type}};
  }

  void add(int rank, const std::vector<Transfer>& transfers, bool captured = false) {
    audits[rank].add(transfers, ++exchanges[rank], captured);
    for (const auto& [peer, bytes] : audits[rank].take_batches(2 * sizeof(Collective) + 1))
      audits[peer].receive(rank, bytes);
  }

  std::array<TransferAudit, 3> audits;
  std::array<uint64_t, 3> exchanges{};
};

TEST_F(TransferAudits, TheReceiverFindsTheFirstCountThatDiffers) {
  add(0, {to(1, 1), to(1, 2), from(1, 9), to(1, 0), to(1, 4)});
  add(1, {from(0, 1), to(0, 9), from(0, 2)});
  EXPECT_THAT(audits[1].take_differences(), IsEmpty());
  add(1, {from(0, 3), from(0, 5)});
  const auto [sent, expected] = audits[1].take_differences().at(0);
  EXPECT_EQ(std::tuple(sent.count, expected.count, expected.root), std::tuple(0U, 3U, 0));
  EXPECT_THAT(audits[0].take_differences(), IsEmpty());
}

TEST_F(TransferAudits, TypesMustBeEqualToo) {
  add(1, {from(0, 1, DataType::float64)});
  add(0, {to(1, 1)});
  EXPECT_EQ(audits[1].take_differences().size(), 1);
}

TEST_F(TransferAudits, TheLatePeerOfAnExchangeIsKnown) {
  add(0, {from(1, 1), from(2, 1)});
  add(0, {from(1, 1)});
  add(1, {to(0, 1)});
  EXPECT_THAT(audits[0].unmatched(1), Optional(Field(&Collective::root, 2)));
  add(2, {to(0, 1)});
  EXPECT_FALSE(audits[0].unmatched(1));
  EXPECT_THAT(audits[0].unmatched(2), Optional(Field(&Collective::root, 1)));
}

TEST_F(TransferAudits, AReplayedSendMayMeetPlainReceives) {
  add(0, {to(1, 7)}, true);
  add(0, {to(1, 8)});
  add(1, {from(0, 7), from(0, 7), from(0, 8)});
  EXPECT_THAT(audits[1].take_differences(), IsEmpty());
  EXPECT_FALSE(audits[1].unmatched(1));
}

}  // namespace
}  // namespace weft::testing
