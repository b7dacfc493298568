#include "tests/collectives/plan_command.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>
#include <thread>

#include "collectives/tuning_table.h"
#include "tests/collectives/jobs.h"

namespace weft::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

// With all 16 experts chosen, the counts are certain.
TEST(PlanCommand, AnExpertLayersTokenCrossesTheNetworkOnceForEachDomain) {
  const std::string layer =
      "plan moe --preset dgx-h100 --hosts 2 --tokens 10 --hidden 512 --experts 16 --top-k ";
  const json calls = report(layer + "16")["calls"];
  ASSERT_EQ(calls.size(), 3);
  EXPECT_EQ(calls[1]["network_bytes"], 10 * kKiB);
  EXPECT_EQ(calls[1]["domain_bytes"], 10 * kKiB * 14);
  EXPECT_EQ(calls[2]["network_bytes"], 10 * kKiB * 8);
  EXPECT_GT(calls[2]["predicted_us"], calls[1]["predicted_us"]);
  EXPECT_EQ(report(layer + "1")["calls"][1]["network_bytes"], 5 * kKiB);
  EXPECT_EQ(report(layer + "1 --capacity")["calls"][1]["network_bytes"], 10 * kKiB);
  EXPECT_THAT(run_weft(layer + "17").err, HasSubstr("more than the 16 experts"));
  EXPECT_THAT(run_weft(layer + "2").out, HasSubstr("top-2 of 16 experts"));
}

TEST(PlanCommand, ListsCandidatesWithPhasesAndBytesPerTier) {
  const json plan = report("plan all-reduce --bytes 1G --preset dgx-h100 --ranks 32");
  EXPECT_EQ(plan["hosts"], 4);
  EXPECT_EQ(plan["chosen"], "nccl");
  EXPECT_EQ(plan["candidates"][0]["name"], "nccl");
  const json& rails = plan["candidates"][1];
  ASSERT_EQ(rails["name"], "rail-nccl");
  EXPECT_GT(rails["predicted_us"], plan["candidates"][0]["predicted_us"]);
  EXPECT_EQ(rails["nics_used"], 32);
  EXPECT_EQ(rails["phases"][1]["scope"], "rail");
  EXPECT_EQ(rails["phases"][1]["bytes"], kGiB / 8 / 8);
  EXPECT_EQ(rails["phases"][1]["repeats"], 8);
  EXPECT_EQ(rails["overlapped_slices"], 8);
  EXPECT_EQ(rails["traffic"][0]["bytes_per_rank"], kGiB * 2 * 7 / 8);
  EXPECT_EQ(rails["traffic"][1]["bytes_per_rank"], kGiB / 8 * 2 * 3 / 4);

  const std::string text = run_weft("plan all-reduce --bytes 1G --preset dgx-h100 --ranks 32").out;
  EXPECT_THAT(text, HasSubstr("predictions, not measurements"));
  EXPECT_THAT(text, HasSubstr("Chosen: nccl, because its predicted time is the lowest"));
}

TEST(PlanCommand, SetsApartPlansOnStandbyThatLookFaster) {
  const std::string job = "plan all-reduce --bytes 8 --preset gb200-nvl72 --ranks 73";
  const json plan = report(job);
  EXPECT_EQ(plan["chosen"], "nccl");
  ASSERT_FALSE(plan["passed_over"].empty());
  for (const json& other : plan["passed_over"]) EXPECT_EQ(other["on_standby"], true);
  for (const json& other : plan["candidates"])
    EXPECT_GE(other["predicted_us"], plan["candidates"][0]["predicted_us"]);
  const std::string text = run_weft(job).out;
  EXPECT_THAT(text, HasSubstr("nccl-fold (standby)"));
  EXPECT_THAT(text, HasSubstr("Chosen: nccl, because it is predicted fastest of those not on standby"));
}

TEST(PlanCommand, ASweepsCrossoversAreWhereTheChoiceChanges) {
  const std::string job = "plan all-reduce --preset dgx-h100";
  const json crossovers = report(job)["crossovers"];
  ASSERT_GE(crossovers.size(), 2U);
  for (const json& crossover : crossovers) {
    const size_t bytes = crossover["bytes"];
    EXPECT_EQ(report(fmt::format("{} --bytes {}", job, bytes - 4))["chosen"], crossover["from"]);
    EXPECT_EQ(report(fmt::format("{} --bytes {}", job, bytes))["chosen"], crossover["to"]);
  }
  EXPECT_THAT(run_weft(job).out, HasSubstr("-> nccl"));
}

// "Why this algorithm?"
TEST(PlanCommand, ShowsWhatTheRuntimePicks) {
  for (const std::vector<std::string>& environment :
       {std::vector<std::string>{}, {"WEFT_ALGORITHM=two-shot"}}) {
    const json bench = json::parse(
        run_weft(
            fmt::format("run -n 3 -- {} bench all-reduce -b 8 -e 2M -f 8 -n 1 -w 0 --format json", kWeft),
            environment)
            .out);
    ASSERT_EQ(bench["results"].size(), 7U);
    for (const json& result : bench["results"])
      EXPECT_EQ(report("plan all-reduce --device cpu --ranks 3 --bytes " + result["bytes"].dump(),
                       environment)["chosen"],
                result["algorithm"]);
  }
}

TEST(PlanCommand, KnowsWhenRanksOutnumberThisHostsCores) {
  EXPECT_THAT(run_weft("plan barrier --preset dgx-h100 --shared-cores 2").out, HasSubstr("share 2 cores"));
  EXPECT_EQ(report("plan barrier --device cpu --ranks 1")["shared_cores"], 0);
  const unsigned cpus = std::thread::hardware_concurrency();
  if (cpus >= 64) GTEST_SKIP() << "this host has a core for each of 64 ranks";
  const json crowded = report("plan barrier --device cpu --ranks 64");
  EXPECT_GE(crowded["shared_cores"], 1);
  EXPECT_LE(crowded["shared_cores"], cpus);
}

TEST(PlanCommand, PlansForFilesAndForOtherPlacements) {
  EXPECT_EQ(
      report("plan barrier --from " WEFT_SOURCE_DIR "/tests/topology/fixtures/nvidia-smi.txt")["device"],
      "cuda");
  const std::string job =
      "plan all-reduce --bytes 16M --preset dgx-a100 --device cpu --ranks 8 --ranks-per-host 2 "
      "--reproducible";
  const json best = report(job + " --simulate")["candidates"][0];
  EXPECT_EQ(best["phases"][0]["groups"], 4);
  EXPECT_NEAR(best["simulated_us"].get<double>() / best["predicted_us"].get<double>(), 1, 0.25);
  EXPECT_EQ(report(job + " --round-robin")["candidates"][0]["phases"][0]["groups"], 8);
  EXPECT_EQ(report("plan all-reduce --bytes 1K --preset dgx-1")["chosen"], "nccl");
}

TEST(PlanCommand, FollowsAForcedNameOrATuningTable) {
  const std::string job = "plan all-reduce --bytes 1M --preset dgx-h100 --ranks 16";
  EXPECT_EQ(report(job + " --algorithm staged")["reason"], "forced");
  EXPECT_THAT(run_weft(job + " --algorithm chain").err, HasSubstr("'chain' is not a candidate"));

  const std::string path = fmt::format("{}weft-tuning-{}.json", ::testing::TempDir(), getpid());
  const JobShape shape = JobShape::of(JobModel(preset_tiers("dgx-h100", 16), {.nccl = true}));
  std::ofstream(path) << write_tuning_table(
      {{{shape, {{CollectiveKind::all_reduce, 0, kMiB, "rail-staged"}}}}});
  EXPECT_EQ(report(job + " --tuning " + path)["chosen"], "rail-staged");
  const Outcome stale = run_weft(job + " --no-nccl --tuning " + path);
  EXPECT_EQ(stale.status, 2);
  EXPECT_THAT(stale.err, HasSubstr("stale"));
  std::filesystem::remove(path);
}

TEST(PlanCommand, RoundsSizesToWholeElements) {
  EXPECT_EQ(report("plan all-gather --preset dgx-h100 --bytes 100")["bytes"], 96);
  EXPECT_EQ(report("plan all-gather --preset dgx-h100 --bytes 8")["bytes"], 32);
  EXPECT_THAT(run_weft("plan all-gather --preset dgx-h100 --bytes 8").err, HasSubstr("least is 32 B"));
}

TEST(PlanCommand, RefusesBadUsageWithTheCause) {
  for (const auto& [words, cause] :
       {std::pair{"all-reduse --preset dgx-h100", "is not a collective"},
        {"all-reduce --preset dgx-z", "dgx-h100"},
        {"all-reduce --preset dgx-h100 --algorithm rnig", "no algorithm is named"},
        {"all-reduce --preset dgx-h100 --bytes lots", "lots"},
        {"all-reduce --preset dgx-h100 --ranks 0", "--ranks"},
        {"all-reduce --preset dgx-h100 --hosts 1 --ranks 9", "do not fit"},
        {"all-reduce --preset dgx-h100 --ranks-per-host 577", "at most 576"},
        {"all-reduce --preset dgx-h100 -o bxor", "integer type"},
        {"all-reduce --preset dgx-h100 --bytes 1G --simulate", "--device cpu"}}) {
    const Outcome outcome = run_weft(std::string("plan ") + words);
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
}

}  // namespace
}  // namespace weft::testing
