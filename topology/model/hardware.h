#pragma once

// What one host is made of, without anything that tells it from a host of the same build.
//
// Throughout, what a source does not say is kept apart from what is absent: std::nullopt, an empty string and
// the enumerators called `unknown` mean "not said". Rates are per direction.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

// Logical CPUs by the operating system's numbers, ascending.
using CpuList = std::vector<int>;

struct Package {
  std::string model;
  CpuList cpus;
  bool operator==(const Package&) const = default;
};

struct NumaNode {
  int id = 0;
  CpuList cpus;
  std::optional<uint64_t> bytes;
  bool operator==(const NumaNode&) const = default;
};

// All the data caches of one level and size.
struct Cache {
  int level = 0;
  uint64_t bytes = 0;  // of each
  int line_bytes = 0;
  int count = 0;
  bool operator==(const Cache&) const = default;
};

struct PcieLink {
  static PcieLink of(double gt_per_s, int width);
  // 8 GT/s for generation 3.
  static double generation_speed(int generation);

  double gbyte_per_s = 0;
  // hwloc's files give only the product of these.
  std::optional<double> gt_per_s;
  std::optional<int> width;
  bool operator==(const PcieLink&) const = default;
};

// A function's place in the PCI tree.
struct Pci {
  std::string bus_id;  // "0000:1b:00.0"
  std::string id;      // vendor and device, "10de:2330"
  std::optional<int> numa_node;
  std::optional<int> bridge;  // the one above it, in Hardware::bridges
  std::optional<PcieLink> link;
  std::optional<PcieLink> best_link;  // what both ends of the link are capable of
  bool operator==(const Pci&) const = default;
};

// A PCIe switch with all its ports, or a host bridge with its root ports. A parent precedes its children.
struct Bridge {
  Pci pci;
  bool is_switch = true;
  bool operator==(const Bridge&) const = default;
};

struct Gpu {
  int index = 0;  // as nvidia-smi numbers it, which may differ from its place in Hardware::gpus
  std::string model;
  Pci pci;
  std::optional<int> compute_capability;  // 90 for sm_90
  std::optional<uint64_t> memory_bytes;
  std::optional<double> memory_gbyte_per_s;
  std::optional<double> nvlink_gbyte_per_s;  // of one link
  std::optional<int> nvlinks_down;
  std::optional<double> c2c_gbyte_per_s;  // to a Grace CPU; 0 where there is no such link
  std::optional<int> mig_instances;       // set only in MIG mode
  bool operator==(const Gpu&) const = default;
};

// The working NVLinks from a GPU to one far end. Those between two GPUs are listed once, from the first.
struct NvLink {
  enum class End { gpu, nvswitch, cpu };
  int gpu = 0;
  End end = End::gpu;
  int peer = 0;  // a place in Hardware::gpus, or a number that tells this host's switches or CPUs apart
  int count = 1;
  auto operator<=>(const NvLink&) const = default;
};

enum class Network { unknown, infiniband, ethernet };
constexpr std::array<const char*, 3> enum_names(Network /*tag*/) {
  return {nullptr, "infiniband", "ethernet"};
}

// `unused` is a port that is switched off or was never given an address.
enum class PortState { unknown, up, down, initializing, unused };

// From the kernel's number for it.
constexpr PortState rdma_port_state(int number) {
  return number == 1                  ? PortState::down
         : number == 2 || number == 3 ? PortState::initializing
         : number == 4 || number == 5 ? PortState::up
                                      : PortState::unknown;
}

struct Port {
  std::string device;  // "mlx5_0", or for a port without RDMA its interface
  int number = 1;
  std::string interface;  // "ib0", "eth0"
  Network network = Network::unknown;
  PortState state = PortState::unknown;
  std::optional<double> gbit_per_s;
  std::optional<int> mtu;
  std::optional<int> roce_v2_gid_index;
  std::vector<std::string> bond_members;
  bool is_usable() const { return state == PortState::up || state == PortState::unknown; }
  bool operator==(const Port&) const = default;
};

// A PCI network function, or an interface that has none.
struct Nic {
  std::string name;  // its first port's device
  std::string model;
  Pci pci;
  std::optional<bool> rdma;
  std::optional<bool> gpu_direct;
  std::vector<Port> ports;

  // The sum over the usable ports.
  std::optional<double> gbit_per_s() const;
  bool is_usable() const;
  Network network() const { return ports.empty() ? Network::unknown : ports.front().network; }
  bool operator==(const Nic&) const = default;
};

// What lies between two devices, nearest first. nvidia-smi calls these PIX, PXB, PHB, NODE and SYS.
enum class Distance { pcie_switch, pcie_switches, host_bridge, numa_node, system, unknown };

struct Hardware {
  std::string system;  // "DGX H100"

  // A host has at least one of each of these, so empty means unknown.
  std::vector<Package> packages;
  std::vector<NumaNode> numa_nodes;
  std::vector<CpuList> cores;
  std::vector<Cache> caches;  // by level
  // The CPUs' worth of time that the cgroup allows, where it sets a limit.
  std::optional<double> cpu_quota;

  std::vector<Bridge> bridges;
  std::optional<std::vector<Gpu>> gpus;  // those that CUDA_VISIBLE_DEVICES shows, in its order
  std::optional<std::vector<Nic>> nics;
  std::optional<std::vector<NvLink>> nvlinks;
  std::optional<int> nvswitches;  // chips in this host
  // For sources that give distances in place of a tree: a square matrix over the devices.
  std::vector<std::vector<Distance>> stated_distances;

  // Where NVLink spans hosts: how many of them, and of switch trays, a full rack has.
  std::optional<int> rack_trays;
  std::optional<int> rack_switch_trays;

  // These treat unknown as none.
  const std::vector<Gpu>& known_gpus() const;
  const std::vector<Nic>& known_nics() const;
  const std::vector<NvLink>& known_nvlinks() const;
  int gpu_count() const { return static_cast<int>(known_gpus().size()); }
  int nic_count() const { return static_cast<int>(known_nics().size()); }
  int cpu_count() const;
  // The CPUs that can be kept busy at once: those of the cpuset, capped by the quota rounded up.
  int usable_cpus() const;

  // Devices are numbered GPUs first, then NICs.
  int nic_device(int nic) const { return gpu_count() + nic; }
  const Pci& pci_of(int device) const;
  Distance distance(int device, int other) const;
  // The CPUs of the device's NUMA node; empty if unknown.
  CpuList cpus_near(int device) const;
  // The slowest link from the device up to the CPU.
  std::optional<double> pcie_gbyte_per_s(int device) const;

  // The links that join two GPUs directly, and those from a GPU to all switches.
  int direct_nvlinks(int gpu, int other) const;
  int switch_nvlinks(int gpu) const;

  bool operator==(const Hardware&) const = default;
};

}  // namespace weft
