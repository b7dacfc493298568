#include "topology/read/infiniband_builder.h"

#include <algorithm>

#include "support/text.h"
#include "topology/catalogue/catalogue.h"

namespace weft {
namespace {

constexpr int kAggregationNodeId = 0xcf09;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// "MF0;leaf-04:MQM9701/U1" is leaf-04, and "MF0;director:MCS8500/L01/U1" is director/L01.
std::string switch_name(std::string_view description) {
  const size_t start = description.find(';');
  const size_t end = description.find(':', start);
  if (!description.starts_with("MF") || end == std::string_view::npos) return std::string(description);
  const std::vector<std::string_view> place = split(description.substr(end), "/");
  const std::string_view name = description.substr(start + 1, end - start - 1);
  return place.size() > 2 ? fmt::format("{}/{}", name, place[1]) : std::string(name);
}

// rdma-ndd makes an adapter's "<host> <device>". Until someone names a node, its firmware names its maker.
bool has_own_name(std::string_view description) {
  const std::string lower = to_lower(description);
  const auto maker = [&](std::string_view word) { return has(lower, word); };
  const size_t words = split(description).size();
  return words > 0 &&
         std::ranges::none_of(std::array{"mellanox", " technologies", "qlogic ", "infiniband hca", "nvidia "},
                              maker);
}

// Unmanaged switches all have their maker's name, and the chips of a director may share one.
void tell_apart(std::vector<Switch>& switches) {
  std::map<std::string, int> uses;
  for (const Switch& each : switches) ++uses[each.name];
  for (Switch& each : switches) {
    if (each.guid != 0 && uses[each.name] > 1)
      each.name = join({has_own_name(each.name) ? each.name : "", fmt::format("S-{:016x}", each.guid)}, " ");
  }
}

}  // namespace

std::optional<double> infiniband_lane_rate(std::string_view speed) {
  static const std::map<std::string_view, double> rates{{"SDR", 2.5},  {"DDR", 5},   {"QDR", 10},
                                                        {"FDR10", 10}, {"FDR", 14},  {"EDR", 25},
                                                        {"HDR", 50},   {"NDR", 100}, {"XDR", 200}};
  const auto found = rates.find(speed);
  return found != rates.end() ? std::optional(found->second) : std::nullopt;
}

int InfinibandBuilder::node(std::string_view id) {
  const auto [entry, is_new] = numbers_.try_emplace(std::string(id), static_cast<int>(nodes_.size()));
  if (is_new) nodes_.push_back({.fallback_name = entry->first});
  return entry->second;
}

void InfinibandBuilder::connect(int a, int a_port, int b, int b_port, std::optional<int> lanes,
                                std::optional<double> lane_gbit_per_s) {
  const Cable given{{.index = a, .port = a_port}, {.index = b, .port = b_port}};
  if (given.a == given.b) fail(ErrorCode::invalid_argument, "port {} leads to itself", a_port);
  size_t index = cables_.size();
  for (const Cable::End& end : {given.a, given.b}) {
    const size_t known = cable_at_.try_emplace({end.index, end.port}, index).first->second;
    if (known == cables_.size()) continue;
    const Cable::End& far = cables_[known].a == end ? cables_[known].b : cables_[known].a;
    if (far != (end == given.a ? given.b : given.a)) {
      fail(ErrorCode::invalid_argument, "port {} of {} already leads to port {} of {}", end.port,
           nodes_[end.index].fallback_name, far.port, nodes_[far.index].fallback_name);
    }
    index = known;
  }
  if (index == cables_.size()) cables_.push_back(given);
  // A link that retrained during the sweep differs between its ends; the worse reading is the one to act on.
  Cable& cable = cables_[index];
  if (!lanes || !lane_gbit_per_s || (cable.gbit_per_s && *cable.gbit_per_s <= *lanes * *lane_gbit_per_s))
    return;
  cable.lanes = lanes;
  cable.gbit_per_s = *lanes * *lane_gbit_per_s;
}

Inventory InfinibandBuilder::finish() && {
  Inventory inventory;
  Fabric fabric;
  std::map<std::string_view, int, decltype(&natural_less)> hosts(natural_less);
  for (const Node& each : nodes_) {
    if (!each.is_switch && each.device_id != kAggregationNodeId && has_own_name(each.description))
      hosts[split(each.description).front()];
  }
  for (auto& [name, index] : hosts) {
    index = static_cast<int>(inventory.hosts.size());
    inventory.hosts.push_back({std::string(name)});
  }

  std::vector<Cable::End> ends;
  int hostless = 0;
  for (const Node& each : nodes_) {
    const std::string& name = trim(each.description).empty() ? each.fallback_name : each.description;
    if (each.is_switch) {
      const SwitchModel* model =
          Catalogue::standard().find_switch(fmt::format("15b3:{:04x}", each.device_id));
      ends.push_back({Cable::End::Kind::network_switch, static_cast<int>(fabric.switches.size())});
      fabric.switches.push_back(
          {switch_name(name), each.guid, model != nullptr ? model->name : "", Network::infiniband});
      continue;
    }
    Adapter adapter{.name = name, .guid = each.guid};
    adapter.is_aggregation_node = each.device_id == kAggregationNodeId || has(name, "Aggregation Node");
    if (!adapter.is_aggregation_node && has_own_name(each.description)) {
      const std::string_view host = split(name).front();
      adapter.host = hosts.at(host);
      adapter.name = trim(trim(name).substr(host.size()));
    }
    hostless += static_cast<int>(!adapter.host && !adapter.is_aggregation_node);
    ends.push_back({Cable::End::Kind::adapter, static_cast<int>(fabric.adapters.size())});
    fabric.adapters.push_back(std::move(adapter));
  }
  for (Cable& cable : cables_) {
    for (Cable::End* end : {&cable.a, &cable.b})
      *end = {ends[end->index].kind, ends[end->index].index, end->port};
  }
  if (hostless > 0)
    inventory.notes.push_back(
        fmt::format("{} adapters do not name their host; rdma-ndd on the hosts would", hostless));
  tell_apart(fabric.switches);
  fabric.cables = std::move(cables_);
  inventory.fabric = std::move(fabric);
  return inventory;
}

}  // namespace weft
