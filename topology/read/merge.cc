#include "topology/read/merge.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "support/text.h"
#include "topology/read/assumption_notes.h"

namespace weft {
namespace {

using Kind = Cable::End::Kind;
using HardwarePointer = std::shared_ptr<const Hardware>;

std::string_view short_name(std::string_view name) { return name.substr(0, name.find('.')); }

bool has_switch_of(const Inventory& part, Network network) {
  return part.fabric && std::ranges::count(part.fabric->switches, network, &Switch::network) > 0;
}

bool may_be_a_tray(const Host& host) {
  if (host.block.empty() || !host.nvlink_fabric.empty() || !host.hardware) return false;
  const Hardware& hardware = *host.hardware;
  return hardware.gpu_count() > 0 && hardware.switch_nvlinks(0) > 0 &&
         hardware.known_gpus().front().model.empty();
}

class Merger {
 public:
  Inventory run(std::vector<Inventory>& parts) && {
    for (const Inventory& part : parts) {
      for (const Host& host : part.hosts) {
        for (const PortAddress& address : host.addresses) {
          if (address.guid != 0 && !host.name.empty()) owner_of_guid_.try_emplace(address.guid, host.name);
        }
      }
    }
    const bool cabled = std::ranges::any_of(
        parts, [](const Inventory& part) { return has_switch_of(part, Network::infiniband); });
    for (Inventory& part : parts) {
      // Slurm's tree is a summary of the same cabling, under names of its own.
      if (cabled && has_switch_of(part, Network::unknown)) {
        part.fabric.reset();
        merged_.notes.emplace_back("Slurm's switches are left out, because the cabling itself is known");
      }
      add(part);
    }
    apply_nameless();
    if (std::ranges::any_of(merged_.hosts, may_be_a_tray)) {
      add_note(
          "the blocks are not taken for NVLink domains, since the GPUs' model is unknown; add a tray's NCCL "
          "or "
          "hwloc XML");
    }
    if (has_fabric_) merged_.fabric = std::move(fabric_);
    return std::move(merged_);
  }

 private:
  void add(Inventory& part) {
    // A host that a fabric knows only from adapters that are someone else's, such as "localhost", is no host.
    std::vector<int> kept(part.hosts.size());
    std::vector<int> lost(part.hosts.size());
    if (part.fabric) {
      for (const Adapter& adapter : part.fabric->adapters) {
        if (!adapter.host) continue;
        const auto owner = owner_of_guid_.find(adapter.guid);
        const bool foreign = owner != owner_of_guid_.end() && owner->second != part.hosts[*adapter.host].name;
        ++(foreign ? lost : kept)[*adapter.host];
      }
    }
    const int first_new = static_cast<int>(merged_.hosts.size());
    std::vector<std::optional<int>> places;
    for (size_t index = 0; index < part.hosts.size(); ++index) {
      const Host& host = part.hosts[index];
      places.emplace_back();
      if (host.name.empty()) {
        ++nameless_count_;
        combine(nameless_, host);
      } else if (host.hardware || lost[index] == 0 || kept[index] > 0) {
        const int place = find_or_add_host(host.name, first_new);
        combine(merged_.hosts[place], host);
        places.back() = place;
      }
    }
    if (part.fabric) add_fabric(*part.fabric, places);
    if (merged_.block_sizes.empty()) merged_.block_sizes = part.block_sizes;
    std::erase_if(part.notes, is_assumption_note);  // another part may answer them
    for (std::string& note : part.notes) add_note(std::move(note));
  }

  void add_note(std::string note) {
    if (notes_.insert(note).second) merged_.notes.push_back(std::move(note));
  }

  // Hosts from `first_new` on came from the same source, which meant their names to differ.
  int find_or_add_host(const std::string& name, int first_new) {
    if (const auto exact = hosts_.find(name); exact != hosts_.end()) return exact->second;
    const int next = static_cast<int>(merged_.hosts.size());
    const int like = short_names_.try_emplace(std::string(short_name(name)), next).first->second;
    const bool same =
        like < first_new && (name == short_name(name) || merged_.hosts[like].name == short_name(name));
    if (!same) merged_.hosts.push_back({name});
    return hosts_[name] = same ? like : next;
  }

  void combine(Host& host, const Host& other) {
    const std::string who = host.name.empty() ? "a host" : host.name;
    in_context(fmt::format("two sources contradict each other about {}", who), [&] {
      for (auto field : {&Host::nvlink_fabric, &Host::block}) {
        if ((host.*field).empty()) host.*field = other.*field;
        if (!(other.*field).empty() && host.*field != other.*field) {
          fail(ErrorCode::invalid_argument, "it is in both {} and {}", host.*field, other.*field);
        }
      }
      if (host.hardware && other.hardware) {
        HardwarePointer& both = combined_[{host.hardware, other.hardware}];
        if (!both) both = std::make_shared<const Hardware>(merge(*host.hardware, *other.hardware));
        host.hardware = both;
      }
    });
    if (!host.hardware) host.hardware = other.hardware;
    if (host.nvlink_fabric_fault.empty()) host.nvlink_fabric_fault = other.nvlink_fabric_fault;
    if (!host.imex_channel) host.imex_channel = other.imex_channel;
    if (host.gpu_uuids.empty()) host.gpu_uuids = other.gpu_uuids;
    if (host.addresses.empty()) host.addresses = other.addresses;
  }

  void apply_nameless() {
    if (nameless_count_ == 0) return;
    if (merged_.hosts.empty()) {
      if (nameless_count_ > 1)
        merged_.notes.emplace_back("the files name no host, so they are taken to describe the same one");
      merged_.hosts.push_back(nameless_);
      return;
    }
    for (Host& host : merged_.hosts) combine(host, {.hardware = nameless_.hardware});
    if (merged_.hosts.size() > 1) {
      merged_.notes.push_back(
          fmt::format("a description that names no host is taken to fit all {}", merged_.hosts.size()));
    }
  }

  // Things that this source has twice under one name stay two.
  template <class T>
  static int find_or_add(std::vector<T>& list, std::unordered_map<std::string, int>& index,
                         const std::string& key, const T& item, int first_new) {
    const int next = static_cast<int>(list.size());
    const int place = index.try_emplace(key, next).first->second;
    if (place < first_new) return place;
    list.push_back(item);
    return next;
  }

  void add_fabric(const Fabric& from, const std::vector<std::optional<int>>& host_places) {
    has_fabric_ = true;
    std::vector<int> switches;
    std::vector<int> adapters;
    const int first_switch = static_cast<int>(fabric_.switches.size());
    const int first_adapter = static_cast<int>(fabric_.adapters.size());
    for (const Switch& each : from.switches) {
      const std::string key = each.guid != 0 ? std::to_string(each.guid) : " " + each.name;
      switches.push_back(find_or_add(fabric_.switches, switches_, key, each, first_switch));
    }
    for (Adapter adapter : from.adapters) {
      if (adapter.host) adapter.host = host_places[*adapter.host];
      if (const auto owner = owner_of_guid_.find(adapter.guid); owner != owner_of_guid_.end()) {
        adapter.host = find_or_add_host(owner->second, static_cast<int>(merged_.hosts.size()));
      }
      const std::string key = adapter.guid != 0
                                  ? std::to_string(adapter.guid)
                                  : fmt::format("{} {}", adapter.host.value_or(-1), adapter.name);
      adapters.push_back(find_or_add(fabric_.adapters, adapters_, key, adapter, first_adapter));
    }
    for (Cable cable : from.cables) {
      for (Cable::End* end : {&cable.a, &cable.b}) {
        end->index = end->kind == Kind::host ? host_places[end->index].value_or(-1)
                                             : (end->kind == Kind::adapter ? adapters : switches)[end->index];
      }
      if (cable.a.index >= 0 && cable.b.index >= 0) add_cable(cable);
    }
  }

  void add_cable(const Cable& cable) {
    if (!cables_.insert(std::minmax(cable.a, cable.b)).second) return;
    for (const Cable::End& end : {cable.a, cable.b}) {
      if (end.kind == Kind::network_switch && end.port != 0 && !used_ports_.insert(end).second) {
        fail(ErrorCode::invalid_argument, "two sources contradict each other about where port {} of {} leads",
             end.port, fabric_.switches[end.index].name);
      }
    }
    fabric_.cables.push_back(cable);
  }

  Inventory merged_;
  Fabric fabric_;
  bool has_fabric_ = false;
  Host nameless_;
  int nameless_count_ = 0;
  std::unordered_map<uint64_t, std::string> owner_of_guid_;
  std::unordered_map<std::string, int> hosts_;
  std::unordered_map<std::string, int> short_names_;
  std::unordered_map<std::string, int> switches_;
  std::unordered_map<std::string, int> adapters_;
  std::set<std::pair<Cable::End, Cable::End>> cables_;
  std::set<Cable::End> used_ports_;
  std::set<std::string> notes_;
  std::map<std::pair<HardwarePointer, HardwarePointer>, HardwarePointer> combined_;
};

}  // namespace

Inventory merge(std::vector<Inventory> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  return Merger().run(parts);
}

}  // namespace weft
