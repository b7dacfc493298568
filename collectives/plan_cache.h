// A planner that remembers its latest choices, since training loops repeat their calls.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "collectives/planner.h"

namespace weft {

class PlanCache {
 public:
  explicit PlanCache(Planner planner) : planner_(std::move(planner)), sets_(size_t{1} << kIndexBits) {}

  const Planner& planner() const { return planner_; }

  // Valid until the next call. Allocates nothing.
  const Plan& choose(const Collective& collective) {
    const uint64_t key = collective.count * kCollectiveKindCount + static_cast<uint64_t>(collective.kind);
    Set& set = sets_[key * 0x9e3779b97f4a7c15 >> (64 - kIndexBits)];
    for (size_t way = 0; way < std::min(set.misses, kWays); ++way) {
      if (set.collectives[way] == collective) return set.plans[way];
    }
    return add(set, collective);
  }

 private:
  static constexpr int kIndexBits = 2;
  static constexpr size_t kWays = 4;  // so that calls which alternate do not evict each other

  struct Set {
    size_t misses = 0;
    std::array<Collective, kWays> collectives;
    std::array<Plan, kWays> plans;
  };

  [[gnu::noinline]] const Plan& add(Set& set, const Collective& collective) {
    const size_t way = set.misses % kWays;
    set.plans[way] = planner_.choose(collective);
    set.collectives[way] = collective;
    ++set.misses;
    return set.plans[way];
  }

  Planner planner_;
  std::vector<Set> sets_;
};

}  // namespace weft
