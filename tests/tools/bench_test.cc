#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <set>

#include "tests/harness/process.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

Outcome bench_on_four(std::vector<std::string> arguments, const std::vector<std::string>& environment = {}) {
  arguments.insert(arguments.begin(), {kWeft, "run", "-n", "4", "--", kWeft, "bench"});
  return run(arguments, environment);
}

TEST(Bench, JsonStandsAloneAndFollowsNcclTests) {
  const Outcome outcome = bench_on_four(
      {"all-reduce", "-b", "64", "-e", "1M", "-f", "128", "-n", "3", "--format", "json"}, {"WEFT_TYPO=1"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("WEFT_TYPO"));
  const nlohmann::json results = nlohmann::json::parse(outcome.out)["results"];
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0]["algorithm"], "one-shot");
  const nlohmann::json& last = results[2];
  EXPECT_EQ(last["bytes"], 1 << 20);
  EXPECT_EQ(last["algorithm"], "two-shot");
  EXPECT_EQ(last["wrong"], 0);
  const double algbw = last["algbw_gbps"];
  EXPECT_NEAR(algbw, (1 << 20) / last["time_us"].get<double>() / 1e3, algbw / 100);
  EXPECT_NEAR(last["busbw_gbps"], algbw * 1.5, algbw / 100);
}

nlohmann::json results_of(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out)["results"];
}

TEST(Bench, AnExpertLayerIsTimedAndChecked) {
  for (const char* manner : {"--layout=expert", "--layout=rank", "--fp8", "--capacity"}) {
    const nlohmann::json results = results_of(
        bench_on_four({"moe", "--tokens", "1,40", "--hidden", "200", "-n", "2", manner, "--format", "json"}));
    ASSERT_EQ(results.size(), 2) << manner;
    EXPECT_EQ(results[1]["tokens"], 40);
    EXPECT_EQ(results[1]["wrong"], 0) << manner;
    EXPECT_GT(results[1]["layer_us"], 0);
  }
  EXPECT_THAT(run({kWeft, "bench", "moe", "-b", "8"}).err, HasSubstr("--minbytes is not for moe"));
  EXPECT_THAT(run({kWeft, "bench", "barrier", "--fp8"}).err, HasSubstr("--fp8 is only for moe"));
}

TEST(Bench, TheFusedNormIsTimedAndChecked) {
  for (const char* manner : {"--datatype=bfloat16", "--datatype=float32", "--fp8"}) {
    const nlohmann::json results = results_of(bench_on_four(
        {"all-reduce-norm", "--tokens", "1,40", "--hidden", "200", "-n", "2", manner, "--format", "json"}));
    ASSERT_EQ(results.size(), 2) << manner;
    EXPECT_EQ(results[1]["wrong"], 0) << manner;
    EXPECT_GT(results[1]["fused_us"], 0);
  }
  EXPECT_THAT(run({kWeft, "bench", "all-reduce-norm", "--top-k", "2"}).err,
              HasSubstr("--top-k is only for moe"));
}

TEST(Bench, WireFormatsAreTimedAndPlannedBetweenHosts) {
  const std::string bench = std::string("WEFT_HOST_ID=$RANK WEFT_ALGORITHM=packed exec ") + kWeft +
                            " bench all-reduce -b 64K -e 64K -n 2 --wire plain,int8 --format json";
  const nlohmann::json results =
      results_of(run({kWeft, "run", "-n", "3", "--", "sh", "-c", bench}, {"UCX_NET_DEVICES=lo"}));
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(results[1]["algorithm"], "packed (int8)");
  EXPECT_EQ(results[1]["wrong"], 0);
  EXPECT_THAT(run({kWeft, "bench", "all-gather", "--wire", "int8"}).err,
              HasSubstr("--wire is for all-reduce"));

  // There the NICs are so fast that NCCL's plain sum wins.
  const nlohmann::json plan =
      nlohmann::json::parse(run({kWeft, "plan", "all-reduce", "--bytes", "1G", "--preset", "dgx-h100",
                                 "--hosts", "4", "--wire", "int8", "--format", "json"})
                                .out);
  EXPECT_EQ(plan["chosen"], "nccl");
  const auto packed =
      std::ranges::find(plan["candidates"], "packed", [](const nlohmann::json& one) { return one["name"]; });
  ASSERT_NE(packed, plan["candidates"].end());
  EXPECT_EQ(packed->at("phases")[0]["wire"], "int8");
  EXPECT_EQ(packed->at("phases")[0]["groups"], 4);
}

TEST(Bench, ExchangesAreCheckedAndHaveTheBusBandwidthOfNcclTests) {
  for (const auto& [name, factor] :
       {std::pair{"send-recv", 1.0}, {"all-to-all", 0.75}, {"all-to-all-v", 0.75}}) {
    const nlohmann::json results =
        results_of(bench_on_four({name, "-b", "16", "-e", "1M", "-f", "16", "-n", "2", "--format", "json"}));
    ASSERT_EQ(results.size(), 5) << name;
    for (const nlohmann::json& row : results) EXPECT_EQ(row["wrong"], 0) << name << row;
    const nlohmann::json& last = results.back();
    EXPECT_EQ(last["bytes"], 1 << 20) << name;
    EXPECT_DOUBLE_EQ(last["busbw_gbps"], factor * (1 << 20) / last["time_us"].get<double>() / 1e3) << name;
  }
}

TEST(Bench, StepsThroughSizesAsNcclTestsDoes) {
  const auto sizes_with = [](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {kWeft, "bench", "all-reduce", "-n", "1", "--format", "json"});
    std::vector<int> sizes;
    for (const nlohmann::json& row : results_of(run(arguments))) sizes.push_back(row["bytes"]);
    return sizes;
  };
  EXPECT_EQ(sizes_with({"-b", "8", "-e", "60", "-i", "24"}), (std::vector{8, 32, 56}));
  EXPECT_EQ(sizes_with({"-b", "8", "-e", "60", "-i", "24", "-f", "2"}), (std::vector{8, 16, 32}));
  EXPECT_EQ(sizes_with({"-b", "1M", "-e", "3M", "-f", "1"}), (std::vector{1 << 20, 2 << 20, 3 << 20}));
}

TEST(Bench, UncheckedResultsAreNotCalledRight) {
  EXPECT_TRUE(results_of(bench_on_four({"all-reduce", "-e", "8", "-c", "0", "--format", "json"}))[0]["wrong"]
                  .is_null());
}

TEST(Bench, EachProcessRunsAsManyRanksAsItIsGivenGpus) {
  const Outcome outcome =
      run({kWeft, "run", "-n", "2",  "--", kWeft, "bench", "all-to-all-v", "-b",  "4K", "-e",
           "4K",  "-n",  "2",  "-g", "3",  "-c",  "1",     "--format",     "json"},
          {"CUDA_VISIBLE_DEVICES=-1"});
  EXPECT_EQ(results_of(outcome)[0]["wrong"], 0);
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["ranks"], 6);
  EXPECT_THAT(outcome.err, HasSubstr("use host memory"));
}

TEST(Bench, CsvHasARowForEachType) {
  const Outcome outcome =
      bench_on_four({"reduce-scatter", "-b", "1K", "-e", "1K", "-d", "all", "--in-place", "--format", "csv"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, StartsWith("bytes,"));
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 1 + kDataTypeCount);
}

TEST(Bench, ShowsAForcedAlgorithm) {
  EXPECT_THAT(bench_on_four({"all-reduce", "-b", "8", "-e", "8"}, {"WEFT_ALGORITHM=two-shot"}).out,
              HasSubstr("two-shot"));
}

TEST(Bench, SweepsTheAlgorithmsBesideTheirPredictions) {
  const Outcome outcome = bench_on_four(
      {"all-reduce", "-b", "64", "-e", "64", "-n", "5", "--algorithm", "all", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json results = nlohmann::json::parse(outcome.out)["results"];
  std::map<std::string, bool> planned;
  for (const nlohmann::json& row : results) {
    planned[row["algorithm"]] = row["planned"];
    EXPECT_GT(row["predicted_us"], 0);
    EXPECT_EQ(row["wrong"], 0);
  }
  EXPECT_EQ(planned.size(), results.size());
  EXPECT_THAT(planned, ::testing::IsSupersetOf(
                           {std::pair<const std::string, bool>("one-shot", true), {"two-shot", false}}));
}

TEST(Bench, BadUsageExitsWithTwo) {
  const std::vector<std::vector<std::string>> cases{
      {"all-redcue"},
      {"all-reduce", "-b", "1M", "-e", "1K"},
      {"all-reduce", "-e", "lots"},
      {"all-reduce", "-d", "float32", "-o", "xor"},
      {"all-reduce", "--algorithm", "three-shot"},
      {"all-reduce", "--compare", "nccl"},
      {"all-reduce", "--html", "/no/such/folder/page.html"},
      {"all-reduce", "-i", "0"},
      {"all-reduce", "-e", "1G", "-i", "1"},
      {"all-reduce", "-g", "3", "--device", "cpu", "--html", "/no/such/folder/page.html"},
      {"send-recv", "--in-place"},
      {"broadcast", "-r", "5"}};
  for (std::vector<std::string> arguments : cases) {
    arguments.insert(arguments.begin(), {kWeft, "bench"});
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments.back() << ": " << outcome.err;
  }
}

TEST(Bench, CountsWrongElements) {
  Communicator comm;
  const std::unique_ptr<bench::Bed> bed = bench::make_host_bed(comm);
  bench::Contender faulty = bench::weft_contender("faulty", comm, *bed, 4096, bench::BufferKind::ordinary);
  faulty.call = [right = faulty.call](const bench::Workload& call, const std::byte* in, std::byte* out,
                                      void* stream) {
    right(call, in, out, stream);
    out[40] ^= std::byte{1};
    out[4000] ^= std::byte{1};
  };
  for (const CollectiveKind kind :
       {CollectiveKind::all_reduce, CollectiveKind::all_to_all_v, bench::kSendRecv}) {
    const Collective call{.count = 1024, .kind = kind, .type = DataType::float32};
    EXPECT_EQ(
        bench::measure(comm, *bed, call, {&faulty, 1}, {.rounds = 1, .calls_per_round = 1}).front().wrong, 2);
  }
}

TEST(Bench, FurtherChecksFindARareFault) {
  Communicator comm;
  const std::unique_ptr<bench::Bed> bed = bench::make_host_bed(comm);
  const auto wrong_after = [&](int checks) {
    bench::Contender faulty = bench::weft_contender("faulty", comm, *bed, 64, bench::BufferKind::ordinary);
    faulty.call = [right = faulty.call, calls = 0](const bench::Workload& call, const std::byte* in,
                                                   std::byte* out, void* stream) mutable {
      right(call, in, out, stream);
      if (++calls == 4) out[0] ^= std::byte{1};
    };
    const bench::Method method{.warm_up_calls = 0, .calls_per_round = 1, .checks = checks};
    return bench::measure(comm, *bed, {.count = 64, .kind = CollectiveKind::all_gather}, {&faulty, 1}, method)
        .front()
        .wrong;
  };
  EXPECT_EQ(wrong_after(2), 0);
  EXPECT_EQ(wrong_after(5), 1);
}

TEST(Bench, UnevenPartsDifferAndAddUpOnEveryRank) {
  for (const int ranks : {1, 2, 3, 8}) {
    for (const size_t count : {0, 2, 1001, 1 << 20}) {
      const Collective call{.count = count, .kind = CollectiveKind::all_to_all_v, .type = DataType::float32};
      for (int rank = 0; rank < ranks; ++rank) {
        for (const bench::Parts& parts :
             {bench::Parts::sent_by(rank, call, ranks), bench::Parts::received_by(rank, call, ranks)}) {
          EXPECT_EQ(parts.offsets.back() + parts.counts.back(), count);
          if (count < 1000) continue;
          EXPECT_EQ(std::set(parts.counts.begin(), parts.counts.end()).size(), ranks);
          EXPECT_GT(std::ranges::max(parts.counts), (ranks - 1) * std::ranges::min(parts.counts));
        }
      }
    }
  }
}

TEST(Info, ListsTheSettings) {
  const Outcome outcome = run({kWeft, "info", "--format", "json"}, {"WEFT_TIMEOUT=12"});
  const nlohmann::json first = nlohmann::json::parse(outcome.out)["settings"][0];
  EXPECT_EQ(first["name"], "WEFT_TIMEOUT");
  EXPECT_EQ(first["value"], "12");
}

}  // namespace
}  // namespace weft::testing
