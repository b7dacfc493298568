// The verifier is given sound schedules with one thing broken, and must say what kind of thing.
#include "tests/collectives/verify/verifier.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/collectives/jobs.h"

namespace weft {
namespace {

using enum CollectiveKind;
using enum Flaw::Kind;
using ::testing::HasSubstr;

struct StoredStep {
  size_t count;
  std::vector<Operand> sources;
  std::vector<Operand> destinations;
  bool finishes = false;
  bool closes_group = false;
};

// A schedule's steps, written out so that a test can damage them.
struct Script {
  Script(const ScheduleRequest& request, const Collective& call, const std::vector<int>& hosts)
      : claim{call, Grouping::by_label(hosts), kTinyLimits, false, request.exact, request.in_rounds},
        steps(hosts.size()) {
    const std::optional<Schedule> schedule = make_schedule(request, call, claim.hosts, claim.limits);
    if (!schedule) throw std::logic_error("there is no such schedule");
    const StepStreams streams = streams_of(*schedule, call, claim.hosts);
    for (int rank = 0; rank < std::ssize(steps); ++rank) {
      while (const Step* const step = streams(rank)) {
        steps[rank].push_back({step->count,
                               {step->sources.begin(), step->sources.end()},
                               {step->destinations.begin(), step->destinations.end()},
                               step->finishes,
                               step->closes_group});
      }
    }
    EXPECT_FALSE(check());
  }

  std::optional<Flaw> check() const {
    std::vector<size_t> taken(steps.size());
    std::vector<Step> current(steps.size());
    return verify(claim, [&](int rank) -> const Step* {
      if (taken[rank] == steps[rank].size()) return nullptr;
      const StoredStep& step = steps[rank][taken[rank]++];
      return &(
          current[rank] = {step.count, step.sources, step.destinations, step.finishes, step.closes_group});
    });
  }

  void expect(Flaw::Kind kind, const char* words) const {
    const Flaw flaw = check().value_or(Flaw{kind, "no flaw"});
    EXPECT_THAT(flaw.message, HasSubstr(words));
    EXPECT_EQ(flaw.kind, kind) << flaw.message;
  }

  StoredStep& finishing_step(int rank) { return *std::ranges::find_if(steps[rank], &StoredStep::finishes); }

  Claim claim;
  std::vector<std::vector<StoredStep>> steps;
};

Collective sum_of(size_t count, DataType type = DataType::float32, ReduceOp op = ReduceOp::sum) {
  return {count, 0, all_reduce, type, op};
}

const std::vector<int> kFourHosts{0, 1, 2, 3};
constexpr ScheduleRequest kExactDirect{Pattern::all_pairs, Spread::flat, true};

TEST(Verifier, RejectsAContributionThatIsMissingOrCountedTwice) {
  Script script(kExactDirect, sum_of(64), kFourHosts);
  std::vector<Operand>& sources = script.finishing_step(0).sources;
  sources.push_back(sources[0]);
  script.expect(data, "has 5 contributions");
  sources = {sources.begin() + 1, sources.end() - 1};
  script.expect(data, "has 3 contributions");
}

TEST(Verifier, RejectsAFoldOfTheWrongElements) {
  Script script(kExactDirect, sum_of(64), kFourHosts);
  script.finishing_step(0).sources[0].offset += 4;
  script.expect(data, "folds element 1 with element 0");
}

TEST(Verifier, RejectsAnotherOrderOnlyWhereTheTreeIsClaimed) {
  Script script(kExactDirect, sum_of(64), kFourHosts);
  std::swap(script.finishing_step(2).sources[1], script.finishing_step(2).sources[2]);
  script.expect(order, "not the contract's tree");
  script.claim.exact = false;
  EXPECT_FALSE(script.check());
}

TEST(Verifier, RejectsFalseClaimsOfTheTree) {
  for (Script script :
       {Script({Pattern::ring, Spread::flat}, sum_of(64), kFourHosts),
        Script({Pattern::doubling, Spread::flat}, sum_of(64), {0, 1, 2, 3, 4}),
        Script({Pattern::all_pairs, Spread::rails}, sum_of(64), in_order({5, 3})),
        // The right order, but rounded on the way.
        Script({Pattern::all_pairs, Spread::rails}, sum_of(999, DataType::bfloat16), in_order({2, 2}))}) {
    script.claim.exact = true;
    script.expect(order, "not the contract's tree");
  }
}

TEST(Verifier, RejectsRanksThatCouldGetDifferentBits) {
  Script script({Pattern::one_shot, Spread::flat}, sum_of(8), kFourHosts);
  std::swap(script.finishing_step(3).sources[0], script.finishing_step(3).sources[2]);
  script.expect(order, "other bits than rank 0's");
}

TEST(Verifier, RejectsAFactorOrADivisionThatIsMissingOrRepeated) {
  const Script sound(kExactDirect, sum_of(64, DataType::float32, ReduceOp::scaled_sum), kFourHosts);
  Script script = sound;
  script.steps[1][0].sources[0].raw = false;
  script.expect(data, "without marking it raw");
  script = sound;
  script.finishing_step(0).sources[1].raw = true;
  script.expect(data, "takes a computed value for its own");
  script = sound;
  script.finishing_step(0).finishes = false;
  script.expect(data, "never finished");
  script = sound;
  script.steps[2].back().finishes = true;
  script.expect(data, "finishes a finished result");
}

TEST(Verifier, RejectsRanksThatWaitForEachOther) {
  Script script({Pattern::one_shot, Spread::flat}, sum_of(8), {0, 1});
  for (std::vector<StoredStep>& steps : script.steps) std::swap(steps[0], steps[1]);
  script.expect(deadlock, "rank 0 at step 0: it waits for ever for rank 1");
}

TEST(Verifier, RejectsAPipelineThatNeedsDeeperLinks) {
  Script script(kExactDirect, sum_of(4000), kFourHosts);
  script.claim.limits.depth = 3;
  script.expect(deadlock, "waits for ever");
}

TEST(Verifier, RejectsWhatIsRightOnlyOutOfPlace) {
  Script script({Pattern::all_pairs, Spread::flat}, {.count = 8, .kind = all_to_all}, {0, 1});
  std::swap(script.steps[0].front(), script.steps[0].back());  // receive, then send
  EXPECT_FALSE(script.check());
  script.claim.in_place = true;
  script.expect(data, "element 0 of its output is not element 8 of rank 0");
}

TEST(Verifier, RejectsWhatOutgrowsItsLimits) {
  const Script sound({Pattern::all_pairs, Spread::rails, true}, sum_of(999, DataType::bfloat16),
                     in_order({2, 2}));
  Script script = sound;
  script.claim.limits.scratch_bytes = 256;
  script.expect(bounds, "do not fit the scratch's 256 bytes");
  script = sound;
  script.claim.limits.remote_message_bytes = 128;
  script.expect(bounds, "longer than its link allows");
}

TEST(Verifier, RejectsABarrierThatARankCanLeaveEarly) {
  Script script({Pattern::doubling, Spread::flat}, {}, kFourHosts);
  for (std::vector<StoredStep>& steps : script.steps) steps.resize(steps.size() - 2);
  script.expect(data, "can leave before every rank has entered");
}

TEST(Verifier, RejectsRoundsWhoseTransfersRace) {
  const Script sound({Pattern::all_pairs, Spread::flat, true, true}, sum_of(64), kFourHosts);
  Script script = sound;
  script.steps[0][4].destinations = script.steps[0][3].destinations;
  script.expect(malformed, "collides with another transfer");
  script = sound;
  std::ranges::find_if(script.steps[0], &StoredStep::closes_group)->closes_group = false;
  script.expect(malformed, "folds inside a group");
}

TEST(Verifier, RejectsEveryStepDroppedShortenedOrSentElsewhere) {
  int damaged = 0;
  for (const CollectiveKind kind : {all_reduce, reduce_scatter, all_gather, broadcast, reduce}) {
    const std::vector<int> hosts = in_order({3, 2, 2});
    const Collective call{.count = 150, .kind = kind, .type = DataType::float32};
    const Script sound({has_root(kind) ? Pattern::chain : Pattern::all_pairs, Spread::rails}, call, hosts);
    const int rank = 3;
    for (size_t index = 0; index < sound.steps[rank].size(); ++index, ++damaged) {
      std::vector<Script> scripts(3, sound);
      scripts[0].steps[rank].erase(scripts[0].steps[rank].begin() + static_cast<ptrdiff_t>(index));
      --scripts[1].steps[rank][index].count;
      Operand& destination = scripts[2].steps[rank][index].destinations[0];
      destination.peer = (destination.peer + 1) % 7;
      destination.offset += 4;
      for (const Script& script : scripts) EXPECT_TRUE(script.check()) << name_of(kind) << ", step " << index;
    }
  }
  EXPECT_GT(damaged, 80);
}

}  // namespace
}  // namespace weft
