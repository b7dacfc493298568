#include "topology/read/slurm_builder.h"

#include <algorithm>
#include <set>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/read/paste.h"

namespace weft {
namespace {

using Kind = Cable::End::Kind;
constexpr int kBeingVisited = -1;

void sort_unique(std::vector<int>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

}  // namespace

std::vector<std::string> SlurmBuilder::expand(int line, std::string_view list) {
  std::vector<std::string> names =
      in_context(fmt::format("line {}", line), [&] { return expand_host_list(list, names_left_); });
  names_left_ -= names.size();
  return names;
}

std::vector<int> SlurmBuilder::hosts_of(int line, std::string_view list) {
  std::vector<int> hosts;
  for (std::string& name : expand(line, list)) {
    const auto [entry, is_new] = hosts_.try_emplace(name, static_cast<int>(inventory_.hosts.size()));
    if (is_new) inventory_.hosts.push_back({std::move(name)});
    hosts.push_back(entry->second);
  }
  sort_unique(hosts);
  return hosts;
}

void SlurmBuilder::add_switch(int line, std::string_view name, std::string_view nodes,
                              std::string_view children) {
  if (name.empty()) fail_at(line, "a switch has no name");
  if (!nodes.empty() && !children.empty()) fail_at(line, "switch {} has both nodes and child switches", name);
  if (nodes.empty() && children.empty())
    inventory_.notes.push_back(fmt::format("switch {} on line {} has no nodes", name, line));
  const auto [entry, is_new] = switches_.try_emplace(std::string(name), static_cast<int>(parents_.size()));
  if (!is_new) fail_at(line, "switch {} was already defined on line {}", name, parents_[entry->second].line);
  fabric_.switches.push_back({.name = entry->first});
  parents_.push_back({line, expand(line, children)});
  for (const int host : hosts_of(line, nodes))
    fabric_.cables.push_back({{Kind::network_switch, entry->second}, {Kind::host, host}});
}

void SlurmBuilder::add_block(int line, std::string_view name, std::string_view nodes) {
  if (name.empty() || name.size() > 255) fail_at(line, "a block needs a name of 1 to 255 characters");
  const auto [entry, is_new] = block_lines_.try_emplace(std::string(name), line);
  if (!is_new) fail_at(line, "block {} was already defined on line {}", name, entry->second);
  if (nodes.empty()) inventory_.notes.push_back(fmt::format("block {} on line {} has no nodes", name, line));
  for (const int index : hosts_of(line, nodes)) {
    Host& host = inventory_.hosts[index];
    if (!host.block.empty()) fail_at(line, "{} is in both {} and {}", host.name, host.block, name);
    host.block = name;
  }
}

void SlurmBuilder::add_block_size(int line, std::string_view size) {
  const int value = to_integer(trim(size)).value_or(0);
  if (value < 1) fail_at(line, "'{}' is not a block size", size);
  inventory_.block_sizes.push_back(value);
}

int SlurmBuilder::find_level(int index, int depth) {
  Switch& each = fabric_.switches[index];
  if (each.level == kBeingVisited) fail_at(parents_[index].line, "switch {} is below itself", each.name);
  if (each.level == 0 && depth <= kMaxTreeDepth) {
    each.level = kBeingVisited;
    int below = 0;
    for (const int child : parents_[index].children) below = std::max(below, find_level(child, depth + 1));
    each.level = below + 1;
  }
  if (std::max(depth, each.level) > kMaxTreeDepth)
    fail_at(parents_[index].line, "the tree is more than {} switches deep", kMaxTreeDepth);
  return each.level;
}

Inventory SlurmBuilder::finish() && {
  for (int index = 0; index < std::ssize(parents_); ++index) {
    Parent& parent = parents_[index];
    for (const std::string& name : parent.child_names) {
      const auto child = switches_.find(name);
      if (child == switches_.end())
        fail_at(parent.line, "switch {} is never defined; is the file cut short?", name);
      parent.children.push_back(child->second);
    }
    sort_unique(parent.children);
    for (const int child : parent.children)
      fabric_.cables.push_back({{Kind::network_switch, index}, {Kind::network_switch, child}});
  }
  for (int index = 0; index < std::ssize(parents_); ++index) find_level(index, 1);
  std::set<int> below_another;
  for (const Parent& parent : parents_) below_another.insert(parent.children.begin(), parent.children.end());
  if (const size_t tops = parents_.size() - below_another.size(); tops > 1) {
    inventory_.notes.push_back(fmt::format(
        "{} switches have none above them; if they should be joined, the file is cut short", tops));
  }
  if (inventory_.hosts.empty()) fail_at(1, "the file lists no node");
  if (!parents_.empty()) inventory_.fabric = std::move(fabric_);
  return std::move(inventory_);
}

}  // namespace weft
