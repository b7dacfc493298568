#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "benchmarks/plan_published.h"
#include "support/error.h"
#include "tests/collectives/jobs.h"
#include "topology/catalogue/presets.h"

namespace weft {
namespace {

// Other people's timings, which are not part of the project.
constexpr const char* kPublished = WEFT_SOURCE_DIR "/../shared/published";

class PublishedTimings : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(kPublished))
      GTEST_SKIP() << "the published tables are not in " << kPublished;
    tables = published::read_tables(kPublished);
  }

  std::vector<published::Table> tables;
};

TEST_F(PublishedTimings, TheMedianErrorOnTablesLeftOutIsWithinTenPercent) {
  published::Errors all;
  for (const published::Table& table : tables) {
    const NcclFigures blind = published::fit(tables, table.name);
    all.add(table, blind);
    // No table may hide among the longer ones.
    if (table.is_presets_kind) {
      EXPECT_LT(published::Errors(table, blind).median(), 0.25) << table.name;
    }
  }
  EXPECT_LE(all.median(), 0.10);
}

// A call that took half as long again as a longer one of the same run. No curve that rises can follow it.
bool is_spike(const published::Table& table, const published::Timing& timing) {
  return std::ranges::any_of(table.timings, [&](const published::Timing& other) {
    return other.call.kind == timing.call.kind && other.team.domains.ranks() == timing.team.domains.ranks() &&
           other.call.count > timing.call.count && timing.time_us > 1.5 * other.time_us;
  });
}

TEST_F(PublishedTimings, OnlySpikesAreMissedByOverFortyPercentOnAPresetsKindOfMachine) {
  for (const published::Table& table : tables) {
    if (!table.is_presets_kind) continue;
    EXPECT_LE(published::Errors(table, kNcclFigures).median(), 0.10) << table.name;
    for (const published::Timing& timing : table.timings) {
      const double error = published::error_of(timing, kNcclFigures);
      EXPECT_TRUE(std::abs(error) <= 0.40 || (error < 0 && is_spike(table, timing)))
          << table.name << ", " << describe(timing.call) << " on " << timing.team.domains.ranks() << ": "
          << error;
    }
  }
}

TEST(NcclModel, ANicWithoutVerbsIsNotTakenForTcp) {
  const Topology rdma = make_preset("dgx-h100", {.hosts = 2, .network = Network::ethernet});
  const auto hardware = std::make_shared<Hardware>(rdma.hardware(0));
  for (Nic& nic : *hardware->nics) nic.rdma = false;
  Inventory inventory = rdma.inventory();
  for (Host& host : inventory.hosts) host.hardware = hardware;
  const Tiers with_verbs(rdma, MemoryKind::gpu, fill_hosts(rdma, 16));
  const Tiers without(Topology(std::move(inventory)), MemoryKind::gpu, fill_hosts(rdma, 16));
  ASSERT_EQ(without[without.size() - 1].link, LinkKind::ethernet);

  const Planner planner(without, {.nccl = true});
  for (const CollectiveKind kind : all_kinds()) {
    const Collective call = call_of(kind, kKiB, 16);
    EXPECT_DOUBLE_EQ(predict_nccl_us(NcclTeam::of_job(without), call),
                     predict_nccl_us(NcclTeam::of_job(with_verbs), call));
    for (const Plan& plan : planner.candidates(call))
      EXPECT_TRUE(plan.on_standby || !plan.name.ends_with("staged"));
  }
}

TEST(NcclModel, ARailHasOneRankAndOneRanksNicsInEachNvlinkDomain) {
  for (const auto& [preset, ranks, domains, gbyte_per_s] :
       {std::tuple{"gb200-nvl72", 216, 3, 50.0}, {"dgx-h100", 32, 4, 50.0}, {"dgx-1", 16, 2, 6.25}}) {
    const NcclTeam rail = NcclTeam::of_rail(preset_tiers(preset, ranks));
    EXPECT_EQ(rail.domains.ranks(), domains) << preset;
    EXPECT_EQ(rail.domains.groups(), domains) << preset;
    const double wire_us = transfer_time_us(kGiB * (domains - 1.0), gbyte_per_s);
    const double time_us =
        predict_nccl_us(rail, call_of(CollectiveKind::all_gather, kGiB * domains, domains));
    EXPECT_THAT(time_us / wire_us, ::testing::AllOf(::testing::Gt(1), ::testing::Lt(1.25))) << preset;
  }
}

TEST(NcclModel, AShortAllReduceInTheSwitchesDoesNotWaitForEachRankOfARack) {
  const auto time_us = [](int ranks) {
    return predict_nccl_us(NcclTeam::of_job(preset_tiers("gb200-nvl72", ranks)),
                           call_of(CollectiveKind::all_reduce, kKiB, ranks));
  };
  EXPECT_LT(time_us(72) / time_us(16), 1.2);
}

TEST(NcclModel, TablesAreReadHoweverTheyAreSavedOrRefusedWithTheRow) {
  const std::string path = fmt::format("{}weft-timings-{}.csv", ::testing::TempDir(), getpid());
  const auto read = [&](std::string_view rows) {
    std::ofstream(path) << "\xEF\xBB\xBF" << "collective,ranks,nodes,bytes,time_us,busbw_GBps\r\n" << rows;
    return published::read_table(path, "dgx-h100").timings;
  };
  const auto timings =
      read("all_gather, 8, 1, 800, 12.5,\r\n\r\nall_reduce,2,,1000000,,100\r\nalltoall,2,2,8,9,");
  ASSERT_EQ(timings.size(), 3U);
  EXPECT_EQ(timings[1].team.domains.groups(), 1);
  EXPECT_EQ(timings[2].team.domains.groups(), 2);
  EXPECT_EQ(timings[0].call.bytes(), 100U);
  EXPECT_DOUBLE_EQ(timings[0].time_us, 12.5);
  EXPECT_DOUBLE_EQ(timings[1].time_us, 10);
  for (const char* row : {"all_reduse,8,1,8,5,", "all_reduce,8,1,8,,", "all_reduce,8,1,8,5 us,",
                          "all_reduce,8,1,1K,5,", "all_reduce,8,0,8,5,", "all_reduce,8,1,8,5,5,"})
    EXPECT_THAT([&] { read(row); }, ::testing::ThrowsMessage<Failure>(::testing::HasSubstr(row)));
  std::filesystem::remove(path);
}

TEST(NcclModel, TimeRisesWithSize) {
  for (const auto& [preset, ranks] :
       {std::pair{"dgx-a100", 8}, {"dgx-h100", 64}, {"gb200-nvl72", 144}, {"l40s-pcie", 16}, {"gh200", 5}}) {
    const NcclTeam team = NcclTeam::of_job(preset_tiers(preset, ranks));
    for (const CollectiveKind kind : all_kinds()) {
      double before = 0;
      for (size_t bytes = 4 * kKiB; bytes <= 16 * kGiB && kind != CollectiveKind::barrier; bytes *= 2) {
        const double time_us = predict_nccl_us(team, call_of(kind, bytes, ranks));
        EXPECT_GT(time_us, before) << preset << ' ' << name_of(kind) << ' ' << bytes;
        before = time_us;
      }
    }
  }
}

}  // namespace
}  // namespace weft
