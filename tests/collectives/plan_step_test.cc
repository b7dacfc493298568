// `weft plan --step`, and two systems side by side.
#include <gmock/gmock.h>

#include "tests/collectives/plan_command.h"

namespace weft::testing {
namespace {

using nlohmann::json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr const char* kStepJob = " --preset dgx-h100 --mesh pp=2,dp=2,tp=8";

Outcome run_step(std::string_view content, const std::string& options = kStepJob) {
  const InputFile file("step.csv", content);
  return run_weft("plan --step " + file.path + options);
}

json step_report(std::string_view content, const std::string& options = kStepJob) {
  const Outcome outcome = run_step(content, options + " --format json");
  EXPECT_EQ(outcome.status, 0) << content << outcome.err;
  return json::parse(outcome.out);
}

constexpr const char* kTwoCalls =
    "collective,bytes,group,count\nall-reduce,1.5M,tp,1200\nall-gather,1G,pp+dp,3\n";

TEST(PlanStep, TotalsTheCalls) {
  const auto alone_us = [](const std::string& call) -> double {
    return report("plan " + call + kStepJob)["predicted_us"];
  };
  const double first = 1200 * alone_us("all-reduce --bytes 1.5M --over tp");
  const double second = 3 * alone_us("all-gather --bytes 1G --over pp,dp");
  const json step = step_report(kTwoCalls);
  EXPECT_DOUBLE_EQ(step["calls"][0]["total_us"], first);
  EXPECT_DOUBLE_EQ(step["total_us"], first + second);
  EXPECT_DOUBLE_EQ(step["calls"][1]["share"], second / (first + second));
  EXPECT_EQ(step["groups"][step["calls"][1]["group"].get<int>()]["hosts"], 4);
  EXPECT_THAT(run_step(kTwoCalls).out, HasSubstr(fmt::format("Total: {:.2f} ms", (first + second) / 1e3)));
}

TEST(PlanStep, OptionsFillTheEmptyCells) {
  const json calls = step_report(
      "collective,bytes,type,wire,op\nall-reduce,1G\nall-gather,1G\nall-reduce,1G,int32,,max\nbarrier\n",
      std::string(kStepJob) + " --over dp -d bf16 --wire int8")["calls"];
  EXPECT_EQ(calls[0]["wire"], "int8");
  EXPECT_EQ(std::tuple(calls[0]["over"], calls[0]["type"], calls[0]["count"]),
            std::tuple("dp", "bfloat16", 1));
  EXPECT_EQ(calls[1]["wire"], "plain");
  EXPECT_EQ(std::tuple(calls[2]["type"], calls[2]["op"], calls[2]["wire"]),
            std::tuple("int32", "max", "plain"));
  EXPECT_EQ(step_report("collective,bytes\nall-reduce,8\n", " --preset dgx-h100")["calls"][0]["over"],
            "world");
}

// What a longer send adds is its time on the link, at an efficiency between 80% and 100%.
TEST(PlanStep, ASendMovesAtItsLinksRate) {
  for (const auto& [job, rate] : {std::pair{" --preset dgx-h100 --mesh pp=4,tp=8", 50.0},
                                  {" --preset dgx-1 --mesh pp=4,tp=8", 6.25},
                                  {" --preset dgx-1 --mesh pp=4,tp=8 --no-nccl", 6.25},
                                  {" --preset dgx-1 --mesh pp=4,tp=8 --device cpu", 6.25},
                                  {" --preset dgx-h100 --mesh pp=2,tp=4", 450.0}}) {
    const json calls =
        step_report("collective,bytes,group\nsend-recv,1e9,pp\nsend-recv,2e9,pp\n", job)["calls"];
    const double efficiency =
        1e6 / (calls[1]["total_us"].get<double>() - calls[0]["total_us"].get<double>()) / rate;
    EXPECT_GT(efficiency, 0.8) << job;
    EXPECT_LT(efficiency, 1) << job;
  }
}

TEST(PlanStep, ASendCanBePlannedAlone) {
  EXPECT_EQ(report(std::string("plan send-recv --bytes 16M --over pp") + kStepJob)["total_us"],
            step_report("collective,bytes,group\nsend-recv,16M,pp\n")["total_us"]);
  EXPECT_THAT(run_weft("plan send-recv --preset dgx-h100").err, HasSubstr("needs --bytes"));
}

TEST(PlanStep, ReadsWhatPeopleAndSpreadsheetsWrite) {
  const json total = step_report(kTwoCalls)["total_us"];
  for (const char* content : {"\xef\xbb\xbf\"Collective\",\"Bytes\",\"Group\",\"Count\"\r\n\"AllReduce\",\"1,"
                              "572,864\",\"TP\",\"1,200\"\r\n"
                              ",,,\r\nall_gather,1 GiB,\"dp,pp\",3.0",
                              "Collective calls and bytes;;;\rcount;group;bytes;collective\r1 200;tp;1,5 "
                              "MiB;all reduce\r3;dp pp;1.073.741.824;all-gather\r",
                              "# it's \"rough\n\n  collective  bytes  group  count\n  all-reduce  1.5M   tp  "
                              "   1200  # each layer\n"
                              "  #all-reduce 1G tp 1\n  all-gather  1g     pp+dp  3\n",
                              "\tcollective\tbytes\tover\tcount\tnotes\n\tall-reduce\t1.572864E+"
                              "06\ttp\t1200\t\"two\nlines\"\n\tall-gather\t1024MB\tpp,dp\t3\t50%\n",
                              "## Calls\n\n| collective | bytes | group | count |\n|---|--:|---|:-:|\n"
                              "| all-reduce | 1.5M | tp | 1,200 |\n| all-gather | 1 GiB | pp, dp | 3 |\n",
                              "\"# a, "
                              "b\",,,\ncollective,bytes,group,count,,\nall-reduce,1536K,tp,1200,,\nbarrier,,"
                              "tp,0\nall-gather,1G,pp+dp,3\n"})
    EXPECT_EQ(step_report(content)["total_us"], total) << content;
  EXPECT_EQ(step_report("name,collective,bytes,group\n\"a \"\"b\"\", #3\",barrier,,tp\n")["calls"][0]["name"],
            "a \"b\", #3");
  EXPECT_THAT(run_step("collective,bytes,group,cuont\nbarrier,,tp,2\n").err, HasSubstr("'cuont' is ignored"));
}

TEST(PlanStep, NamesTheLineOfBadInput) {
  for (const auto& [row, cause] :
       {std::pair{"all-reduse,1M,tp,1", "'all-reduse' is not a collective"},
        {",1M,tp,1", "the collective is missing"},
        {"all-reduce,,tp,1", "the bytes are missing"},
        {"all-reduce,-1,tp,1", "'-1' is not a size"},
        {"all-reduce,1.5,tp,1", "'1.5' is not a size"},
        {"all-reduce,1e400,tp,1", "'1e400' is not a size"},
        {"all-reduce,1 Gbit,tp,1", "'1 Gbit' is not a size"},
        {"all-reduce,\"1,024 MiB\",tp,1", "in '1,024 MiB', ',' could set off thousands"},
        {"all-reduce,1M,tp,2.000", "in '2.000', '.' could set off thousands"},
        {"all-reduce,1M,tp,#REF!", "'#REF!' is not a count"},
        {"all-reduce,1M,tp,2K", "'2K' is not a count"},
        {"all-reduce,1M,ep,1", "'ep' is not a group"},
        {"all-reduce,1M,,1", "the group is missing"},
        {"all-reduce,1M,dp,tp,1", "it has 5 cells, but the header has 4"},
        {"all-reduce,1M,\"dp,1", "a quote is not closed"},
        {"all-reduce,1M,\"dp\"tp,1", "text follows a closing quote"}}) {
    const Outcome outcome =
        run_step(fmt::format("collective,bytes,group,count\r\n\r\n# fine\r\n{}\r\n", row));
    EXPECT_EQ(outcome.status, 2) << row;
    EXPECT_THAT(outcome.err, HasSubstr(std::string("step.csv: line 4: ") + cause));
  }
  EXPECT_THAT(run_step("").err, HasSubstr("no line is a header with the columns collective and bytes"));
  EXPECT_THAT(run_step("model,70B\nall-gather,1G,dp\ncollective,bytes,group\nreduce,1G,dp\n").err,
              HasSubstr("line 2: this call is above the header on line 3"));
  EXPECT_THAT(run_step("collective,bytes\n").err, HasSubstr("line 1: no call follows"));
  EXPECT_THAT(run_step("collective,bytes,bytes\n").err, HasSubstr("two columns 'bytes'"));
  EXPECT_THAT(run_step(kTwoCalls, " --preset dgx-h100").err,
              HasSubstr("line 2: the group 'tp' needs --mesh"));
  EXPECT_THAT(run_weft("plan --preset dgx-h100").err, HasSubstr("name a collective"));
}

TEST(PlanVersus, GivesBothTotalsAndTheirRatio) {
  const std::string step =
      "plan --step " WEFT_SOURCE_DIR "/examples/training_step.csv --mesh pp=4,dp=16,tp=8";
  const json both = report(step + " --preset dgx-h100 --versus-preset gb200-nvl72");
  EXPECT_EQ(both["systems"][0], report(step + " --preset dgx-h100"));
  EXPECT_EQ(both["systems"][1], report(step + " --preset gb200-nvl72"));
  const double ratio =
      both["systems"][1]["total_us"].get<double>() / both["systems"][0]["total_us"].get<double>();
  EXPECT_DOUBLE_EQ(both["total"]["ratio"], ratio);
  EXPECT_EQ(both["rows"][3]["time_us"][1], both["systems"][1]["calls"][3]["total_us"]);
  EXPECT_THAT(run_weft(step + " --preset dgx-h100 --versus-preset gb200-nvl72").out,
              ContainsRegex(fmt::format("\ntotal .* {:.2f}\n", ratio)));
}

TEST(PlanVersus, RanksShareGpusOnlyIfTheyDoOnTheFirstSystem) {
  const auto second_hosts = [](int per_host) {
    return report(
        fmt::format("plan barrier --preset dgx-h100 --ranks 32 --ranks-per-host {} --versus-preset "
                    "gb200-nvl72",
                    per_host))["systems"][1]["hosts"];
  };
  EXPECT_EQ(second_hosts(8), 8);  // a tray has four GPUs
  EXPECT_EQ(second_hosts(2), 16);
  EXPECT_EQ(second_hosts(16), 2);
}

TEST(PlanVersus, TellsTwoNetworksApart) {
  EXPECT_THAT(
      run_weft("plan barrier --preset dgx-h100 --versus-preset dgx-h100 --versus-network ethernet").out,
      ContainsRegex("A: dgx-h100\n.*B: dgx-h100 with Ethernet\n"));
}

// A100 hosts have NICs of half the rate.
TEST(PlanVersus, ComparesACallOrASweepWithAFile) {
  const InputFile a100("a100.json", report("topo --preset dgx-a100 --hosts 4").dump());
  const std::string call =
      "plan all-gather --preset dgx-h100 --mesh dp=2,tp=8 --over dp --versus-from " + a100.path;
  EXPECT_NEAR(report(call + " --bytes 64G")["rows"][0]["ratio"], 2, 0.01);
  EXPECT_NEAR(report(call)["rows"].back()["ratio"], 2, 0.01);
  EXPECT_EQ(
      report("plan barrier --preset dgx-h100 --hosts 2 --versus-preset gb200-nvl72")["systems"][1]["hosts"],
      4);
  EXPECT_THAT(run_weft("plan barrier --preset dgx-h100 --hosts 5 --versus-from " + a100.path).err,
              ContainsRegex("the second system: .* do not fit"));
}

}  // namespace
}  // namespace weft::testing
