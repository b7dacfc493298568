// One rank of a short job that takes every kernel through each of its ways, for compute-sanitizer. It forks
// nothing, so it runs under `weft run`.
#include <gmock/gmock.h>

#include "support/units.h"
#include "tests/harness/checked_call.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

constexpr size_t kBytes = 300 * kKiB + 6;

void check_kernels(Communicator& comm) {
  const Device device(comm, WEFT_MEMORY_CUDA);
  const CallChecker checker(device, kBytes);
  for (const CollectiveKind kind : kEveryKind) {
    const Collective call{
        .root = has_root(kind) * (comm.size() - 1), .kind = kind, .type = DataType::bfloat16};
    checker.check(bench::sized(call, 1000, comm.size()), {.in_offset = 1});
    for (const bool shared : {false, true})
      checker.check(bench::sized(call, kBytes, comm.size()), {.shared = shared});
  }

  const auto out = device.upload(std::vector(kBytes, static_cast<uint8_t>(comm.rank())));
  const auto in = device.upload(std::vector(kBytes, uint8_t{}));
  const int before = (comm.rank() + comm.size() - 1) % comm.size();
  const std::array<weft_transfer, 2> ring{
      {{WEFT_SEND, (comm.rank() + 1) % comm.size(), out.get(), kBytes, WEFT_UINT8},
       {WEFT_RECV, before, in.get(), kBytes, WEFT_UINT8}}};
  check(weft_exchange(comm.get(), ring.data(), ring.size(), device.stream()));
  EXPECT_THAT(device.download(in.get(), kBytes), ::testing::Each(before));
  device.finish();
}

TEST(AsARank, EveryKernelMatchesTheReference) {
  ::setenv("WEFT_NCCL", "0", 1);
  Communicator world;
  for (const char* algorithm : {"one-shot", "two-shot-packet", "two-shot", "pipeline"}) {
    Communicator comm = world.split(0, 0, {.max_blocks = 2, .algorithm = algorithm});
    check_kernels(comm);
  }

  // A single rank's scaled sum takes the kernel that folds local buffers.
  Communicator alone = world.split(world.rank(), 0);
  const Device device(alone, WEFT_MEMORY_CUDA);
  CallChecker(device, kBytes)
      .check({1001, 0, CollectiveKind::all_reduce, DataType::float16, ReduceOp::scaled_sum}, {});
}

}  // namespace
}  // namespace weft::testing
