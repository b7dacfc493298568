#include "tools/plan/assumptions.h"

#include <algorithm>

namespace weft::tools {
namespace {

bool has_nic_on_slower_link(const HostType& type) {
  return std::ranges::any_of(type.rails, [&](int rail) {
    const Nic& nic = type.hardware->known_nics()[rail];
    return nic.pci.link && nic.gbit_per_s() > 8 * nic.pci.link->gbyte_per_s;
  });
}

}  // namespace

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
           "No GPUs are known, so each rank is taken to have one of its own, without NVLink.");
    add_if(!tiers.compute_capability(), "The GPUs' generation is unknown, so they are timed as Hopper GPUs.");
  } else {
    add_if(
        job.options.device.empty() && !job.options.sources.empty() &&
            !topology.hardware(places.front().host).gpus,
        "The files do not say whether the hosts have GPUs. To plan for GPUs, add a file that shows them, or "
        "--device cuda and --ranks-per-host.");
  }
  const Tier& top = tiers[tiers.size() - 1];
  if (!is_scale_out(top.link)) return assumptions;
  add_if(
      any_host([&](int host) { return topology.type(host).rails.empty() && topology.uplinks(host).empty(); }),
      "A host without a known NIC is taken to have one, for TCP over Ethernet.");
  add_if(any_host([&](int host) { return has_nic_on_slower_link(topology.type(host)); }),
         "Each NIC is taken to reach its ports' rate, although the PCIe link of one is reported as slower.");
  add_if(job.options.preset.has_value(),
         "A preset's network is a rail-optimised fat tree without oversubscription.");
  add_if(top.switch_level == 0 && !topology.fabric().cables.empty(),
         "No known switch joins all these hosts, so an unknown one is taken to.");
  return assumptions;
}

}  // namespace weft::tools
