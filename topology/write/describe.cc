#include "topology/write/describe.h"

#include <algorithm>
#include <map>

#include "support/text.h"
#include "topology/read/names.h"

namespace weft {

std::string describe_counts(const Topology& topology) {
  const Summary summary = topology.summary();
  const auto part = [](std::optional<int> count, const char* thing) {
    return count ? count_of(*count, thing) : "";
  };
  return join({part(summary.hosts, "host"), part(summary.gpus, "GPU"), part(summary.nics, "NIC"),
               summary.switches > 0 ? part(summary.switches, "network switch") : ""},
              ", ");
}

std::string describe_processors(const Hardware& hardware) {
  const std::vector<Package>& packages = hardware.packages;
  const std::string model = packages.empty() ? ""
                            : packages[0].model.empty()
                                ? count_of(packages.size(), "package")
                                : fmt::format("{} x {}", packages.size(), packages[0].model);
  return join({model, hardware.cores.empty() ? "" : count_of(hardware.cores.size(), "core")}, ", ");
}

std::string describe_gpu(const Gpu& gpu) {
  return join(
      {gpu.model.empty() ? gpu.pci.id : gpu.model,
       gpu.memory_bytes ? fmt::format("{:.0f} GiB", static_cast<double>(*gpu.memory_bytes) / kGiB) : "",
       gpu.mig_instances ? count_of(*gpu.mig_instances, "MIG instance") : ""},
      ", ");
}

std::string describe_nic(const Nic& nic) {
  const bool roce = nic.rdma == true && std::ranges::any_of(nic.ports, [](const Port& port) {
                      return port.roce_v2_gid_index.has_value();
                    });
  const char* network = nic.network() == Network::infiniband ? "InfiniBand"
                        : roce                               ? "RoCE"
                        : nic.network() == Network::ethernet ? "Ethernet"
                                                             : "";
  const std::optional<double> rate = nic.gbit_per_s();
  const PortState state = nic.is_usable() ? PortState::up : nic.ports.front().state;
  const std::string speed = state == PortState::unused ? "unused"
                            : state != PortState::up   ? "DOWN"
                            : rate                     ? fmt::format("{:g} Gb/s", *rate)
                                                       : "";
  return join({nic.model.empty() ? nic.pci.id : nic.model, network, speed}, ", ");
}

std::string describe_nvlinks(const Gpu& gpu, int count) {
  return count_of(count, "NVLink") +
         (gpu.nvlink_gbyte_per_s ? fmt::format(", {:g} GB/s", count * *gpu.nvlink_gbyte_per_s) : "");
}

std::string describe_switches(const Fabric& fabric, const std::vector<int>& switches) {
  std::map<std::string, int> models;
  for (const int index : switches) ++models[fabric.switches[index].model];
  const std::string count = count_of(switches.size(), level_name(fabric.switches[switches.front()].level));
  return models.size() == 1 ? join({count, models.begin()->first}, ", ") : count;
}

std::vector<std::string> switch_names(const Fabric& fabric, const std::vector<int>& switches) {
  std::vector<std::string> names;
  names.reserve(switches.size());
  for (const int index : switches) names.push_back(fabric.switches[index].name);
  return names;
}

std::string level_name(int level) {
  return level == 0   ? "unconnected switch"
         : level == 1 ? "leaf"
         : level == 2 ? "spine"
                      : fmt::format("level-{} switch", level);
}

void Bundle::add(const Cable& cable) {
  ++count_;
  if (!cable.gbit_per_s) return;
  slowest_ = slowest_ == 0 ? *cable.gbit_per_s : std::min(slowest_, *cable.gbit_per_s);
  fastest_ = std::max(fastest_, *cable.gbit_per_s);
}

std::string Bundle::text() const {
  if (fastest_ == 0) return count_of(count_, "link");
  return fmt::format("{} x {}{:g} Gb/s", count_, slowest_ < fastest_ ? fmt::format("{:g}-", slowest_) : "",
                     fastest_);
}

}  // namespace weft
