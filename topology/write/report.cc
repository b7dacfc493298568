#include <algorithm>
#include <functional>
#include <map>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/leaf_groups.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/host_text.h"
#include "topology/write/writers.h"

namespace weft {
namespace {

constexpr size_t kMostTypes = 4;
constexpr size_t kMostRows = 16;

class Report {
 public:
  explicit Report(const Topology& topology) : topology_(topology) {}

  std::string write() && {
    line(0, describe_counts(topology_));
    add_host_types();
    add_domains();
    add_blocks();
    add_network();
    return std::move(text_);
  }

 private:
  void line(size_t indent, std::string_view content) {
    text_ += std::string(content.empty() ? 0 : 2 * indent, ' ') + printable(content) + '\n';
  }

  void heading(std::string_view title) {
    text_ += '\n';
    line(0, title);
  }

  template <class Items, class Describe>
  void rows(const Items& items, Describe describe) {
    size_t shown = 0;
    for (auto item = items.begin(); item != items.end() && shown < kMostRows; ++item, ++shown)
      line(1, describe(*item));
    if (shown < items.size()) line(1, fmt::format("and {} more", items.size() - shown));
  }

  std::string hosts_text(const std::vector<int>& hosts) const {
    return brief_host_list(host_names(topology_, hosts));
  }

  void add_host_types() {
    std::vector<std::vector<int>> types = hosts_by_type(topology_);
    std::ranges::stable_sort(types, std::greater(), &std::vector<int>::size);
    for (size_t index = 0; index < std::min(types.size(), kMostTypes); ++index) {
      const int first = types[index].front();
      const Hardware& hardware = topology_.hardware(first);
      const std::string names = hosts_text(types[index]);
      heading(join({names.empty() ? "Host" : names, hardware.system}, ": "));
      if (hardware == Hardware()) {
        line(1, "hardware unknown");
        continue;
      }
      for (const std::string& each : host_type_lines(topology_.type(first))) line(1, each);
    }
    if (types.size() > kMostTypes)
      heading(
          fmt::format("--format json lists {} of host", count_of(types.size() - kMostTypes, "more kind")));
  }

  void add_domains() {
    if (topology_.nvlink_domains().empty()) return;
    heading("NVLink domains");
    std::map<int, std::vector<int>, std::greater<>> inside_hosts;  // by size
    std::vector<std::string> texts;
    for (const NvlinkDomain& domain : topology_.nvlink_domains()) {
      const int first = domain.hosts.front();
      const Host& host = topology_.host(first);
      if (domain.hosts.size() == 1 && host.nvlink_fabric.empty()) {
        inside_hosts[domain.gpus].push_back(first);
        continue;
      }
      const std::optional<int> trays = topology_.hardware(first).rack_switch_trays;
      const size_t cpus = topology_.hardware(first).packages.size() * domain.hosts.size();
      const std::string parts =
          join({count_of(domain.gpus, "GPU"), cpus > 0 ? count_of(cpus, "CPU package") : "",
                count_of(domain.hosts.size(), "host"), trays ? count_of(*trays, "switch tray") : ""},
               ", ");
      texts.push_back(fmt::format("{}: {}: {}", host.rack(), parts, hosts_text(domain.hosts)));
    }
    for (const auto& [gpus, hosts] : inside_hosts) {
      texts.push_back(
          join({fmt::format("{} x {}", hosts.size(), count_of(gpus, "GPU")), hosts_text(hosts)}, ": "));
    }
    rows(texts, std::identity());
  }

  void add_blocks() {
    std::map<std::string, std::vector<int>> blocks;
    for (int host = 0; host < topology_.host_count(); ++host)
      blocks[topology_.host(host).block].push_back(host);
    blocks.erase("");
    if (blocks.empty()) return;
    heading("Blocks");
    rows(blocks, [&](const auto& block) {
      return fmt::format("{}: {}: {}", block.first, count_of(block.second.size(), "host"),
                         hosts_text(block.second));
    });
  }

  std::string oversubscription(int level) const {
    if (level < 1 || level > std::ssize(topology_.switch_levels())) return "";
    double worst = 0;
    for (const SwitchLevel::Pod& pod : topology_.switch_levels()[level - 1].pods)
      worst = std::max(worst, pod.oversubscription().value_or(0));
    return worst == 0   ? ""
           : worst <= 1 ? "not oversubscribed"
                        : fmt::format("oversubscribed up to {:.3g}:1", worst);
  }

  void add_network() {
    const Fabric& fabric = topology_.fabric();
    if (fabric.switches.empty()) return;
    const auto engines = std::ranges::count_if(fabric.adapters, &Adapter::is_aggregation_node);
    heading("Network: " +
            join({count_of(fabric.cables.size(), "link"),
                  fabric.adapters.empty() ? "" : count_of(fabric.adapters.size() - engines, "adapter"),
                  engines > 0 ? count_of(engines, "SHARP aggregation node") : ""},
                 ", "));
    std::map<int, std::vector<int>, std::greater<>> levels;
    for (int index = 0; index < std::ssize(fabric.switches); ++index)
      levels[fabric.switches[index].level].push_back(index);
    for (const auto& [level, switches] : levels) {
      line(1,
           fmt::format("{}: {}", join({describe_switches(fabric, switches), oversubscription(level)}, ", "),
                       brief_host_list(switch_names(fabric, switches), 50)));
    }
    heading("Hosts by switch");
    rows(find_leaf_groups(topology_), [&](const LeafGroup& group) {
      const size_t rails = std::min<size_t>(group.cables_per_host, group.switches.size());
      const std::string count =
          count_of(group.hosts.size(), "host") + (rails > 1 ? fmt::format(" on {} rails", rails) : "");
      const std::string hosts = group.hosts.empty() ? "" : join({count, hosts_text(group.hosts)}, ", ");
      const std::string served = join(
          {hosts, group.hostless_adapters > 0 ? count_of(group.hostless_adapters, "unnamed adapter") : ""},
          "; ");
      return fmt::format("{}: {}", brief_host_list(switch_names(fabric, group.switches), 40),
                         served.empty() ? "no host of its own" : served);
    });
  }

  const Topology& topology_;
  std::string text_;
};

}  // namespace

std::string to_text(const Topology& topology) { return Report(topology).write(); }

}  // namespace weft
