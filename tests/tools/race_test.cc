// What `weft tune` concludes from times, all of which are made up.
#include "tools/tune/race.h"

#include <gmock/gmock.h>

namespace weft::tools {
namespace {

using Rounds = std::vector<double>;
constexpr CollectiveKind kReduce = CollectiveKind::reduce;
constexpr CollectiveKind kGather = CollectiveKind::gather;

// Nine rounds, whose interquartile range is `spread`.
Rounds around(double median, double spread) {
  Rounds rounds;
  for (const int step : {3, -4, 0, 1, -2, 4, -1, 2, -3}) rounds.push_back(median + step * spread / 4);
  return rounds;
}

Race race_of(Rounds planned, Rounds other, uint64_t bytes = 1024) {
  return {kReduce, bytes, {{"ring", 1, std::move(planned)}, {"tree", 2, std::move(other)}}};
}

TEST(Race, AGainMustExceedBothSpreadsTogether) {
  const Race clear = race_of(around(100, 4), around(89, 6));
  EXPECT_EQ(clear.winner().name, "tree");
  EXPECT_TRUE(clear.refused().empty());

  const Race noisy = race_of(around(100, 4), around(91, 6));
  EXPECT_EQ(noisy.winner().name, "ring");
  ASSERT_EQ(noisy.refused().size(), 1);
  EXPECT_EQ(noisy.gain_us(*noisy.refused()[0]), 9);
  EXPECT_EQ(noisy.noise_us(*noisy.refused()[0]), 10);
}

TEST(Race, SteadyRoundsDoNotMakeATinyGainCount) {
  EXPECT_EQ(race_of(around(100, 0), around(98, 0)).winner().name, "ring");
  EXPECT_EQ(race_of(around(100, 0), around(96, 0)).winner().name, "tree");
}

TEST(Race, StrayRoundsNeitherMakeNorHideAWinner) {
  EXPECT_EQ(race_of({100, 900, 100, 101, 99, 800, 100, 100, 101}, around(100, 1)).winner().name, "ring");
  EXPECT_EQ(race_of(around(100, 1), {50, 900, 51, 50, 49, 800, 50, 50, 51}).winner().name, "tree");
}

TEST(Race, ASteadyRunnerUpWinsOverAnErraticLeader) {
  Race race = race_of(around(100, 2), around(70, 40));
  race.entries.push_back({"chain", 3, around(80, 2)});
  race.entries.push_back({"direct", 4, around(120, 2)});
  EXPECT_EQ(race.winner().name, "chain");
  EXPECT_THAT(race.refused(), ::testing::ElementsAre(&race.entries[1]));
}

TEST(Race, ARefusalReplacesAnEarlierChoiceAndLeavesThePlannersCrossover) {
  Race refused = race_of(around(100, 20), around(90, 20), 1024);
  refused.planned_max_bytes = 1500;
  const std::vector<Race> races{refused, race_of(around(100, 1), around(50, 1), 4096)};
  EXPECT_EQ(overlay({{kReduce, 0, 9000, "chain"}, {kGather, 0, 9000, "direct"}}, choices_of(races)),
            (std::vector<TunedChoice>{{kReduce, 0, 512, "chain"},
                                      {kReduce, 513, 1500, "ring"},
                                      {kReduce, 2049, 8192, "tree"},
                                      {kReduce, 8193, 9000, "chain"},
                                      {kGather, 0, 9000, "direct"}}));
}

}  // namespace
}  // namespace weft::tools
