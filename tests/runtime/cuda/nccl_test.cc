#include <gmock/gmock.h>

#include "collectives/collective.h"
#include "runtime/cuda/backends/batches.h"
#include "transport/nccl/library.h"

#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

namespace weft::testing {
namespace {

TEST(NcclInterface, IsThatOfItsHeader) {
#if defined(NCCL_VERSION_CODE) && NCCL_VERSION_CODE >= 22400
  const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  EXPECT_EQ(nccl::Config().magic, theirs.magic);
  EXPECT_EQ(nccl::Config().max_blocks, theirs.maxCTAs);
  EXPECT_EQ(offsetof(nccl::Config, blocking), offsetof(ncclConfig_t, blocking));
  EXPECT_EQ(offsetof(nccl::Config, max_blocks), offsetof(ncclConfig_t, maxCTAs));
  EXPECT_EQ(offsetof(nccl::Config, shares_with_splits), offsetof(ncclConfig_t, splitShare));
  EXPECT_EQ(sizeof(nccl::UniqueId), sizeof(ncclUniqueId));
  EXPECT_EQ(static_cast<int>(nccl::Result::in_progress), ncclInProgress);
  EXPECT_EQ(nccl::kScalarOnHost, ncclScalarHostImmediate);
  EXPECT_EQ(nccl::kByte, ncclUint8);
  EXPECT_EQ(static_cast<int>(DataType::bfloat16), ncclBfloat16);
  EXPECT_EQ(static_cast<int>(DataType::float8_e5m2), ncclFloat8e5m2);
  EXPECT_EQ(static_cast<int>(ReduceOp::max), ncclMax);
  EXPECT_EQ(static_cast<int>(ReduceOp::average), ncclAvg);
#else
  GTEST_SKIP() << "there is no nccl.h of version 2.24 or later";
#endif
}

TEST(Batches, HoldBothEndsOfEachTransferInTheSameTurn) {
  constexpr int kRanks = 11;
  std::map<std::pair<int, int>, std::vector<size_t>> turns;  // by sender and receiver
  for (int rank = 0; rank < kRanks; ++rank) {
    std::vector<Transfer> transfers;
    for (int peer = 0; peer < kRanks; ++peer) {
      transfers.push_back({{.root = peer, .kind = CollectiveKind::send}});
      transfers.push_back({{.root = peer, .kind = CollectiveKind::receive}});
    }
    const auto batches = cuda::cut_into_batches(transfers, rank, kRanks, 8);
    for (size_t turn = 0; turn < batches.size(); ++turn) {
      EXPECT_LE(batches[turn].size(), 8);
      for (const Transfer& transfer : batches[turn])
        turns[transfer.sends() ? std::pair(rank, transfer.peer()) : std::pair(transfer.peer(), rank)]
            .push_back(turn);
    }
  }
  ASSERT_EQ(turns.size(), kRanks * kRanks);
  for (const auto& [pair, ends] : turns)
    EXPECT_THAT(ends, ::testing::ElementsAre(ends.front(), ends.front()));
}

}  // namespace
}  // namespace weft::testing
