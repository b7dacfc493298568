#include <algorithm>
#include <cctype>
#include <functional>
#include <map>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/leaf_groups.h"
#include "topology/read/names.h"
#include "topology/write/writers.h"

namespace weft {
namespace {

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.';
}

class ConfWriter {
 public:
  explicit ConfWriter(const Topology& topology) : topology_(topology) {}

  std::string blocks(const std::map<std::string, std::vector<int>>& groups) && {
    text_ = "# For TopologyPlugin=topology/block\n";
    std::map<int, int> sizes;
    for (const auto& [name, hosts] : groups) {
      const std::string nodes = node_list(hosts);
      if (!nodes.empty()) text_ += fmt::format("BlockName={} Nodes={}\n", unique_name(name), nodes);
      ++sizes[static_cast<int>(hosts.size())];
    }
    std::vector<std::string> stated;
    for (const int size : topology_.inventory().block_sizes) stated.push_back(std::to_string(size));
    // Slurm wants each block to be at least the base size.
    text_ += fmt::format("BlockSizes={}\n",
                         stated.empty() ? std::to_string(sizes.begin()->first) : join(stated, ","));
    return std::move(*this).finish();
  }

  // Slurm needs a tree, so the rails' leaves become one switch, and so do all the spines of a pod.
  std::string tree() && {
    text_ = "# For TopologyPlugin=topology/tree\n";
    const std::vector<Switch>& switches = topology_.fabric().switches;
    std::vector<Branch> branches;
    for (const LeafGroup& group : find_leaf_groups(topology_)) {
      const std::string nodes = node_list(group.hosts);
      if (nodes.empty()) continue;
      const Switch& first = switches[group.switches.front()];
      branches.push_back(
          {unique_name(first.name + (first.level > 1 ? "-hosts" : "")), group.switches.front()});
      text_ += fmt::format("SwitchName={} Nodes={}\n", branches.back().name, nodes);
    }
    for (int level = 2; level <= std::ssize(topology_.switch_levels()); ++level)
      branches = add_level(level, branches);
    return std::move(*this).finish();
  }

 private:
  struct Branch {
    std::string name;
    int real_switch;
  };

  std::vector<Branch> add_level(int level, const std::vector<Branch>& below) {
    const std::vector<Switch>& switches = topology_.fabric().switches;
    const std::vector<int>& pod_of = topology_.switch_levels()[level - 1].pod_of_switch;
    std::map<int, int> top_of_pod;
    for (int index = 0; index < std::ssize(switches); ++index) {
      if (switches[index].level >= level && pod_of[index] >= 0) top_of_pod.try_emplace(pod_of[index], index);
    }
    std::vector<Branch> above;
    std::map<int, std::vector<std::string>> children;  // by top
    for (const Branch& branch : below) {
      const auto top = top_of_pod.find(pod_of[branch.real_switch]);
      if (top == top_of_pod.end()) above.push_back(branch);
      if (top != top_of_pod.end()) children[top->second].push_back(branch.name);
    }
    for (const auto& [top, names] : children) {
      above.push_back({unique_name(switches[top].name), top});
      text_ += fmt::format("SwitchName={} Switches={}\n", above.back().name, fold_host_list(names));
    }
    return above;
  }

  std::string unique_name(std::string name) {
    std::ranges::replace_if(name, std::not_fn(is_plain), '_');
    name = name.empty() ? "_" : name.substr(0, 200);
    const std::string base = name;
    while (++uses_[name] > 1) name = fmt::format("{}_{}", base, uses_[base]);
    return name;
  }

  // A changed host name would be another host, so one that Slurm cannot hold is left out.
  std::string node_list(const std::vector<int>& hosts) {
    std::vector<std::string> names = host_names(topology_, hosts);
    std::erase_if(names, [](const std::string& name) { return !std::ranges::all_of(name, is_plain); });
    written_ += names.size();
    return fold_host_list(names);
  }

  std::string finish() && {
    if (written_ == 0) {
      fail(ErrorCode::invalid_argument,
           "no named host has a known switch or block; add --from with the output of ibnetdiscover, or run "
           "under a launcher");
    }
    if (const size_t missing = topology_.host_count() - written_) {
      text_ += fmt::format("# Left out: {} with no known place, or a name that Slurm cannot hold\n",
                           count_of(missing, "host"));
    }
    return std::move(text_);
  }

  const Topology& topology_;
  std::string text_;
  std::map<std::string, int> uses_;
  size_t written_ = 0;
};

}  // namespace

std::string to_slurm(const Topology& topology, SlurmPlugin plugin) {
  std::map<std::string, std::vector<int>> blocks;
  for (int index = 0; index < topology.host_count(); ++index) {
    const Host& host = topology.host(index);
    blocks[host.block.empty() ? host.nvlink_fabric : host.block].push_back(index);
  }
  blocks.erase("");
  if (plugin == SlurmPlugin::block && blocks.empty())
    fail(ErrorCode::invalid_argument, "there are no blocks: no NVLink domain is known to span hosts");
  return plugin == SlurmPlugin::tree || blocks.empty() ? ConfWriter(topology).tree()
                                                       : ConfWriter(topology).blocks(blocks);
}

}  // namespace weft
