#include "launcher/run/hosts.h"

#include <algorithm>
#include <map>

#include "collectives/kernel_limits.h"
#include "support/error.h"
#include "support/text.h"
#include "topology/leaf_groups.h"

namespace weft::launcher {
namespace {

std::string short_name(const std::string& name) { return to_lower(name.substr(0, name.find('.'))); }

}  // namespace

void locate_hosts(std::vector<JobHost>& hosts, const Topology& topology) {
  std::vector<std::vector<std::string>> switches(topology.host_count());
  const std::vector<SwitchLevel>& levels = topology.switch_levels();
  for (const LeafGroup& group : find_leaf_groups(topology)) {
    std::vector<std::string> path;
    for (size_t level = levels.size(); level-- > 1;) {
      path.push_back(std::to_string(levels[level].pod_of_switch[group.switches.front()]));
    }
    path.push_back(std::to_string(group.switches.front()));
    for (const int host : group.hosts) switches[host] = path;
  }
  std::map<std::string, int> known;
  for (int host = 0; host < topology.host_count(); ++host) known[short_name(topology.host(host).name)] = host;
  for (JobHost& host : hosts) {
    const auto found = known.find(short_name(host.name));
    if (found == known.end()) continue;
    host.switches = switches[found->second];
    host.nvlink_domain = topology.host(found->second).rack();
  }
}

void order_hosts(std::vector<JobHost>& hosts) {
  // A host's key has, for each group that it is in, the place of that group's first host.
  std::map<std::vector<std::string>, size_t> first_under;
  std::map<std::string, size_t> first_in_domain;
  std::vector<std::vector<size_t>> keys(hosts.size());
  for (size_t index = 0; index < hosts.size(); ++index) {
    const std::string& domain = hosts[index].nvlink_domain;
    const size_t leader = domain.empty() ? index : first_in_domain.try_emplace(domain, index).first->second;
    std::vector<std::string> path;
    for (const std::string& step : hosts[leader].switches) {
      path.push_back(step);
      keys[index].push_back(first_under.try_emplace(path, leader).first->second);
    }
    keys[index].insert(keys[index].end(), {leader, index});
  }
  std::ranges::sort(keys);
  std::vector<JobHost> ordered;
  ordered.reserve(hosts.size());
  for (const std::vector<size_t>& key : keys) ordered.push_back(std::move(hosts[key.back()]));
  hosts = std::move(ordered);
}

std::vector<JobHost> share_ranks(std::vector<JobHost>& hosts, std::optional<int> ranks,
                                 std::optional<int> ranks_per_host) {
  int64_t slots = 0;
  int64_t unlimited = 0;
  for (JobHost& host : hosts) {
    if (ranks_per_host && host.slots != 0) host.slots = ranks_per_host;
    slots += host.slots.value_or(0);
    unlimited += !host.slots;
  }
  if (!ranks && (unlimited > 0 || slots == 0))
    fail(ErrorCode::invalid_argument, "say how many ranks to start, with -n");
  int64_t left = ranks ? *ranks : slots;
  if (left > slots && unlimited == 0) {
    fail(ErrorCode::invalid_argument,
         "{} ranks do not fit the hosts' {} slots. --ranks-per-host overrides those", left, slots);
  }
  int64_t spare = std::max<int64_t>(0, left - slots);
  for (JobHost& host : hosts) {
    const int64_t share =
        host.slots ? std::min<int64_t>(*host.slots, left) : (spare + unlimited - 1) / unlimited;
    if (share > kMaxHostRanks) {
      fail(ErrorCode::invalid_argument, "{} would have {} ranks, and a host can have {}", host.name, share,
           kMaxHostRanks);
    }
    if (!host.slots) {
      spare -= share;
      --unlimited;
    }
    left -= share;
    host.ranks = static_cast<int>(share);
  }
  const auto idle = std::ranges::stable_partition(hosts, &JobHost::ranks);
  std::vector<JobHost> spares(idle.begin(), idle.end());
  hosts.erase(idle.begin(), idle.end());
  return spares;
}

}  // namespace weft::launcher
