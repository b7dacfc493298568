#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topology/model/hardware.h"

namespace weft {

// Where an entry's figures come from: for each group of figures, the key of a Catalogue::sources entry.
struct Citation {
  std::string figures;
  std::string source;
};

struct CatalogueEntry {
  std::string name;
  std::vector<std::string> pci_ids;
  std::vector<Citation> sources;
};

struct SourceEntry {
  std::string name;
  std::string reference;
};

struct NvlinkModel : CatalogueEntry {
  double gbyte_per_s = 0;  // of one link
};

struct GpuModel : CatalogueEntry {
  std::optional<int> compute_capability;
  std::optional<int> memory_gib;
  std::optional<double> memory_gbyte_per_s;
  std::optional<int> pcie_generation;
  std::string nvlink;  // an NvlinkModel's name
  int nvlinks = 0;
  bool nvlink_built_in = false;  // wired on the board, where a PCIe card needs a bridge
  std::optional<double> c2c_gbyte_per_s;
  std::optional<int> rack_trays;
  std::optional<int> rack_switch_trays;
};

struct NicModel : CatalogueEntry {
  std::optional<double> gbit_per_s;  // its fastest port
  std::optional<int> pcie_generation;
};

struct SwitchModel : CatalogueEntry {
  Network network = Network::unknown;
  int ports = 0;
  double gbit_per_s = 0;
};

// A kind of host, and the switches that join such hosts.
struct Preset : CatalogueEntry {
  std::vector<std::string> aliases;
  std::string system;
  int hosts = 1;  // unless the user says otherwise
  std::string cpu;
  int packages = 1;
  int cores_per_package = 1;
  std::string gpu;
  int gpus = 0;
  int gpus_per_pcie_switch = 0;               // 0: no PCIe switches
  int nvswitches = 0;                         // chips that each GPU is linked to, in the host or the rack
  std::vector<std::vector<int>> nvlink_mesh;  // direct links: {GPU, GPU, count}
  std::string nic;
  std::vector<std::string> nic_names;  // in the GPUs' order
  std::string infiniband_switch;
  std::string ethernet_switch;
};

// Facts about hardware that the hardware does not report.
class Catalogue {
 public:
  // The entries built in, then those of the files in WEFT_CATALOGUE, separated by colons. Read once.
  static const Catalogue& standard();
  static Catalogue built_in();

  // An entry replaces one of the same name. A bad file throws ErrorCode::invalid_argument and changes
  // nothing.
  void extend(std::string_view json);

  // Each gives null for an unknown device. A GPU is also found by the name that the driver reports.
  const GpuModel* find_gpu(std::string_view pci_id, std::string_view reported_name = {}) const;
  const NicModel* find_nic(std::string_view pci_id) const;
  const SwitchModel* find_switch(std::string_view pci_id) const;

  // Fills in what the sources left unknown of the devices that are listed here.
  void complete(Hardware& hardware) const;

  std::vector<SourceEntry> sources;
  std::vector<NvlinkModel> nvlink;
  std::vector<GpuModel> gpus;
  std::vector<NicModel> nics;
  std::vector<SwitchModel> switches;
  std::vector<Preset> presets;
};

template <class Entry>
const Entry* find_by_name(const std::vector<Entry>& entries, std::string_view name) {
  for (const Entry& entry : entries) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

}  // namespace weft
