// `weft plan --mesh`: which links sibling groups share, and what a plan says of what it does not know.
#include <gmock/gmock.h>

#include "collectives/tuning_table.h"
#include "tests/collectives/jobs.h"
#include "tests/collectives/plan_command.h"

namespace weft::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;
using ::testing::Not;

json gather_plan(const std::string& job) { return report("plan all-gather --bytes 1G " + job); }
double outer_rate(const std::string& job) { return gather_plan(job)["tiers"].back()["gbyte_per_s"]; }

// The link rate that the predicted times imply: what a longer call adds, when this part of it crosses the
// link.
double implied_rate(const std::string& call, double crossing_part, double efficiency) {
  const auto time_us = [&](const char* bytes) -> double {
    return report(fmt::format("plan {} --bytes {}", call, bytes))["predicted_us"];
  };
  return crossing_part * 64 * kGiB / (time_us("128G") - time_us("64G")) / efficiency / 1e3;
}
const double kNcclEfficiency = kNcclFigures.protocols.back().network_efficiency;

// ibnetdiscover's output for two leaves of four hosts, each with one 400 Gbit/s cable to the spine.
std::string thin_tree() {
  std::string text = "Switch 8 \"S-0000000000000300\" # \"spine\"\n";
  for (const int leaf : {1, 2})
    text += fmt::format("[{0}] \"S-0000000000000{0}00\"[8] # \"leaf{0}\" lid {0} 4xNDR\n", leaf);
  for (const int leaf : {1, 2}) {
    text += fmt::format("\nSwitch 8 \"S-0000000000000{0}00\" # \"leaf{0}\"\n", leaf);
    for (int port = 1; port <= 4; ++port) {
      text += fmt::format(
          "[{1}] \"H-0000000000000a{0}{1}\"[1](a{0}{1}) # \"node{0}{1} mlx5_0\" lid {0}{1} 4xNDR\n", leaf,
          port);
    }
    text += fmt::format("[8] \"S-0000000000000300\"[{}] # \"spine\" lid 3 4xNDR\n", leaf);
    for (int port = 1; port <= 4; ++port) {
      text += fmt::format(
          "\nCa 1 \"H-0000000000000a{0}{1}\" # \"node{0}{1} mlx5_0\"\n"
          "[1](a{0}{1}) \"S-0000000000000{0}00\"[{1}] # lid {0}{1} lmc 0 \"leaf{0}\" lid {0} 4xNDR\n",
          leaf, port);
    }
  }
  return text;
}

TEST(PlanMesh, TheLastDimensionIsInnermost) {
  const std::string job = "--preset dgx-h100 --mesh pp=3,dp=6,tp=8 --over ";
  for (const auto& [over, name, siblings, ranks, hosts] : {std::tuple{"tp", "tp", 18, 8, 1},
                                                           {"dp", "dp", 24, 6, 6},
                                                           {"tp,PP", "pp+tp", 6, 24, 3},
                                                           {"pp+dp", "pp+dp", 8, 18, 18},
                                                           {"world", "world", 1, 144, 18}}) {
    const json plan = gather_plan(job + over);
    EXPECT_EQ(plan["over"], name);
    EXPECT_EQ(std::tuple(plan["siblings"], plan["ranks"], plan["hosts"]), std::tuple(siblings, ranks, hosts))
        << over;
    EXPECT_EQ(plan["job_ranks"], 144);
  }
  EXPECT_EQ(gather_plan(job + "pp,dp,tp")["candidates"],
            gather_plan("--preset dgx-h100 --ranks 144")["candidates"]);
  EXPECT_EQ(gather_plan("--preset dgx-h100 --mesh dp=2,tp=8 --over dp --round-robin")["hosts"], 1);
}

TEST(PlanMesh, OwnRailsAndNvlinkPortsAreNotShared) {
  const std::string mesh = "--preset dgx-h100 --mesh dp=18,tp=8 --over ";
  EXPECT_EQ(gather_plan(mesh + "dp")["candidates"],
            gather_plan("--preset dgx-h100 --ranks 18 --ranks-per-host 1")["candidates"]);
  EXPECT_NEAR(implied_rate("all-gather " + mesh + "dp", 17.0 / 18, kNcclEfficiency), 50, 0.1);
  EXPECT_EQ(gather_plan("--preset dgx-h100 --mesh dp=2,tp=4 --over dp")["candidates"],
            gather_plan("--preset dgx-h100 --ranks 2")["candidates"]);
  EXPECT_EQ(outer_rate("--preset gb200-nvl72 --mesh dp=9,tp=8 --over dp"), 900);
}

// A DGX-1 has a NIC of 12.5 GB/s for each two GPUs.
TEST(PlanMesh, GpusOnOneNicShareIt) {
  const std::string job = "--preset dgx-1 --mesh dp=4,tp=8 --over dp";
  const json tier = gather_plan(job)["tiers"].back();
  EXPECT_EQ(tier["alone_gbyte_per_s"], 12.5);
  EXPECT_EQ(tier["gbyte_per_s"], 6.25);
  EXPECT_NEAR(implied_rate("all-gather " + job, 0.75, kNcclEfficiency), 6.25, 0.02);
  EXPECT_THAT(run_weft("plan barrier " + job).out, HasSubstr("6.25 GB/s a rank (12.5 without siblings)"));
  // The group of ranks 5 to 9 has GPU 5. Its neighbour on that NIC, GPU 4, is in a group that needs no
  // network.
  const json ragged = gather_plan("--preset dgx-1 --mesh dp=2,tp=5 --over tp")["tiers"].back();
  EXPECT_EQ(ragged["gbyte_per_s"], ragged["alone_gbyte_per_s"]);
}

// Alone, a rank would stripe host memory over all 8 NICs.
TEST(PlanMesh, HostMemorySharesThePoolOfNicsAndTheMemoryBus) {
  const std::string job = "--preset dgx-h100 --device cpu --over dp ";
  EXPECT_EQ(outer_rate(job + "--mesh dp=4,tp=8"), 50);
  EXPECT_EQ(outer_rate(job + "--mesh dp=4,tp=32 --ranks-per-host 32"), 12.5);
  EXPECT_EQ(
      gather_plan(job + "--mesh dp=4,tp=8")["candidates"][0]["predicted_us"],
      gather_plan(
          "--preset dgx-h100 --device cpu --ranks 4 --ranks-per-host 1")["candidates"][0]["predicted_us"]);
  EXPECT_EQ(outer_rate(job + "--mesh dp=2,tp=20 --ranks-per-host 40"), 200.0 / 40);
}

// The L40S host has two GPUs on each PCIe switch.
TEST(PlanMesh, GroupsThatLeaveAPcieSwitchShareItsUplink) {
  const std::string job = "--preset l40s --mesh a=2,b=2,c=2 --over ";
  const double link = outer_rate("--preset l40s");
  EXPECT_EQ(outer_rate(job + "c"), link);
  EXPECT_EQ(outer_rate(job + "b,c"), link);
  EXPECT_EQ(outer_rate(job + "b"), link / 2);
  EXPECT_EQ(outer_rate(job + "a,b"), link / 2);
}

TEST(PlanMesh, GroupsOnOneGpuShareItsNvlinks) {
  EXPECT_EQ(outer_rate("--preset dgx-h100 --ranks-per-host 16 --mesh dp=2,tp=8 --over tp"), 450.0 / 2);
}

TEST(PlanMesh, GroupsThatLeaveALeafShareItsUplink) {
  const InputFile fabric("fabric.txt", thin_tree());
  const std::string job = " --from " + fabric.path + " --mesh pp=2,dp=4 --over ";
  EXPECT_NEAR(implied_rate("all-gather --device cuda" + job + "dp", 0.75, kNcclEfficiency), 50, 0.1);
  EXPECT_NEAR(implied_rate("all-gather --device cuda" + job + "pp", 0.5, kNcclEfficiency), 50.0 / 4, 0.03);
  // Two rings, which each cross it once.
  const std::string rings = "all-gather --device cuda --from " + fabric.path + " --mesh dp=4,tp=2 --over dp";
  EXPECT_NEAR(implied_rate(rings, 0.75, kNcclEfficiency), 50.0 / 2, 0.05);
  const auto moe_us = [&](const char* over) -> double {
    return report("plan moe --device cuda --from " + fabric.path + " --mesh a=2,b=2,c=2 --over " +
                  over)["calls"]
        .back()["predicted_us"];
  };
  EXPECT_GT(moe_us("a"), 3 * moe_us("b"));

  // On host memory, with cables so slow that the processors keep up.
  std::string slow = thin_tree();
  for (size_t at = 0; (at = slow.find("NDR")) != std::string::npos;) slow.replace(at, 3, "SDR");
  const InputFile slow_fabric("slow.txt", slow);
  const std::string on_host = "--from " + slow_fabric.path + " --mesh pp=2,dp=4 --over pp";
  EXPECT_NEAR(implied_rate("all-gather " + on_host, 0.5, kRdmaCosts.efficiency) / outer_rate(on_host), 0.25,
              0.01);
}

TEST(PlanMesh, TheSlowestGroupCounts) {
  // Ranks 64 to 79 straddle the first two racks, with 8 GPUs and NICs in each.
  const std::string job = "--preset gb200-nvl72 --mesh dp=9,ep=16 --over ep";
  const json plan = gather_plan(job);
  EXPECT_EQ(plan["first_rank"], 64);
  EXPECT_EQ(plan["siblings_are_alike"], false);
  EXPECT_NEAR(implied_rate("all-gather " + job, 15.0 / 16, kNcclEfficiency), 8 * 50, 1);
  EXPECT_THAT(run_weft("plan all-to-all " + job).out, HasSubstr("the slowest starts at rank 64"));
  EXPECT_EQ(report("plan moe " + job)["first_rank"], 64);
  EXPECT_EQ(gather_plan("--preset gb200-nvl72 --mesh dp=8,ep=18 --over ep")["siblings_are_alike"], true);
  EXPECT_EQ(gather_plan("--preset dgx-h100 --mesh dp=4,tp=6 --over tp")["first_rank"], 6);
}

// A communicator sees neither its siblings nor the switches.
TEST(PlanMesh, TheChoiceIsThatOfTheGroupAlone) {
  const std::string sweep = "plan all-reduce --preset dgx-1 --device cpu ";
  const json shared = report(sweep + "--mesh dp=4,tp=32 --ranks-per-host 32 --over dp");
  const json alone = report(sweep + "--ranks 4 --ranks-per-host 1");
  EXPECT_EQ(shared["crossovers"], alone["crossovers"]);
  const auto misled = std::ranges::find_if(
      shared["sweep"], [](const json& size) { return size["chosen"] != size["candidates"][0]["name"]; });
  ASSERT_NE(misled, shared["sweep"].end());
  EXPECT_THAT(run_weft(sweep + "--mesh dp=4,tp=32 --ranks-per-host 32 --over dp --bytes " +
                       misled->at("bytes").dump())
                  .out,
              HasSubstr("plans as if it shared no link"));
}

TEST(PlanMesh, AGroupFollowsTheTableThatAJobOfItsShapeSaved) {
  JobShape shape = JobShape::of(JobModel(preset_tiers("dgx-h100", 16), {.nccl = true}));
  shape.tiers.back().switch_level = 0;
  const InputFile table("tuning.json",
                        write_tuning_table({{{shape, {{CollectiveKind::all_gather, 0, kGiB, "staged"}}}}}));
  const std::string job = "--preset dgx-h100 --mesh pp=2,dp=2,tp=8 --tuning " + table.path + " --over ";
  EXPECT_EQ(gather_plan(job + "dp,tp")["chosen"], "staged");
  EXPECT_EQ(gather_plan(job + "tp")["reason"], "predicted");
  EXPECT_THAT(run_weft("plan barrier " + job + "tp").err, HasSubstr("of 8 ranks does not follow"));
}

TEST(PlanMesh, PlansForAHundredThousandRanks) {
  const json plan = gather_plan("--preset dgx-h100 --mesh pp=10,dp=1250,tp=8 --over dp");
  EXPECT_EQ(plan["siblings"], 80);
  EXPECT_EQ(plan["hosts"], 1250);
  EXPECT_EQ(plan["tiers"].back()["gbyte_per_s"], 50);
  EXPECT_EQ(plan["tiers"].back()["oversubscription"], 1);
}

TEST(PlanMesh, RefusesBadMeshesWithTheCause) {
  for (const auto& [words, cause] : {std::pair{"--mesh dp=2,tp=8", "--mesh needs --over"},
                                     {"--over dp", "--mesh"},
                                     {"--mesh dp=2,tp=8 --over pp", "dimensions (dp, tp)"},
                                     {"--mesh dp=2,tp=8 --over dp,dp", "names dp twice"},
                                     {"--mesh dp=2,DP=8 --over dp", "names dp twice"},
                                     {"--mesh dp=0 --over dp", "'dp=0' is not"},
                                     {"--mesh 2x8 --over dp", "'2x8' is not"},
                                     {"--mesh world=2 --over world", "another name"},
                                     {"--mesh a=65536,b=65536 --over a", "at most 1048576"},
                                     {"--mesh dp=2,tp=8 --over dp --ranks 8", "multiply to 16"},
                                     {"--mesh dp=2,tp=8 --over dp --hosts 1", "do not fit"}}) {
    const Outcome outcome = run_weft(std::string("plan barrier --preset dgx-h100 ") + words);
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST(PlanNotes, WhatTheFilesDoNotSayIsMarked) {
  const InputFile slurm("topology.conf", "BlockName=a Nodes=n[1-2]\n");
  const std::string job = "plan all-reduce --bytes 1M --device cuda --from " + slurm.path;
  const json plan = report(job);
  EXPECT_EQ(plan["rate_is_assumed"], true);
  const std::string text = run_weft(job).out;
  for (const char* words : {"No GPUs are known", "timed as Hopper", "for TCP over Ethernet"}) {
    EXPECT_THAT(plan["assumptions"].dump(), HasSubstr(words));
    EXPECT_THAT(text, HasSubstr(words));
  }
  EXPECT_THAT(text, HasSubstr("GB/s a rank (assumed)"));
  EXPECT_THAT(text, HasSubstr("They rest on assumed rates"));
  EXPECT_THAT(run_weft("plan barrier --preset dgx-h100").out, Not(HasSubstr("ssumed")));
}

TEST(PlanNotes, HostMemoryForWantOfKnownGpusIsMarked) {
  const InputFile slurm("topology.conf", "BlockName=a Nodes=n[1-2]\n");
  const std::string job = "plan barrier --from " + slurm.path;
  EXPECT_THAT(run_weft(job).out, HasSubstr("whether the hosts have GPUs"));
  EXPECT_THAT(run_weft(job + " --device cpu").out, Not(HasSubstr("whether the hosts have GPUs")));
}

TEST(PlanNotes, ANicThatIsFasterThanItsPcieLinkIsMarked) {
  json topology = report("topo --preset dgx-h100 --hosts 2");
  const auto text = [&] {
    return run_weft("plan barrier --from " + InputFile("topology.json", topology.dump()).path).out;
  };
  EXPECT_THAT(text(), Not(HasSubstr("PCIe link")));
  topology["host_types"][0]["nics"][0]["pci"]["link"] = {
      {"gbyte_per_s", 31.51}, {"gt_per_s", 16}, {"width", 16}};
  EXPECT_THAT(text(), HasSubstr("the PCIe link of one is reported as slower"));
}

TEST(PlanMesh, SaysHowToMakeSeveralHostsOfOneFile) {
  const InputFile host("host.txt", "GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X\n");
  const std::string job = "plan barrier --mesh dp=8,tp=2 --over dp --from ";
  EXPECT_THAT(run_weft(job + host.path).err, HasSubstr("'node[1-8]=FILE'"));
  EXPECT_EQ(report(job + "node[1-8]=" + host.path)["hosts"], 8);
}

TEST(PlanNotes, TheTopologysNotesAreShown) {
  json topology = report("topo --preset dgx-h100");
  topology["notes"] = {"GPU 8 is left out"};
  const InputFile file("topology.json", topology.dump());
  const InputFile step("step.csv", "collective,bytes\nall-reduce,1M\n");
  for (const std::string& what : {std::string("all-reduce"), std::string("moe"), "--step " + step.path}) {
    const std::string command = "plan " + what + " --from " + file.path;
    EXPECT_EQ(report(command)["notes"][0], "GPU 8 is left out");
    EXPECT_THAT(run_weft(command).out, HasSubstr("Note: GPU 8 is left out\n"));
    EXPECT_THAT(run_weft(command + " --versus-preset dgx-b200").out, HasSubstr("Note: GPU 8 is left out\n"));
  }
}

}  // namespace
}  // namespace weft::testing
