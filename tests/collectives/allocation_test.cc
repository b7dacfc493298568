// A program of its own, as it replaces operator new.
#include <gtest/gtest.h>

#include <cstdlib>

#include "collectives/plan_cache.h"
#include "collectives/schedule/cursor.h"
#include "tests/collectives/jobs.h"

namespace {
size_t allocations = 0;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<size_t>(bytes, 1));
}
void* operator new(size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace weft {
namespace {

std::vector<Collective> calls(int ranks) {
  std::vector<Collective> all;
  for (const CollectiveKind kind : all_kinds()) {
    for (const size_t bytes : {size_t{8}, 40 * kMiB + 2}) {
      all.push_back(call_of(kind, bytes, ranks, DataType::bfloat16));
      if (reduces(kind)) all.back().op = ReduceOp::scaled_sum;
    }
  }
  return all;
}

TEST(Allocation, NeitherChoosingNorSteppingAllocates) {
  for (const Tiers& tiers :
       {plain_tiers(in_order({8})), plain_tiers(in_order({5, 3})), plain_tiers(round_robin(40, 8)),
        plain_tiers(in_order({12, 2, 30}), MemoryKind::gpu), preset_tiers("dgx-h100", 8),
        preset_tiers("dgx-h100", 32), preset_tiers("gb200-nvl72", 144)}) {
    for (const bool reproducible : {false, true}) {
      const std::vector<TunedChoice> tuned{
          {CollectiveKind::all_reduce, 0, 100, "a name too long for a short string"}};
      const Planner planner(tiers, {.reproducible = reproducible, .tuned = tuned, .nccl = true});
      for (const Collective& call : calls(tiers.ranks())) {
        const size_t before = allocations;
        planner.choose(call);
        ASSERT_EQ(allocations, before) << describe(call);

        for (const Plan& plan : planner.candidates(call)) {
          ASSERT_GT(allocations, before) << "the count does not work";
          if (!plan.front().schedule) continue;
          ScheduleCursor cursor(planner.job().grouping_for(plan.front()), 0);
          const size_t constructed = allocations;
          cursor.start(*plan.front().schedule, plan.front().scheduled());
          while (cursor.next() != nullptr) {
          }
          ASSERT_EQ(allocations, constructed) << plan.name << ' ' << describe(call);
        }
      }
    }
  }
}

TEST(PlanCache, KeepsThePlansOfCallsThatAlternate) {
  const Tiers tiers = plain_tiers(in_order({8}));
  for (size_t bytes = 4; bytes < 4 * kKiB; bytes += 4) {
    PlanCache cache{Planner(tiers, {})};
    const std::array loop{Collective{}, call_of(CollectiveKind::all_reduce, bytes, 8),
                          call_of(CollectiveKind::all_reduce, bytes, 8, DataType::int32)};
    const size_t before = allocations;
    const std::array plans{&cache.choose(loop[0]), &cache.choose(loop[1]), &cache.choose(loop[2])};
    ASSERT_EQ(allocations, before);
    for (size_t index = 0; index < loop.size(); ++index) {
      ASSERT_EQ(plans[index]->front().collective, loop[index]) << bytes;
      ASSERT_EQ(&cache.choose(loop[index]), plans[index]);
    }
  }
}

}  // namespace
}  // namespace weft
