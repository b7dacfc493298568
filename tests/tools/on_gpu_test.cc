// The commands' GPU paths, with each of two ranks as a host of its own: NCCL accepts those on one GPU.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/harness/device.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::IsSupersetOf;

nlohmann::json report_of_two_hosts(const std::vector<std::string>& arguments) {
  std::vector<std::string> command{kWeft, "run",
                                   "-n",  "2",
                                   "--",  "sh",
                                   "-c",  R"(WEFT_HOST_ID=$RANK NCCL_HOSTID=$RANK exec "$@" --format json)",
                                   "sh",  is_simulated() ? "weft" : kWeft};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const Outcome outcome =
      run(command, {"NCCL_SOCKET_IFNAME=lo", "UCX_NET_DEVICES=lo", "SIMULATED_GPUS=gpus=1"});
  EXPECT_THAT(outcome.out, ::testing::StartsWith("{")) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

TEST_F(OnGpu, BenchTimesNcclBesideWeft) {
  const nlohmann::json results = report_of_two_hosts({"bench", "all-reduce", "--device", "cuda", "--compare",
                                                      "nccl", "-b", "4K", "-e", "4K", "-n", "2"})["results"];
  ASSERT_EQ(results.size(), 1);
  const nlohmann::json& row = results[0];
  EXPECT_EQ(row["wrong"], 0);
  EXPECT_EQ(row["nccl_wrong"], 0);
  EXPECT_NEAR(row["speedup"], row["nccl_time_us"].get<double>() / row["time_us"].get<double>(), 0.01);
}

TEST_F(OnGpu, BenchTimesExchangesBesideNccl) {
  for (const char* name : {"send-recv", "all-to-all", "all-to-all-v"}) {
    const nlohmann::json report = report_of_two_hosts(
        {"bench", name, "-g", "1", "--compare", "nccl", "-b", "4K", "-e", "4K", "-n", "2"});
    EXPECT_EQ(report["device"], "cuda");
    EXPECT_EQ(report["results"][0]["wrong"], 0) << name;
    EXPECT_EQ(report["results"][0]["nccl_wrong"], 0) << name;
  }
}

TEST_F(OnGpu, BenchDrivesSeveralGpusFromOneProcess) {
  if (!is_simulated()) GTEST_SKIP() << "it needs a known number of GPUs";
  const auto bench_with = [](const char* gpus) {
    return run({"weft", "bench", "all-to-all-v", "-g", gpus, "-G", "2", "--compare", "nccl", "-b", "4K", "-e",
                "4K", "-n", "2", "--format", "json"},
               {"SIMULATED_GPUS=gpus=2"});
  };
  const Outcome outcome = bench_with("2");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report["device"], "cuda");
  EXPECT_EQ(report["ranks"], 2);
  EXPECT_EQ(report["results"][0]["wrong"], 0);
  EXPECT_THAT(bench_with("3").err, ::testing::HasSubstr("this process sees 2"));
}

// Ranks that share a GPU may be found slow, so this asks only for right data.
TEST_F(OnGpu, CheckMovesGpuMemoryInsideAndBetweenHosts) {
  const nlohmann::json report = report_of_two_hosts({"check", "--no-switches"});
  std::vector<std::string> tests;
  for (const nlohmann::json& figure : report["figures"]) {
    if (figure["value"] > 0) tests.push_back(figure["test"]);
  }
  EXPECT_THAT(tests, IsSupersetOf({"gpu-memory", "host-to-gpu", "gpu-to-host", "nccl-all-reduce"}));
  const nlohmann::json& rail = report["rails"].back();
  EXPECT_EQ(rail["memory"], "cuda");
  ASSERT_EQ(rail["paths"].size(), 2) << report;
  for (const nlohmann::json& path : rail["paths"]) {
    EXPECT_GT(path["gbit_per_s"], 0) << path;
    EXPECT_EQ(path["wrong_bytes"], 0) << path;
  }
  for (const nlohmann::json& finding : report["findings"])
    EXPECT_THAT(finding["kind"].get<std::string>(), ::testing::StartsWith("slow-")) << finding;
}

}  // namespace
}  // namespace weft::testing
