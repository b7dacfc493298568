// Weft on machines that we lack: many GPUs on a host, and GPUs that cannot reach each other.
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "support/error.h"
#include "support/file_descriptor.h"
#include "support/units.h"
#include "tests/harness/every_call.h"
#include "tests/harness/job.h"
#include "tests/simulator/machine.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;

JobShape one_domain(int gpus) {
  return {.ranks = gpus,
          .timeout_seconds = 240,
          .max_blocks = gpus > 8 ? 2 : 0,
          .environment = {fmt::format("SIMULATED_GPUS=gpus={0} seed={0}", gpus), "WEFT_NCCL=0"}};
}

class OneDomain : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, OneDomain, ::testing::Values(2, 3, 8), ::testing::PrintToStringParamName());

// Against the contract's tree, with floats whose sums depend on the order.
TEST_P(OneDomain, EveryCollectiveIsBitExact) {
  run_job(one_domain(GetParam()), [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    check_every_call(device, 6 * kMiB + 1000);
    CallChecker(device, 8 * kKiB).check_every_candidate(sum_of(8 * kKiB));
  });
}

TEST(LargestDomain, HasNoLimitBelow576Ranks) {
  if (std::getenv("SOAK_FAULTS") == nullptr) GTEST_SKIP() << "this takes minutes; `./dev test soak` runs it";
  if (static_cast<size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) < 60 * kGiB)
    GTEST_SKIP() << "the links between so many ranks of one host need 60 GiB of memory";
  JobShape shape = one_domain(288);  // a host may have 512 devices
  shape.ranks = 576;
  shape.max_blocks = 1;
  shape.timeout_seconds = 1000;
  run_job(shape, [&](Rank& rank) {
    raise_file_limit();
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const CallChecker checker(device, 64 * kKiB);
    EXPECT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, sum_of(64 * kKiB)), "two-shot");
    checker.check(sum_of(64 * kKiB), {});
    checker.check(sum_of(64 * kKiB), {.shared = true});
    comm.barrier(device.stream());
    device.finish();
  });
}

TEST(LargeDomain, NamesTheOddRankAndTheDeadOneBeyondTheFirst64) {
  JobShape shape = one_domain(67);
  shape.agents = false;  // the kernels must find them
  Job job(shape, [](Rank& rank) {
    std::array comms{rank.connect(), rank.connect()};
    const std::array devices{Device(comms[0], WEFT_MEMORY_CUDA), Device(comms[1], WEFT_MEMORY_CUDA)};
    const auto data = devices[0].upload(std::vector(8, 1));
    const auto failure_of = [&](int which, size_t count) {
      return error_of([&] {
        comms[which].all_reduce(std::span(data.get(), count), WEFT_SUM, devices[which].stream());
        devices[which].finish();
      });
    };
    const Error mismatch = failure_of(0, rank.index() == 66 ? 2 : 1);
    EXPECT_EQ(std::pair(mismatch.status(), mismatch.culprit()), std::pair(WEFT_ERROR_MISMATCH, 66))
        << mismatch.what();
    rank.meet("heard");
    if (rank.index() == 65) {
      rank.post("idle");
      rank.await("never");
    }
    const Error loss = failure_of(1, 1);
    EXPECT_EQ(std::pair(loss.status(), loss.culprit()), std::pair(WEFT_ERROR_PEER_LOST, 65)) << loss.what();
    rank.meet("over", 65);
  });
  job.await("idle");
  job.signal(65, SIGKILL);
}

// Threads of one process, each of which has made a GPU current that is not its communicator's.
TEST(SeveralGpusInAProcess, ShareRegisteredBuffersWhicheverIsCurrent) {
  const auto body = [](Rank& rank) {
    constexpr size_t kCount = 1'000'000;
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto data = device.upload(std::vector(kCount, rank.index()));
    ASSERT_EQ(cudaSetDevice(7), cudaSuccess);
    check(weft_register(comm.get(), data.get(), kCount * sizeof(int)));
    comm.all_reduce(std::span(data.get(), kCount), WEFT_SUM, device.stream());
    EXPECT_THAT(device.download(data.get(), kCount), Each(3));
    check(weft_deregister(comm.get(), data.get()));
    int current = -1;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 7);
    const auto elsewhere = device.allocate(4);
    EXPECT_THAT(
        error_of([&] { comm.all_reduce(std::span(elsewhere.get(), 4), WEFT_SUM, device.stream()); }).what(),
        HasSubstr("is on CUDA device 7"));
  };
  // In a child, because a process that has used CUDA cannot fork the later tests' ranks.
  run_job({.ranks = 1},
          [&](Rank&) { run_job({.ranks = 3, .as = RanksAs::threads, .timeout_seconds = 10}, body); });
}

// `warning` is for what rank 0 says at weft_prepare.
void expect_fallback(std::vector<std::string> environment, bool hides_peers, const char* algorithm,
                     const ::testing::Matcher<std::string>& warning, double timeout_seconds = 60) {
  run_job({.ranks = 3, .timeout_seconds = timeout_seconds, .environment = std::move(environment)},
          [&](Rank& rank) {
            if (hides_peers) ::setenv("CUDA_VISIBLE_DEVICES", std::to_string(rank.index()).c_str(), 1);
            Communicator comm = rank.connect();
            ::testing::internal::CaptureStderr();
            const Device device(comm, WEFT_MEMORY_CUDA);
            const std::string said = ::testing::internal::GetCapturedStderr();
            EXPECT_THAT(said, rank.index() == 0 ? warning : ::testing::Matcher<std::string>(""));
            EXPECT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, sum_of(kKiB)), algorithm);
            CallChecker(device, kMiB, bench::Floats::whole).check_random(1, 20);
            check_transfers(device, 1000);
            const auto own = device.allocate(kKiB);
            check(weft_register(comm.get(), own.get(), kKiB));
            check(weft_deregister(comm.get(), own.get()));
          });
}

TEST(WithoutPeerAccess, NcclTakesOverAndTheWarningSaysWhy) {
  expect_fallback({"SIMULATED_GPUS=peers=0"}, false, "nccl",
                  HasSubstr("CUDA has no peer access to the GPU of rank 1"));
  expect_fallback({}, true, "nccl",
                  AllOf(HasSubstr("cannot see the GPU of rank 1"), HasSubstr("CUDA_VISIBLE_DEVICES")));
  expect_fallback({"SLURM_JOB_ID=1"}, true, "nccl", HasSubstr("--gpus-per-task"));
}

TEST(WithoutPeerAccess, ByEitherSettingNothingIsMappedOrSaid) {
  for (const char* setting : {"WEFT_P2P=0", "NCCL_P2P_DISABLE=1"})
    expect_fallback({setting, "SIMULATED_GPUS=lossy=1"}, false, "nccl", "");
}

TEST(TheProbe, HandsTheCallsToNcclIfItsDataIsLostOrLate) {
  expect_fallback({"SIMULATED_GPUS=lossy=1"}, false, "nccl",
                  AllOf(HasSubstr("lost its data"), HasSubstr("ACS")));
  expect_fallback({"SIMULATED_GPUS=stall=9"}, false, "nccl", HasSubstr("has not ended after 8 s"), 10);
}

TEST(TheProbe, OnlyWarnsOfSlowLinks) {
  expect_fallback({"SIMULATED_GPUS=clock=1"}, false, "one-shot",
                  AllOf(HasSubstr("GB/s"), HasSubstr("weft tune")));
  expect_fallback({}, false, "one-shot", "");
}

TEST(OverPcie, TheKernelsKeepOnlyTheShortCalls) {
  run_job({.ranks = 3, .environment = {"STAND_IN_NVML="}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto written = [&] {
      return simulator::links_of(rank.index())[(rank.index() + 1) % 3].written.load();
    };
    const auto read = [&] { return simulator::links_of(rank.index())[(rank.index() + 2) % 3].read.load(); };
    const uint64_t before = written() + read();
    check_every_call(device, 3 * kMiB, bench::Floats::whole);
    EXPECT_GT(written() + read(), before);
    EXPECT_LT(written() + read(), before + 16 * kKiB);  // the stand-in for NCCL uses no link
  });
}

TEST(WithoutPeerAccess, OrNcclTheDataIsStaged) {
  expect_fallback({"SIMULATED_GPUS=peers=0", "SIMULATED_NCCL_FAILS=1"}, false, "staged",
                  HasSubstr("without NCCL, GPU data takes slower ways"));
}

TEST(WithNvSwitches, NcclAndTheKernelsTakeTurnsInOneCommunicator) {
  run_job({.ranks = 8, .environment = {"STAND_IN_NVML=hgx"}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    EXPECT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, sum_of(kGiB)), "nccl");
    const CallChecker checker(device, kMiB, bench::Floats::whole);
    EXPECT_EQ(checker.check_every_candidate(sum_of(64 * kKiB)), 4);
    check_transfers(device, 1000);
  });
}

}  // namespace
}  // namespace weft::testing
