#include <gmock/gmock.h>

#include <cstring>
#include <filesystem>

#include "support/units.h"
#include "tests/harness/checked_call.h"
#include "tests/harness/job.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

using ::testing::Each;

class Collectives : public OnEachDevice {};
WEFT_ON_EACH_DEVICE(Collectives);

// With fewer GPUs than ranks, they share.
TEST_P(Collectives, RandomCallsMatchTheReference) {
  for (const int ranks : {1, 2, 3, 4, 8, 11}) {
    run_job({.ranks = ranks}, [&](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, GetParam());
      CallChecker(device, 5 * kMiB).check_random(ranks, 400 / (ranks + 1));
    });
  }
}

TEST_P(Collectives, EachAlgorithmMatchesTheReference) {
  for (const std::string algorithm : {"one-shot", "two-shot-packet", "two-shot", "pipeline"}) {
    if (algorithm == "two-shot-packet" && GetParam() == WEFT_MEMORY_HOST) continue;  // only GPUs have it
    // With few blocks, each takes several slices.
    run_job({.ranks = 3, .algorithm = algorithm, .max_blocks = 2}, [&](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, GetParam());
      CallChecker(device, 2 * kMiB).check_random(static_cast<unsigned>(algorithm.size()), 50);
    });
  }
}

TEST_P(Collectives, EveryTypeAndOperatorMatchesTheReference) {
  run_job({.ranks = 3}, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    const CallChecker checker(device, 2 * kMiB);
    for (int index = 0; index < kDataTypeCount * kReduceOpCount; ++index) {
      const Collective call{.kind = CollectiveKind::all_reduce,
                            .type = static_cast<DataType>(index / kReduceOpCount),
                            .op = static_cast<ReduceOp>(index % kReduceOpCount)};
      if (is_bitwise(call.op) && is_floating(call.type)) continue;
      for (const size_t bytes : {size_t{424}, 2 * kMiB - 8}) checker.check(bench::sized(call, bytes, 3), {});
    }
  });
}

// Random bits include NaNs, infinities and denormals.
TEST_F(OnGpu, ArbitraryBitsFoldAsOnTheHost) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    std::mt19937_64 random(rank.index());
    std::vector<uint64_t> in(1 << 18);
    for (uint64_t& bits : in) {
      bits = random();
      for (int thinning = random() % 4 == 0 ? 2 : 0; thinning > 0; --thinning) bits &= random();
    }
    const auto gpu_in = device.upload(in);
    const auto gpu_out = device.upload(in);
    const ScaledSum scaled(0.3 + rank.index());
    for (int type = WEFT_FLOAT16; type <= WEFT_FLOAT8_E5M2; ++type) {
      for (const weft_op op : {WEFT_SUM, WEFT_PROD, WEFT_MIN, WEFT_MAX, WEFT_AVG, weft_op{scaled}}) {
        for (const size_t words : {size_t{4096}, in.size()}) {
          const auto dtype = static_cast<weft_dtype>(type);
          const size_t count = words * 8 / size_of(static_cast<DataType>(type));
          std::vector<uint64_t> out(words);
          check(weft_all_reduce(comm.get(), in.data(), out.data(), count, dtype, op, WEFT_HOST));
          check(weft_all_reduce(comm.get(), gpu_in.get(), gpu_out.get(), count, dtype, op, device.stream()));
          EXPECT_TRUE(device.download(gpu_out.get(), words) == out) << "type " << type << ", op " << op;
        }
      }
    }
  });
}

TEST_P(Collectives, CountsBeyondTwoToThe31) {
  static constexpr size_t kCount = (size_t{1} << 31) + 12345;
  if (::sysconf(_SC_AVPHYS_PAGES) * ::sysconf(_SC_PAGESIZE) < 3 * static_cast<long>(kCount)) {
    GTEST_SKIP() << "this needs 6 GiB of free memory";
  }
  run_job({.ranks = 2}, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    const bench::Workload workload({.count = kCount, .kind = CollectiveKind::all_reduce}, rank.index(), 2);
    const auto memory = std::make_unique_for_overwrite<std::byte[]>(kCount);
    const std::span data(memory.get(), kCount);
    workload.fill(data);
    if (GetParam() == WEFT_MEMORY_HOST) {
      comm.all_reduce(data);
    } else {
      const auto buffer = device.allocate(kCount);
      device.copy(buffer.get(), data.data(), kCount);
      comm.all_reduce(std::span(buffer.get(), kCount), WEFT_SUM, device.stream());
      device.copy(data.data(), buffer.get(), kCount);
    }
    EXPECT_EQ(workload.count_wrong(data), 0);
  });
}

// A request's result must not depend on the batch that it is in.
TEST_P(Collectives, RowsGiveTheSameBitsAloneAndInsideALargerTensor) {
  run_job({.ranks = 6, .reproducible = true}, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    constexpr size_t kRows = 100;
    constexpr size_t kOffset = 333'333;
    std::vector<float> tensor(kMiB);
    const Collective shape{
        .count = tensor.size(), .kind = CollectiveKind::all_reduce, .type = DataType::float32};
    bench::Workload(shape, rank.index(), rank.size(), bench::Floats::cancelling)
        .fill(std::as_writable_bytes(std::span(tensor)));
    const auto whole = device.upload(tensor);
    const auto alone = device.upload(std::vector(&tensor[kOffset], &tensor[kOffset + kRows]));
    comm.all_reduce(std::span(whole.get(), tensor.size()), WEFT_SUM, device.stream());
    comm.all_reduce(std::span(alone.get(), kRows), WEFT_SUM, device.stream());
    EXPECT_EQ(device.download(whole.get() + kOffset, kRows), device.download(alone.get(), kRows));
  });
}

// In bfloat16, 256 + 1 is 256.
TEST_P(Collectives, Bfloat16AccumulatesInFloat32) {
  run_job({.ranks = 17}, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    constexpr uint16_t kOne = 0x3f80;
    constexpr uint16_t k256 = 0x4380;
    constexpr uint16_t k272 = 0x4388;
    for (const size_t count : {1, 100'000}) {
      const auto data = device.upload(std::vector(count, rank.index() == 0 ? k256 : kOne));
      check(weft_all_reduce(comm.get(), data.get(), data.get(), count, WEFT_BFLOAT16, WEFT_SUM,
                            device.stream()));
      EXPECT_THAT(device.download(data.get(), count), Each(k272));
    }
  });
}

TEST_P(Collectives, NobodyLeavesABarrierBeforeAllHaveEntered) {
  run_job({.ranks = 4}, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    if (rank.index() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::array entered{Clock::now().time_since_epoch().count()};
    comm.barrier(device.stream());
    device.finish();
    const auto left = Clock::now().time_since_epoch().count();
    comm.all_reduce(entered, WEFT_MAX);
    EXPECT_GE(left, entered[0]);
  });
}

}  // namespace
}  // namespace weft::testing
