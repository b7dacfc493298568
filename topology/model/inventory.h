#pragma once

// What a source found, as plain data: live discovery, the file readers and the presets all give an Inventory,
// and a Topology is made from one.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "topology/model/hardware.h"

namespace weft {

// What tells a port from the same port of a like host.
struct PortAddress {
  std::string device;
  int number = 1;
  uint64_t guid = 0;
  std::string roce_v2_gid;
  bool operator==(const PortAddress&) const = default;
};

struct Host {
  std::string name;  // empty in a description that fits any host, such as a pasted matrix
  std::shared_ptr<const Hardware> hardware;  // null: nothing is known

  // Hosts with the same value, "<cluster UUID>.<clique id>", share one NVLink domain.
  std::string nvlink_fabric;
  std::string nvlink_fabric_fault;  // why the GPUs have not joined it
  std::optional<bool> imex_channel;
  std::string block;  // in Slurm's topology/block

  std::vector<std::string> gpu_uuids;  // by place in Hardware::gpus, where known
  std::vector<PortAddress> addresses;

  // Its NVLink fabric or, failing that, its block.
  const std::string& rack() const { return nvlink_fabric.empty() ? block : nvlink_fabric; }
  bool operator==(const Host& other) const;
};

struct Switch {
  std::string name;
  uint64_t guid = 0;
  std::string model;
  Network network = Network::unknown;
  int level = 0;  // 1 for a leaf. A source may leave it 0; Topology then works it out from the cables
  bool operator==(const Switch&) const = default;
};

// A NIC as the fabric sees it.
struct Adapter {
  std::optional<int> host;
  std::string name;  // "mlx5_0", "HCA-1"; without a host, its whole description
  uint64_t guid = 0;
  bool is_aggregation_node = false;  // SHARP's engine inside a switch
  bool operator==(const Adapter&) const = default;
};

struct Cable {
  struct End {
    // Slurm's files join hosts to switches without naming the NIC.
    enum class Kind : uint8_t { network_switch, adapter, host };
    Kind kind = Kind::network_switch;
    int index = 0;
    int port = 0;  // 0 if unknown
    auto operator<=>(const End&) const = default;
  };
  End a;
  End b;
  std::optional<double> gbit_per_s;
  std::optional<int> lanes;
  bool operator==(const Cable&) const = default;
};

struct Fabric {
  std::vector<Switch> switches;
  std::vector<Adapter> adapters;
  std::vector<Cable> cables;
  bool operator==(const Fabric&) const = default;
};

struct Inventory {
  std::vector<Host> hosts;
  std::optional<Fabric> fabric;
  std::vector<int> block_sizes;    // Slurm's BlockSizes
  std::vector<std::string> notes;  // what could not be seen, and why
  bool operator==(const Inventory&) const = default;
};

inline bool Host::operator==(const Host& other) const {
  const bool alike =
      hardware == other.hardware || (hardware && other.hardware && *hardware == *other.hardware);
  return alike && name == other.name && nvlink_fabric == other.nvlink_fabric &&
         nvlink_fabric_fault == other.nvlink_fabric_fault && imex_channel == other.imex_channel &&
         block == other.block && gpu_uuids == other.gpu_uuids && addresses == other.addresses;
}

}  // namespace weft
