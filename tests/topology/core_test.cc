#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/error.h"
#include "topology/discover/processors.h"
#include "topology/model/tiers.h"

namespace weft {
namespace {

using ::testing::ElementsAre;

TEST(Team, KeepsOrderWhetherStridedOrListed) {
  EXPECT_EQ(Team({3, 5, 7, 9}), Team(3, 2, 4));
  EXPECT_EQ(Team({9, 6, 3, 0}), Team(9, -3, 4));
  EXPECT_EQ(Team({9, 6, 3, 0}).index_of(3), 2);
  EXPECT_FALSE(Team(3, 2, 4).contains(4));
  EXPECT_FALSE(Team(3, 2, 4).contains(1));

  const Team listed({7, 1, 4, 2});
  EXPECT_THAT(listed.ranks(), ElementsAre(7, 1, 4, 2));
  EXPECT_EQ(listed.index_of(4), 2);
  EXPECT_EQ(listed.index_of(3), std::nullopt);
  EXPECT_THROW(Team({1, 2, 5, 1}), Failure);
}

TEST(Tiers, RaggedHostsOfUnknownHardware) {
  const Topology topology({.hosts = {{"a"}, {"b"}}});
  const Tiers tiers(topology, MemoryKind::host, fill_hosts(topology, 8, 5));
  ASSERT_EQ(tiers.size(), 2);
  EXPECT_EQ(tiers[0].link, LinkKind::shared_memory);
  EXPECT_EQ(tiers[0].ranks, (Extent{3, 5}));
  EXPECT_EQ(tiers[1].link, LinkKind::ethernet);
  EXPECT_TRUE(tiers[1].rate_is_assumed);
  EXPECT_THAT(tiers.rail(1, 6).ranks(), ElementsAre(1, 6));
  EXPECT_THAT(tiers.rail(1, 4).ranks(), ElementsAre(4));
}

TEST(Tiers, RoundRobinPlacement) {
  const Topology topology({.hosts = {{"a"}, {"b"}}});
  const Tiers tiers(topology, MemoryKind::host, {{0}, {1}, {0}, {1}});
  EXPECT_FALSE(tiers[0].contiguous);
  EXPECT_THAT(tiers.group(1, 0).ranks(), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(tiers.rail(1, 3).ranks(), ElementsAre(2, 3));
}

TEST(Tiers, RanksShareAGpuThatStartUpDidNotLookFor) {
  const Tiers tiers(startup_topology(), MemoryKind::gpu, {{0, 0}, {0, 0}, {0, 1}});
  ASSERT_EQ(tiers.size(), 2);
  EXPECT_EQ(tiers[0].link, LinkKind::same_gpu);
  EXPECT_EQ(tiers[1].link, LinkKind::pcie);
  EXPECT_EQ(Tiers(startup_topology(), MemoryKind::gpu, {{0, 0}}).size(), 0);
}

TEST(StartUp, SeesTheCpusAndLeavesTheBindingAlone) {
  const CpuList before = bound_cpus();
  const Hardware hardware = discover_processors();
  EXPECT_EQ(bound_cpus(), before);
  EXPECT_GE(hardware.cpu_count(), std::ssize(before));
  EXPECT_GE(hardware.usable_cpus(), 1);
  EXPECT_FALSE(hardware.gpus.has_value());
}

}  // namespace
}  // namespace weft
