// An NVLink domain that spans hosts, small enough for one real GPU. The tests of each path cover its
// verdicts.
#include <gmock/gmock.h>

#include "support/units.h"
#include "tests/harness/every_call.h"
#include "tests/runtime/cuda/paths.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;

TEST_F(OnGpu, FourTraysOfTwoRanksAreOneDomain) {
  if (!has_trays()) GTEST_SKIP() << kNoTrays;
  run_job(on_trays({.ranks = 8, .hosts = {0, 0, 1, 1, 2, 2, 3, 3}, .environment = {"WEFT_NCCL=0"}}),
          [](Rank& rank) {
            Communicator comm = rank.connect();
            const Device device(comm, WEFT_MEMORY_CUDA);
            EXPECT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, sum_of(8)), "one-shot");
            EXPECT_EQ(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, sum_of(kGiB)), "two-shot");
            check_every_call(device, 3 * kMiB + 1000);

            // The first cannot leave its host, and so is staged.
            constexpr size_t kCount = 600'000;
            const auto ordinary = device.upload(std::vector(kCount, 1));
            void* local = nullptr;
            check(weft_alloc(nullptr, kCount * sizeof(int), WEFT_MEMORY_CUDA, &local));
            device.copy(local, ordinary.get(), kCount * sizeof(int));
            for (int* const data : {ordinary.get(), static_cast<int*>(local)}) {
              check(weft_register(comm.get(), data, kCount * sizeof(int)));
              comm.all_reduce(std::span(data, kCount), WEFT_SUM, device.stream());
              EXPECT_THAT(device.download(data, kCount), Each(8));
              check(weft_deregister(comm.get(), data));
            }
            check(weft_free(local));
          });
}

TEST_F(OnGpu, WithoutImexTheWarningSaysWhatToDoAndTheTraysCountAsHosts) {
  if (!has_trays()) GTEST_SKIP() << kNoTrays;
  run_job(on_trays({.ranks = 4, .hosts = {0, 0, 1, 1}}, false), [](Rank& rank) {
    Communicator comm = rank.connect();
    ::testing::internal::CaptureStderr();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const std::string said = ::testing::internal::GetCapturedStderr();
    if (rank.index() == 0) {
      EXPECT_THAT(
          said, AllOf(HasSubstr("fabric handle failed: operation not permitted"), HasSubstr("nvidia-imex")));
    }
    EXPECT_THAT(bench::planned_algorithm(comm, WEFT_MEMORY_CUDA, sum_of(8)), HasSubstr("nccl"));
    const CallChecker checker(device, kMiB, bench::Floats::whole);
    EXPECT_EQ(checker.check_every_candidate(sum_of(kMiB)),
              5);  // with the two that have kernels inside each tray
  });
}

TEST_F(OnGpu, WithoutImexOrNcclARackIsAnError) {
  if (!has_trays()) GTEST_SKIP() << kNoTrays;
  run_job(on_trays(
              {.ranks = 4, .hosts = {0, 0, 1, 1}, .environment = {"SIMULATED_NCCL_FAILS=1", "NCCL_NET=none"}},
              false),
          [](Rank& rank) {
            Communicator comm = rank.connect();
            const Error error = error_of([&] { const Device device(comm, WEFT_MEMORY_CUDA); });
            EXPECT_EQ(error.status(), WEFT_ERROR_CUDA);
            EXPECT_THAT(error.what(),
                        AllOf(HasSubstr("neither"), HasSubstr("nvidia-imex"), HasSubstr("NCCL failed")));
            comm.barrier();  // host memory still works
          });
}

}  // namespace
}  // namespace weft::testing
