// Reads and checks a catalogue file.

#include "support/json/json_codec.h"
#include "support/text.h"
#include "topology/catalogue/catalogue.h"
#include "topology/model/validate.h"

namespace weft {

using json_codec::Reader;

constexpr int kVersion = 1;

static void fields(Reader& visit, Citation& citation) {
  visit.required("figures", citation.figures);
  visit.required("source", citation.source);
}

static void fields(Reader& visit, SourceEntry& source) {
  visit.required("name", source.name);
  visit.required("reference", source.reference);
}

static void common_fields(Reader& visit, CatalogueEntry& entry) {
  visit.required("name", entry.name);
  visit("pci_ids", entry.pci_ids);
  visit("sources", entry.sources);
}

static void fields(Reader& visit, NvlinkModel& link) {
  common_fields(visit, link);
  visit.required("gbyte_per_s", link.gbyte_per_s);
}

static void fields(Reader& visit, GpuModel& gpu) {
  common_fields(visit, gpu);
  visit("compute_capability", gpu.compute_capability);
  visit("memory_gib", gpu.memory_gib);
  visit("memory_gbyte_per_s", gpu.memory_gbyte_per_s);
  visit("pcie_generation", gpu.pcie_generation);
  visit("nvlink", gpu.nvlink);
  visit("nvlinks", gpu.nvlinks);
  visit("nvlink_built_in", gpu.nvlink_built_in);
  visit("c2c_gbyte_per_s", gpu.c2c_gbyte_per_s);
  visit("rack_trays", gpu.rack_trays);
  visit("rack_switch_trays", gpu.rack_switch_trays);
}

static void fields(Reader& visit, NicModel& nic) {
  common_fields(visit, nic);
  visit("gbit_per_s", nic.gbit_per_s);
  visit("pcie_generation", nic.pcie_generation);
}

static void fields(Reader& visit, SwitchModel& model) {
  common_fields(visit, model);
  visit.required("network", model.network);
  visit.required("ports", model.ports);
  visit.required("gbit_per_s", model.gbit_per_s);
}

static void fields(Reader& visit, Preset& preset) {
  common_fields(visit, preset);
  visit("aliases", preset.aliases);
  visit("system", preset.system);
  visit("hosts", preset.hosts);
  visit("cpu", preset.cpu);
  visit("packages", preset.packages);
  visit("cores_per_package", preset.cores_per_package);
  visit.required("gpu", preset.gpu);
  visit.required("gpus", preset.gpus);
  visit("gpus_per_pcie_switch", preset.gpus_per_pcie_switch);
  visit("nvswitches", preset.nvswitches);
  visit("nvlink_mesh", preset.nvlink_mesh);
  visit.required("nic", preset.nic);
  visit.required("nic_names", preset.nic_names);
  visit.required("infiniband_switch", preset.infiniband_switch);
  visit.required("ethernet_switch", preset.ethernet_switch);
}

static void fields(Reader& visit, Catalogue& catalogue) {
  visit.derived("version", kVersion);
  visit("sources", catalogue.sources);
  visit("nvlink", catalogue.nvlink);
  visit("gpus", catalogue.gpus);
  visit("nics", catalogue.nics);
  visit("switches", catalogue.switches);
  visit("presets", catalogue.presets);
}

namespace {

template <class Entry>
void replace_or_add(std::vector<Entry>& entries, const std::vector<Entry>& added) {
  for (const Entry& entry : added) {
    std::erase_if(entries, [&](const Entry& old) { return old.name == entry.name; });
    entries.push_back(entry);
  }
}

void require(const CatalogueEntry& entry, bool holds, std::string_view otherwise) {
  if (!holds) fail(ErrorCode::invalid_argument, "\"{}\": {}", entry.name, otherwise);
}

template <class Entry>
const Entry& require_listed(const CatalogueEntry& entry, const char* key, const std::string& name,
                            const std::vector<Entry>& entries) {
  if (const Entry* found = find_by_name(entries, name)) return *found;
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const Entry& each : entries) names.push_back(each.name);
  fail(ErrorCode::invalid_argument, R"("{}": {}; "{}" must be one of {})", entry.name,
       name.empty() ? fmt::format("the key \"{}\" is missing", key)
                    : fmt::format("\"{}\" is not in the catalogue", name),
       key, join(names, ", "));
}

bool in_range(double value, double low, double high) { return value >= low && value <= high; }

void check_common(const CatalogueEntry& entry) {
  require(entry, entry.name.find_first_not_of(" -") != std::string::npos, "an entry needs a name");
  for (const std::string& id : entry.pci_ids) {
    const bool well_formed =
        id.size() == 9 && id[4] == ':' && id.find_first_not_of("0123456789abcdef:") == std::string::npos;
    require(entry, well_formed, "write a PCI id in lower case, as in \"10de:2330\"");
  }
}

void check_preset(const Catalogue& catalogue, const Preset& preset) {
  const GpuModel& gpu = require_listed(preset, "gpu", preset.gpu, catalogue.gpus);
  require(preset, require_listed(preset, "nic", preset.nic, catalogue.nics).gbit_per_s.has_value(),
          R"(its NIC lacks the key "gbit_per_s")");
  require_listed(preset, "infiniband_switch", preset.infiniband_switch, catalogue.switches);
  require_listed(preset, "ethernet_switch", preset.ethernet_switch, catalogue.switches);
  const auto nics = static_cast<double>(preset.nic_names.size());
  require(preset, in_range(preset.gpus, 1, 128) && in_range(nics, 1, 128),
          "it needs 1 to 128 GPUs and 1 to 128 NICs");
  require(preset,
          in_range(preset.packages, 1, preset.gpus) &&
              in_range(preset.cores_per_package, 1, 1.0 * kMaxCpusPerHost / preset.packages),
          "its packages or cores are out of range");
  require(preset, preset.nvswitches <= gpu.nvlinks, "its GPU has fewer NVLinks than there are NVSwitches");
  for (const std::vector<int>& link : preset.nvlink_mesh) {
    require(preset, link.size() == 3 && link[0] != link[1] && std::max(link[0], link[1]) < preset.gpus,
            "each item of nvlink_mesh is [GPU, another GPU, count]");
  }
}

void check(const Catalogue& catalogue) {
  for (const NvlinkModel& link : catalogue.nvlink)
    require(link, link.gbyte_per_s > 0, "its rate is not positive");
  for (const GpuModel& gpu : catalogue.gpus) {
    check_common(gpu);
    if (gpu.nvlinks > 0 || !gpu.nvlink.empty()) require_listed(gpu, "nvlink", gpu.nvlink, catalogue.nvlink);
    require(gpu, gpu.nvlinks > 0 || !gpu.nvlink_built_in, R"("nvlink_built_in" needs the key "nvlinks")");
    require(gpu, gpu.memory_gbyte_per_s.value_or(1) > 0 && gpu.rack_trays != 0, "a figure is not positive");
    require(gpu, in_range(gpu.pcie_generation.value_or(3), 3, 8), "pcie_generation must be 3 to 8");
  }
  for (const NicModel& nic : catalogue.nics) {
    check_common(nic);
    require(nic, nic.gbit_per_s.value_or(1) > 0, "its rate is not positive");
    require(nic, in_range(nic.pcie_generation.value_or(3), 3, 8), "pcie_generation must be 3 to 8");
  }
  for (const SwitchModel& model : catalogue.switches) {
    check_common(model);
    require(model, in_range(model.ports, 8, 4096) && model.gbit_per_s > 0,
            "it needs 8 to 4096 ports and a positive rate");
  }
  for (const Preset& preset : catalogue.presets) check_preset(catalogue, preset);
}

}  // namespace

void Catalogue::extend(std::string_view json) {
  const json_codec::Input document = json_codec::parse(json);
  json_codec::require_version(document, kVersion);
  Catalogue added;
  json_codec::decode(document, added, {});

  Catalogue merged = *this;
  replace_or_add(merged.sources, added.sources);
  replace_or_add(merged.nvlink, added.nvlink);
  replace_or_add(merged.gpus, added.gpus);
  replace_or_add(merged.nics, added.nics);
  replace_or_add(merged.switches, added.switches);
  replace_or_add(merged.presets, added.presets);
  check(merged);
  *this = std::move(merged);
}

}  // namespace weft
