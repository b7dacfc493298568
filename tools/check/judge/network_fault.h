// A suspect part of the network, on all the rails that it affects, and its wording as a finding.
#pragma once

#include "tools/check/judge/expectation.h"

namespace weft::checking {

struct Fault {
  Metric metric;
  Suspect suspect;
  std::vector<int> rails;
  bool both_ways = false;

  int rail() const { return rails.front(); }
  bool is_dead() const { return metric == Metric::bandwidth && suspect.share == 0; }
};

Finding describe(const Layout& layout, const Measurements& measured, const Expectations& expectations,
                 const Fault& fault);
// For links of that many pairs of hosts, with no part in common.
Finding describe_scattered(const Layout& layout, const Measurements& measured,
                           const Expectations& expectations, const std::vector<Fault>& links, size_t pairs);

}  // namespace weft::checking
