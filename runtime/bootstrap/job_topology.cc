#include "runtime/bootstrap/job_topology.h"

#include <algorithm>
#include <map>

#include "support/fixed_text.h"
#include "topology/discover/discover.h"
#include "topology/discover/processors.h"
#include "topology/model/fields.h"

namespace weft {

const Host& this_host(bool with_nics) {
  // Never destroyed, so that the application's static destructors can make communicators.
  if (with_nics) {
    static const auto* const whole = new Host(discover_host(GpuScope::none).hosts.front());
    return *whole;
  }
  static const auto* const processors = new Host(startup_topology().host(0));
  return *processors;
}

Topology gather_topology(const SetUp& set_up, const Host& mine) {
  const Roster& roster = set_up.roster();
  if (roster.size() == 1) return Topology({.hosts = {mine}});
  struct HostInfo {
    uint64_t hardware;
    FixedText<64> nvlink_fabric;
  };
  const std::string packed = encoded(*mine.hardware);
  const std::vector<HostInfo> hosts = set_up.all_gather(HostInfo{
      std::hash<std::string>()(packed), {mine.nvlink_fabric_fault.empty() ? mine.nvlink_fabric : ""}});

  std::map<uint64_t, std::shared_ptr<const Hardware>> known;
  const auto differs = [](const HostInfo& a, const HostInfo& b) { return a.hardware != b.hardware; };
  if (std::ranges::adjacent_find(hosts, differs) == hosts.end())
    known[hosts.front().hardware] = mine.hardware;

  Inventory inventory;
  for (int host = 0; host < roster.hosts.groups(); ++host) {
    const int first = roster.hosts.rank_at(host, 0);
    const auto [entry, is_new] = known.try_emplace(hosts[first].hardware);
    if (is_new)
      entry->second = std::make_shared<Hardware>(decoded<Hardware>(set_up.broadcast(packed, first)));
    inventory.hosts.push_back({.hardware = entry->second, .nvlink_fabric = hosts[first].nvlink_fabric.str()});
  }
  return Topology(std::move(inventory));
}

Placement placement_of(const Roster& roster) {
  Placement placement(roster.size());
  for (int rank = 0; rank < roster.size(); ++rank) placement[rank].host = roster.hosts.group_of(rank);
  return placement;
}

}  // namespace weft
