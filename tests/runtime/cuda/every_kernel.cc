// One rank of a short job that takes every kernel through each of its ways, for compute-sanitizer. It forks
// nothing, so it runs under `weft run`.
#include "support/units.h"
#include "tests/harness/checked_moe.h"
#include "tests/harness/checked_norm.h"
#include "tests/harness/every_call.h"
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

  for (const size_t hidden : {1000, 1001})
    CheckedNorm(device, {.hidden = hidden, .casts = true}).run_and_check();
  check_transfers(device, 600'000);  // longer than a pipe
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

  for (Communicator* const comm : {&world, &alone}) {
    const Device experts(*comm, WEFT_MEMORY_CUDA);
    MoeLayer(experts, {.cast = WEFT_MOE_FP8, .alignment = 4}).run();
    MoeLayer(experts, {.hidden = 99, .layout = WEFT_MOE_BY_RANK, .shares_rows = true}).run();
  }
}

}  // namespace
}  // namespace weft::testing
