#include <algorithm>

#include "support/text.h"
#include "topology/check/checks.h"
#include "topology/model/commonest.h"
#include "topology/read/names.h"

namespace weft {
namespace {

// Each gives "" where it is unknown.
std::string gpus_of(const HostType& type) {
  const Hardware& hardware = *type.hardware;
  if (!hardware.gpus) return "";
  const std::string model = hardware.gpus->empty() ? "" : hardware.gpus->front().model;
  return count_of(hardware.gpus->size(), join({model, "GPU"}, " "));
}

std::string rails_of(const HostType& type) {
  std::map<double, int> rates;
  for (const int rail : type.rails) {
    const Nic& nic = type.hardware->known_nics()[rail];
    if (nic.is_usable()) ++rates[nic.gbit_per_s().value_or(0)];
  }
  std::vector<std::string> parts;
  parts.reserve(rates.size());
  for (const auto& [rate, count] : rates)
    parts.push_back(count_of(count, "rail") + (rate > 0 ? fmt::format(" at {:g} Gb/s", rate) : ""));
  return type.hardware->nics && parts.empty() ? "no rail" : join(parts, " and ");
}

std::string cpus_of(const HostType& type) {
  return type.hardware->cpu_count() > 0 ? count_of(type.hardware->cpu_count(), "CPU") : "";
}

void check_builds(const Topology& topology, std::vector<Warning>& warnings) {
  std::vector<std::vector<int>> hosts = hosts_by_type(topology);
  for (const auto describe : {gpus_of, rails_of, cpus_of}) {
    std::map<std::string, int> tally;
    for (const HostType& type : topology.types()) tally[describe(type)] += type.hosts;
    tally.erase("");
    if (tally.size() < 2) continue;
    const auto& [usual, count] = commonest(tally);
    for (size_t index = 0; index < hosts.size(); ++index) {
      const std::string own = describe(topology.types()[index]);
      if (own.empty() || own == usual || hosts[index].empty()) continue;
      warnings.push_back({"odd-host", host_names(topology, hosts[index]), "",
                          fmt::format("has {}, against {} on {}; a job runs at the pace of its weakest host",
                                      own, usual, count_of(count, "other host"))});
      hosts[index].clear();  // one difference is enough to go and look
    }
  }
}

void check_racks(const Topology& topology, std::vector<Warning>& warnings) {
  std::map<std::string, std::vector<int>> racks;
  for (int index = 0; index < topology.host_count(); ++index) {
    const Host& host = topology.host(index);
    if (!host.nvlink_fabric_fault.empty()) {
      warnings.push_back({"nvlink-fabric", host_names(topology, {index}), "",
                          fmt::format("is not in an NVLink fabric ({}); check the fabric manager",
                                      host.nvlink_fabric_fault)});
    } else if (!host.rack().empty()) {
      racks[host.rack()].push_back(index);
    }
    if (host.imex_channel == false) {
      warnings.push_back({"no-imex-channel", host_names(topology, {index}), "",
                          "has no IMEX channel, so NVLink to other hosts cannot be used; check nvidia-imex "
                          "and /dev/nvidia-caps-imex-channels"});
    }
  }
  // A host that looks only at itself cannot count its rack.
  const auto seen = std::ranges::count_if(topology.inventory().hosts, [](const Host& host) {
    return !host.block.empty() || host.hardware->gpus;
  });
  if (racks.empty() || seen < 2) return;
  std::map<int, int> sizes;
  for (const auto& [name, hosts] : racks) ++sizes[static_cast<int>(hosts.size())];
  const std::vector<int>& block_sizes = topology.inventory().block_sizes;
  const int usual = std::max(commonest(sizes).first, block_sizes.empty() ? 0 : block_sizes.front());
  for (const auto& [name, hosts] : racks) {
    const int full = topology.hardware(hosts.front()).rack_trays.value_or(usual);
    if (std::ssize(hosts) >= full) continue;
    warnings.push_back({"short-rack", host_names(topology, hosts), name,
                        fmt::format("{} has {} of {} trays; the rest are down, outside its NVLink fabric, or "
                                    "not in this job or file",
                                    name, hosts.size(), full)});
  }
}

}  // namespace

void check_peers(const Topology& topology, std::vector<Warning>& warnings) {
  check_builds(topology, warnings);
  check_racks(topology, warnings);
}

}  // namespace weft
