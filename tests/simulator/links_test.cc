// The bytes that each kernel puts on the links, as the simulated machine counts them.
#include <gmock/gmock.h>

#include "runtime/api/private.h"
#include "support/units.h"
#include "tests/harness/checked_moe.h"
#include "tests/harness/every_call.h"
#include "tests/harness/job.h"
#include "tests/simulator/machine.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

// Into and out of each GPU, so far.
std::vector<double> bytes_on_links(int gpus) {
  std::vector<double> bytes(size_t{2} * gpus);
  for (size_t gpu = 0; gpu < bytes.size() / 2; ++gpu) {
    for (size_t peer = 0; peer < bytes.size() / 2; ++peer) {
      const simulator::LinkBytes& link = simulator::links_of(static_cast<int>(gpu))[peer];
      for (const size_t end : {2 * gpu, 2 * peer + 1}) bytes[end] += static_cast<double>(link.read);
      for (const size_t end : {2 * gpu + 1, 2 * peer}) bytes[end] += static_cast<double>(link.written);
    }
  }
  return bytes;
}

// No algorithm can do with less on its busiest link.
double least_bytes(const Collective& call, int ranks) {
  const auto whole = static_cast<double>(call.whole_bytes(ranks));
  if (call.kind == CollectiveKind::broadcast || call.kind == CollectiveKind::reduce) return whole;
  return whole * (ranks - 1) / ranks * (call.kind == CollectiveKind::all_reduce ? 2 : 1);
}

class Links : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, Links, ::testing::Values(2, 5, 8), ::testing::PrintToStringParamName());

TEST_P(Links, TheBusiestCarriesWhatThePlanSaysAndInALongCallTheLeast) {
  run_job({.ranks = GetParam(), .max_blocks = 2}, [](Rank& rank) {
    constexpr size_t kBytes = 240 * kKiB;
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const CallChecker checker(device, kBytes);
    const auto busiest_link_in = [&](const Collective& call, bool shared) {
      const std::vector<double> before = bytes_on_links(rank.size());
      comm.barrier();
      checker.check(call, {.shared = shared});
      comm.barrier();
      std::vector<double> bytes = bytes_on_links(rank.size());
      std::ranges::transform(bytes, before, bytes.begin(), std::minus());
      return std::ranges::max(bytes);
    };

    comm.barrier();
    for (const CollectiveKind kind : kEveryKind) {
      const Collective call = bench::sized({.root = has_root(kind), .kind = kind, .type = DataType::float32},
                                           kBytes, rank.size());
      const Planner* planner = nullptr;
      check(weft_private_planner(comm.get(), WEFT_MEMORY_CUDA, &planner));
      for (const Plan& plan : planner->candidates(call)) {
        const std::optional<KernelPlan>& kernel = plan.front().kernel;
        if (!kernel) continue;
        SCOPED_TRACE(describe(call) + " by " + std::string(plan.name));
        check(weft_private_pin(comm.get(), WEFT_MEMORY_CUDA, static_cast<weft_collective>(kind),
                               std::string(plan.name).c_str()));
        const double least = least_bytes(call, rank.size());
        // The rest is headers, flags, and parts that are rounded up.
        EXPECT_NEAR(busiest_link_in(call, false), kernel->link_bytes, 0.02 * kernel->link_bytes);
        if (kernel->kernel == Kernel::pipeline) {
          EXPECT_DOUBLE_EQ(kernel->link_bytes, least);
        }
        if (kernel->zero_copy.blocks > 0) {
          EXPECT_NEAR(busiest_link_in(call, true), least, 0.02 * least);
        }
      }
    }
  });
}

TEST_P(Links, ATokenCrossesOnceToEachOfItsGpusAndARowOnceBack) {
  run_job({.ranks = GetParam(), .max_blocks = 2}, [](Rank& rank) {
    constexpr size_t kRowBytes = 8 * kKiB;
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const int next = (rank.index() + 1) % rank.size();
    const auto rows_to_next_in = [&](const std::function<void()>& call) {
      const auto so_far = [&] {
        comm.barrier();
        const uint64_t bytes =
            simulator::links_of(rank.index())[next].written + simulator::links_of(next)[rank.index()].read;
        comm.barrier();
        return static_cast<double>(bytes) / kRowBytes;
      };
      const double before = so_far();
      call();
      device.finish();
      return so_far() - before;
    };
    for (const int layout : {WEFT_MOE_BY_EXPERT, WEFT_MOE_BY_RANK}) {
      const MoeLayer staged(device,
                            {.hidden = kRowBytes / 2, .top_k = 8, .local_experts = 8, .layout = layout});
      const MoeLayer shared(
          device,
          {.hidden = kRowBytes / 2, .top_k = 8, .local_experts = 8, .layout = layout, .shares_rows = true});
      for (const MoeLayer* const layer : {&staged, &shared}) {
        // The rest is headers, flags and places.
        EXPECT_LT(rows_to_next_in([&] { layer->route(device.stream()); }), 0.5);
        EXPECT_NEAR(rows_to_next_in([&] { layer->dispatch(device.stream()); }),
                    static_cast<double>(layer->traffic(rank.index(), next).second), 0.5);
        EXPECT_NEAR(rows_to_next_in([&] { layer->combine(device.stream()); }),
                    static_cast<double>(layer->traffic(next, rank.index()).first), 0.5);
      }
    }
  });
}

}  // namespace
}  // namespace weft::testing
