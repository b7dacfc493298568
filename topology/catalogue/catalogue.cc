#include "topology/catalogue/catalogue.h"

#include <algorithm>
#include <cstdlib>

#include "support/error.h"
#include "support/text.h"

namespace weft {
namespace {

// Later entries win, so that a user's can take over an id.
template <class Entry>
const Entry* find_by_id(const std::vector<Entry>& entries, std::string_view pci_id) {
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (std::ranges::find(entry->pci_ids, pci_id) != entry->pci_ids.end()) return &*entry;
  }
  return nullptr;
}

// "A100 SXM4 80GB" fits "NVIDIA A100-SXM4-80GB", but "H20" does not fit "NVIDIA H200".
bool has_all_words(std::string_view reported, std::string_view name) {
  const std::vector<std::string_view> words = split(reported, " -");
  return std::ranges::all_of(split(name, " -"), [&](std::string_view word) {
    return std::ranges::find(words, word) != words.end();
  });
}

template <class T>
void fill(std::optional<T>& known, const std::optional<T>& listed) {
  if (!known) known = listed;
}

}  // namespace

Catalogue Catalogue::built_in() {
  Catalogue catalogue;
  catalogue.extend(
#include "built_in_catalogue.inc"
  );
  return catalogue;
}

const Catalogue& Catalogue::standard() {
  static const Catalogue catalogue = [] {
    Catalogue extended = built_in();
    const char* paths = std::getenv("WEFT_CATALOGUE");
    for (const std::string_view path : split(paths != nullptr ? paths : "", ":")) {
      in_context(fmt::format("WEFT_CATALOGUE: {}", path),
                 [&] { extended.extend(read_text_file(std::string(path))); });
    }
    return extended;
  }();
  return catalogue;
}

const GpuModel* Catalogue::find_gpu(std::string_view pci_id, std::string_view reported_name) const {
  const GpuModel* best = find_by_id(gpus, pci_id);
  if (best != nullptr) return best;
  for (const GpuModel& model : gpus) {
    const bool closer = best == nullptr || model.name.size() > best->name.size();
    if (closer && has_all_words(reported_name, model.name)) best = &model;
  }
  return best;
}

const NicModel* Catalogue::find_nic(std::string_view pci_id) const { return find_by_id(nics, pci_id); }
const SwitchModel* Catalogue::find_switch(std::string_view pci_id) const {
  return find_by_id(switches, pci_id);
}

void Catalogue::complete(Hardware& hardware) const {
  if (hardware.gpus) {
    for (Gpu& gpu : *hardware.gpus) {
      const GpuModel* model = find_gpu(gpu.pci.id, gpu.model);
      if (model == nullptr) continue;
      if (gpu.model.empty()) gpu.model = model->name;
      fill(gpu.compute_capability, model->compute_capability);
      fill(gpu.memory_gbyte_per_s, model->memory_gbyte_per_s);
      fill(gpu.c2c_gbyte_per_s, model->c2c_gbyte_per_s);
      // The driver gives a link's signalling rate, which is more than it carries.
      if (const NvlinkModel* link = find_by_name(nvlink, model->nvlink))
        gpu.nvlink_gbyte_per_s = link->gbyte_per_s;
      fill(hardware.rack_trays, model->rack_trays);
      fill(hardware.rack_switch_trays, model->rack_switch_trays);
    }
  }
  if (hardware.nics) {
    for (Nic& nic : *hardware.nics) {
      const NicModel* model = find_nic(nic.pci.id);
      if (model != nullptr) nic.model = model->name;
    }
  }
}

}  // namespace weft
