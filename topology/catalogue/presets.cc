#include "topology/catalogue/presets.h"

#include <algorithm>

#include "support/text.h"
#include "topology/catalogue/fat_tree.h"

namespace weft {
namespace {

const Preset& find_preset(const Catalogue& catalogue, std::string_view name) {
  const auto matches = [&](const std::string& known) { return to_lower(known) == to_lower(name); };
  std::vector<std::string> names;
  for (const Preset& preset : catalogue.presets) {
    if (matches(preset.name) || std::ranges::any_of(preset.aliases, matches)) return preset;
    names.push_back(preset.name);
  }
  fail(ErrorCode::invalid_argument, "no preset is named '{}'; there are {}", name, join(names, ", "));
}

void add_processors(Hardware& hardware, const Preset& preset) {
  for (int package = 0; package < preset.packages; ++package) {
    CpuList cpus;
    for (int core = 0; core < preset.cores_per_package; ++core) {
      cpus.push_back(package * preset.cores_per_package + core);
      hardware.cores.push_back({cpus.back()});
    }
    hardware.packages.push_back({preset.cpu, cpus});
    hardware.numa_nodes.push_back({package, cpus});
  }
}

// The index-th of `count` devices that are spread evenly over the packages and PCIe switches.
Pci place(const Hardware& hardware, int index, int count, const CatalogueEntry& model,
          std::optional<int> generation) {
  Pci pci{.id = model.pci_ids.empty() ? "" : model.pci_ids.front()};
  pci.numa_node = index * static_cast<int>(hardware.packages.size()) / count;
  if (!hardware.bridges.empty()) {
    const int bridge = index * static_cast<int>(hardware.bridges.size()) / count;
    pci.bridge = bridge;
    pci.numa_node = hardware.bridges[bridge].pci.numa_node;
  }
  if (generation) pci.link = PcieLink::of(PcieLink::generation_speed(*generation), 16);
  return pci;
}

std::vector<NvLink> make_nvlinks(const Preset& preset, const GpuModel& model) {
  std::vector<NvLink> links;
  for (int gpu = 0; gpu < preset.gpus; ++gpu) {
    for (int chip = 0; chip < preset.nvswitches; ++chip) {
      links.push_back({gpu, NvLink::End::nvswitch, chip, (model.nvlinks + chip) / preset.nvswitches});
    }
  }
  for (const std::vector<int>& link : preset.nvlink_mesh) {
    links.push_back({std::min(link[0], link[1]), NvLink::End::gpu, std::max(link[0], link[1]), link[2]});
  }
  return links;
}

Hardware make_hardware(const Preset& preset, const GpuModel& gpu_model, const NicModel& nic_model,
                       Network network) {
  Hardware hardware{.system = preset.system.empty() ? preset.name : preset.system};
  add_processors(hardware, preset);
  const int switches = preset.gpus_per_pcie_switch > 0 ? preset.gpus / preset.gpus_per_pcie_switch : 0;
  for (int index = 0; index < switches; ++index)
    hardware.bridges.push_back({{.numa_node = index * preset.packages / switches}});

  std::vector<Gpu>& gpus = hardware.gpus.emplace();
  for (int index = 0; index < preset.gpus; ++index) {
    Gpu& gpu = gpus.emplace_back(Gpu{
        index, gpu_model.name, place(hardware, index, preset.gpus, gpu_model, gpu_model.pcie_generation)});
    if (gpu_model.memory_gib) gpu.memory_bytes = *gpu_model.memory_gib * kGiB;
  }
  std::vector<Nic>& nics = hardware.nics.emplace();
  for (const std::string& name : preset.nic_names) {
    const Pci pci = place(hardware, static_cast<int>(nics.size()), static_cast<int>(preset.nic_names.size()),
                          nic_model, nic_model.pcie_generation);
    const Port port{
        .device = name, .network = network, .state = PortState::up, .gbit_per_s = nic_model.gbit_per_s};
    nics.push_back({.name = name,
                    .model = nic_model.name,
                    .pci = pci,
                    .rdma = true,
                    .gpu_direct = true,
                    .ports = {port}});
  }
  hardware.nvlinks = make_nvlinks(preset, gpu_model);
  hardware.nvswitches = gpu_model.rack_trays ? 0 : preset.nvswitches;
  return hardware;
}

}  // namespace

Topology make_preset(std::string_view name, const PresetOptions& options, const Catalogue& catalogue) {
  const Preset& preset = find_preset(catalogue, name);
  const int hosts = options.hosts.value_or(
      options.ranks ? static_cast<int>(divide_up(std::max(*options.ranks, 0), preset.gpus)) : preset.hosts);
  if (hosts < 1 || hosts > kMaxPresetHosts) {
    fail(ErrorCode::invalid_argument, "a preset has 1 to {} hosts, not {}", kMaxPresetHosts, hosts);
  }
  const bool ethernet = options.network == Network::ethernet;
  const SwitchModel& switch_model =
      *find_by_name(catalogue.switches, ethernet ? preset.ethernet_switch : preset.infiniband_switch);
  const GpuModel& gpu = *find_by_name(catalogue.gpus, preset.gpu);
  const NicModel& nic = *find_by_name(catalogue.nics, preset.nic);

  const auto hardware = std::make_shared<Hardware>(make_hardware(preset, gpu, nic, switch_model.network));
  catalogue.complete(*hardware);
  const int trays = preset.nvswitches > 0 ? gpu.rack_trays.value_or(1) : 1;

  Inventory inventory;
  const size_t digits = std::max<size_t>(2, std::to_string(hosts).size());
  for (int index = 0; index < hosts; ++index) {
    Host& host = inventory.hosts.emplace_back(Host{fmt::format("node{:0{}}", index + 1, digits), hardware});
    if (trays > 1) host.nvlink_fabric = fmt::format("rack{}", index / trays + 1);
  }
  inventory.fabric = make_fat_tree(hosts, trays, preset.nic_names, nic.gbit_per_s.value_or(0), switch_model);
  return Topology(std::move(inventory));
}

}  // namespace weft
