#include "tools/plan/assumptions.h"

#include <algorithm>

namespace weft::tools {

std::vector<std::string> assumptions_of(const Job& job, const Group& group) {
  const Topology& topology = job.topology;
  const Tiers& tiers = group.tiers;
  if (tiers.size() == 0) return {};
  const Placement places = job.placement_of(group.ranks);
  const auto any_host = [&](const auto& holds) {
    return std::ranges::any_of(places, holds, &RankPlace::host);
  };
  std::vector<std::string> assumptions;
  const auto add_if = [&](bool holds, const std::string& sentence) {
    if (holds) assumptions.push_back(sentence);
  };

  if (job.memory == MemoryKind::gpu) {
    add_if(std::ranges::any_of(places, [](const RankPlace& place) { return !place.gpu; }),
           "No GPUs are known, so each rank is taken to have one of its own.");
    add_if(!tiers.compute_capability(), "The GPUs' generation is unknown, so they are timed as Hopper GPUs.");
  }
  const Tier& top = tiers[tiers.size() - 1];
  if (!is_scale_out(top.link)) return assumptions;
  add_if(
      any_host([&](int host) { return topology.type(host).rails.empty() && topology.uplinks(host).empty(); }),
      "A host without a known NIC is taken to have one, for TCP over Ethernet.");
  add_if(job.options.preset.has_value(),
         "A preset's network is a rail-optimised fat tree without oversubscription.");
  add_if(top.switch_level == 0 && !topology.fabric().cables.empty(),
         "No known switch joins all these hosts, so an unknown one is taken to.");
  return assumptions;
}

}  // namespace weft::tools
