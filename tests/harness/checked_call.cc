#include "tests/harness/checked_call.h"

#include <fmt/format.h>

#include <cstring>

#include "runtime/api/private.h"
#include "support/units.h"
#include "tools/bench/measure.h"

namespace weft::testing {

CallChecker::CallChecker(const Device& device, size_t most_bytes, bench::Floats floats)
    : device_(device),
      most_bytes_(most_bytes),
      floats_(floats),
      half_(round_up(most_bytes, kMargin) + 3 * kMargin),
      ordinary_(device.allocate(2 * half_)),
      shared_(device.comm().allocate<std::byte>(2 * half_, device.memory())) {}

void CallChecker::check(const Collective& collective, const Placement& placement) const {
  Communicator& comm = device_.comm();
  SCOPED_TRACE(fmt::format("{}, in place: {}, shared: {}, offsets {} and {}", describe(collective),
                           placement.in_place, placement.shared, placement.in_offset, placement.out_offset));
  const bench::Workload workload(collective, comm.rank(), comm.size(), floats_);
  const size_t half = round_up(collective.whole_bytes(comm.size()), kMargin) + 3 * kMargin;
  size_t in = kMargin + placement.in_offset * size_of(collective.type);
  size_t out = half + kMargin + placement.out_offset * size_of(collective.type);
  if ((placement.in_place && collective.kind != CollectiveKind::all_to_all) ||
      collective.kind == CollectiveKind::broadcast) {
    out = in + workload.in_place_output_offset();
    in += workload.in_place_input_offset();
  }

  const auto before = std::make_unique_for_overwrite<std::byte[]>(2 * half);
  const auto after = std::make_unique_for_overwrite<std::byte[]>(2 * half);
  std::memset(before.get(), bench::kSpoiledByte, 2 * half);
  workload.fill({&before[in], workload.input_bytes()});
  std::byte* const buffer = placement.shared ? shared_.data() : ordinary_.get();
  device_.copy(buffer, before.get(), 2 * half);
  bench::call_weft(comm.get(), collective, ScaledSum(bench::Workload::factor(comm.rank())), buffer + in,
                   buffer + out, device_.stream());
  device_.finish();
  device_.copy(after.get(), buffer, 2 * half);

  EXPECT_EQ(workload.count_wrong({&after[out], workload.output_bytes()}), 0);
  if (collective.has_output(comm.rank())) std::memcpy(&before[out], &after[out], workload.output_bytes());
  EXPECT_EQ(std::memcmp(before.get(), after.get(), 2 * half), 0) << "bytes outside the output have changed";
}

size_t CallChecker::check_every_candidate(const Collective& collective) const {
  weft_comm* const comm = device_.comm().get();
  const Planner* planner = nullptr;
  weft::check(weft_private_planner(comm, device_.memory(), &planner));
  const std::vector<Plan> plans = planner->candidates(collective);
  for (const Plan& plan : plans) {
    const std::string name(plan.name);
    SCOPED_TRACE(name);
    weft::check(weft_private_pin(comm, device_.memory(), static_cast<weft_collective>(collective.kind),
                                 name.c_str()));
    EXPECT_EQ(bench::planned_algorithm(device_.comm(), device_.memory(), collective), name);
    check(collective, {.in_place = device_.comm().rank() % 2 == 0});
  }
  return plans.size();
}

void CallChecker::check_random(unsigned seed, int calls, std::span<const CollectiveKind> kinds) const {
  std::mt19937 common(seed);
  std::mt19937 own(seed + 1 + device_.comm().rank());
  for (int call = 0; call < calls; ++call) {
    const Collective collective = random_collective(common, kinds, device_.comm().size(), most_bytes_);
    const auto sharing = common() % 3;  // by none, by all, or by some
    const size_t offsets = common() % 2 == 0 ? 1 : 16;
    check(collective, {.in_place = own() % 2 == 0,
                       .shared = sharing == 2 ? own() % 2 == 0 : sharing == 1,
                       .in_offset = own() % offsets,
                       .out_offset = own() % offsets});
  }
}

}  // namespace weft::testing
