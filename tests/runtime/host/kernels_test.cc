// One thread plays every rank and picks at random which one moves, so that ranks lag and run ahead into later
// calls in ways that real processes seldom do.
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <deque>
#include <variant>

#include "runtime/host/kernels/broadcast.h"
#include "runtime/host/kernels/one_shot.h"
#include "runtime/host/kernels/pairwise.h"
#include "runtime/host/kernels/two_shot.h"
#include "tests/harness/random_calls.h"
#include "tools/bench/workload.h"

namespace weft::host {
namespace {

constexpr size_t kMostBytes = 16 << 10;

struct PlannedCall {
  Collective collective;
  bool one_shot;
  SliceShape shape;
  unsigned sharing_ranks;  // a bit for each rank whose buffers the peers may read
};

class PlayedRank {
 public:
  PlayedRank(std::span<Workspace> workspaces, int rank, std::span<std::byte* const> buffers)
      : team_(workspaces, rank), buffers_(buffers) {}

  size_t calls_done() const { return calls_done_; }

  void step(const PlannedCall& planned, std::mt19937& random) {
    if (!running_) return begin(planned, random);
    const Progress progress = std::visit([](auto& kernel) { return kernel.advance(); }, *running_);
    ASSERT_NE(progress, Progress::mismatch);
    if (progress != Progress::done) return;
    EXPECT_EQ(workload_->count_wrong({out_, workload_->output_bytes()}), 0) << describe(planned.collective);
    // The buffers are the caller's again, so a peer that still read them would go wrong.
    std::memset(buffers_[team_.rank()], 0xa5, 2 * kMostBytes);
    running_.reset();
    ++calls_done_;
  }

 private:
  void begin(const PlannedCall& planned, std::mt19937& random) {
    const int rank = team_.rank();
    const bench::Workload& workload =
        *(workload_ = std::make_unique<bench::Workload>(planned.collective, rank, team_.size(),
                                                        bench::Floats::cancelling));
    const CollectiveKind kind = planned.collective.kind;
    const bool in_place =
        (random() % 2 == 0 && kind != CollectiveKind::all_to_all) || kind == CollectiveKind::broadcast;
    const size_t in = workload.in_place_input_offset();
    const size_t out = in_place ? workload.in_place_output_offset() : kMostBytes;
    out_ = buffers_[rank] + out;
    workload.fill({buffers_[rank] + in, workload.input_bytes()});
    const Call call{planned.collective, buffers_[rank] + in, out_, bench::Workload::factor(rank)};
    if (planned.one_shot || planned.collective.count == 0) {
      running_.emplace(std::in_place_type<OneShot>, team_, call);
      return;
    }
    const uint32_t buffer = planned.sharing_ranks >> rank & 1;
    const CallPlacement placement{{buffer, in, buffers_.data()}, {buffer, out, buffers_.data()}};
    if (kind == CollectiveKind::all_reduce) {
      running_.emplace(std::in_place_type<TwoShot>, team_, call, placement, planned.shape);
    } else if (kind == CollectiveKind::broadcast) {
      running_.emplace(std::in_place_type<Broadcast>, team_, call, placement, planned.shape);
    } else {
      running_.emplace(std::in_place_type<Pairwise>, team_, call, placement, planned.shape);
    }
  }

  SharedTeam team_;
  std::span<std::byte* const> buffers_;
  std::unique_ptr<bench::Workload> workload_;
  std::optional<std::variant<OneShot, TwoShot, Pairwise, Broadcast>> running_;
  std::byte* out_ = nullptr;
  size_t calls_done_ = 0;
};

std::vector<PlannedCall> plan_calls(std::mt19937& random, int ranks, int count) {
  std::vector<PlannedCall> calls(count);
  for (PlannedCall& call : calls) {
    const auto sharing = random() % 3;
    call = {testing::random_collective(random, testing::kEveryKind, ranks, kMostBytes),
            random() % 4 == 0,
            {kHostShareGranule << random() % 6, random() % 2 == 0},
            sharing == 2 ? static_cast<unsigned>(random()) : -static_cast<unsigned>(sharing)};
  }
  return calls;
}

void play(int ranks, const std::vector<PlannedCall>& calls, std::mt19937& random, unsigned most_steps) {
  std::vector<Workspace> workspaces(ranks);
  std::vector<std::byte> memory(2 * kMostBytes * ranks);
  std::vector<std::byte*> buffers(ranks);
  std::deque<PlayedRank> players;
  for (int rank = 0; rank < ranks; ++rank) {
    buffers[rank] = &memory[2 * kMostBytes * rank];
    players.emplace_back(workspaces, rank, buffers);
  }

  for (int turns = 0, finished = 0; finished < ranks; ++turns) {
    ASSERT_LT(turns, 1'000'000) << "deadlock";
    PlayedRank& player = players[random() % ranks];
    for (auto steps = 1 + random() % most_steps; steps > 0 && player.calls_done() < calls.size(); --steps) {
      player.step(calls[player.calls_done()], random);
      finished += player.calls_done() == calls.size();
    }
  }
}

class Kernels : public ::testing::TestWithParam<int> {};

TEST_P(Kernels, AreRightUnderAnySchedule) {
  const int ranks = GetParam();
  std::mt19937 random(ranks);
  play(ranks, plan_calls(random, ranks, 1200 / ranks / ranks + 40), random, 12);
}

// Long runs with one root fill the mailboxes and the banks of those that only send.
TEST(OneShot, IsRightWhenSendersRunAhead) {
  constexpr int kRanks = 3;
  std::mt19937 random(kRanks);
  std::vector<PlannedCall> calls;
  for (const CollectiveKind kind :
       {CollectiveKind::broadcast, CollectiveKind::reduce, CollectiveKind::scatter, CollectiveKind::gather}) {
    for (const size_t most_bytes : {size_t{256}, kMostBytes}) {
      for (int index = 0; index < 80; ++index) {
        calls.push_back({testing::random_collective(random, {&kind, 1}, kRanks, most_bytes), true});
        calls.back().collective.root = 1;
        if (most_bytes == kMostBytes && index % 2 == 0)
          calls.back().collective = {kMostBytes / kRanks, 1, kind};
      }
      calls.push_back(plan_calls(random, kRanks, 1).front());
    }
  }
  play(kRanks, calls, random, 300);
}

INSTANTIATE_TEST_SUITE_P(Ranks, Kernels, ::testing::Values(2, 3, 5, 9));

TEST(TwoShot, StopsWritingToAPeerThatHasGivenUp) {
  constexpr size_t kCount = 1024;
  std::vector<Workspace> workspaces(2);
  std::vector<int32_t> data(2 * kCount, 1);
  const std::array buffers{reinterpret_cast<std::byte*>(data.data()),
                           reinterpret_cast<std::byte*>(&data[kCount])};
  const Collective sum{.count = kCount, .kind = CollectiveKind::all_reduce, .type = DataType::int32};
  const auto begin = [&](SharedTeam& team) {
    std::byte* const mine = buffers[team.rank()];
    return TwoShot(team, {sum, mine, mine}, {{1, 0, buffers.data()}, {1, 0, buffers.data()}},
                   {kHostShareGranule, false});
  };
  SharedTeam quitter(workspaces, 0);
  SharedTeam writer(workspaces, 1);
  begin(quitter);
  TwoShot kernel = begin(writer);
  ASSERT_EQ(kernel.advance(), Progress::moved);
  const std::vector before = data;
  ASSERT_EQ(std::count(data.begin(), data.begin() + kCount, 2), kHostShareGranule / sizeof(int32_t));

  {
    const OutputClaim claim(writer);
    ASSERT_TRUE(claim.holds());
    quitter.close_outputs();
    EXPECT_TRUE(quitter.claims_outputs(1));
  }
  EXPECT_EQ(kernel.advance(), Progress::stalled);
  EXPECT_FALSE(quitter.claims_outputs(1));
  EXPECT_EQ(data, before);
}

}  // namespace
}  // namespace weft::host
