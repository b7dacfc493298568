#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "topology/model/host_type.h"
#include "topology/model/inventory.h"
#include "topology/model/switch_levels.h"

namespace weft {

// GPUs that reach each other over NVLink: at least two.
struct NvlinkDomain {
  int gpus = 0;
  std::vector<int> hosts;
};

// A host's cable to a switch.
struct Uplink {
  Attachment attachment;
  std::optional<int> nic;  // in the host's hardware, where its name or GUID matches the adapter's
  std::optional<int> rail;
};

// Each count is unknown where the sources do not give all of it.
struct Summary {
  std::optional<int> hosts;
  std::optional<int> gpus;
  std::optional<int> nics;
  std::optional<int> switches;
  std::optional<std::vector<int>> nvlink_domains;
  bool operator==(const Summary&) const = default;
};

// A host or a cluster, whether live, read from files or a preset. It never changes. Like hosts are stored
// once.
class Topology {
 public:
  // Throws ErrorCode::invalid_argument if an index in the inventory leads nowhere.
  explicit Topology(Inventory inventory);

  const Inventory& inventory() const { return inventory_; }
  int host_count() const { return static_cast<int>(inventory_.hosts.size()); }
  const Host& host(int index) const { return inventory_.hosts[index]; }
  const Hardware& hardware(int host) const { return *type(host).hardware; }
  const HostType& type(int host) const { return types_[type_of_host_[host]]; }
  int type_index(int host) const { return type_of_host_[host]; }
  const std::vector<HostType>& types() const { return types_; }

  const std::vector<NvlinkDomain>& nvlink_domains() const { return domains_; }
  std::optional<int> nvlink_domain_of(int host, int gpu) const;

  // Empty where the network is unknown.
  const Fabric& fabric() const;
  const std::vector<SwitchLevel>& switch_levels() const { return levels_; }
  // By rail, then those on no known rail by the adapter's name.
  std::span<const Uplink> uplinks(int host) const;

  Summary summary() const;
  bool operator==(const Topology& other) const { return inventory_ == other.inventory_; }

 private:
  void find_types();
  void find_domains();
  void find_uplinks();

  Inventory inventory_;
  std::vector<HostType> types_;
  std::vector<int> type_of_host_;
  std::vector<NvlinkDomain> domains_;
  std::vector<int> first_gpu_;      // of each host, in domain_of_gpu_
  std::vector<int> domain_of_gpu_;  // -1 for none
  std::vector<SwitchLevel> levels_;
  std::vector<Uplink> uplinks_;
  std::vector<int> first_uplink_;  // of each host, and the end
};

}  // namespace weft
