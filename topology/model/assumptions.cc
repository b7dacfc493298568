#include "topology/model/assumptions.h"

#include <algorithm>
#include <cmath>

#include "topology/catalogue/catalogue.h"

namespace weft {
namespace {

// In GB/s. Lanes of PCIe 1 and 2 carry exact multiples of this, and later ones never do.
constexpr double kPcie1Lane = 0.25;

const GpuModel* model_of(const Gpu& gpu) {
  return gpu.pci.id.empty() && gpu.model.empty() ? nullptr
                                                 : Catalogue::standard().find_gpu(gpu.pci.id, gpu.model);
}

}  // namespace

bool may_have_nvlinks(const Hardware& hardware, int gpu) {
  const Gpu& each = hardware.known_gpus()[gpu];
  if (hardware.nvlinks || each.mig_instances) return false;
  const GpuModel* model = model_of(each);
  return model == nullptr || model->nvlinks > 0;
}

int assumed_nvlinks(const Hardware& hardware, int gpu) {
  const GpuModel* model = may_have_nvlinks(hardware, gpu) ? model_of(hardware.known_gpus()[gpu]) : nullptr;
  return model != nullptr && model->nvlink_built_in ? model->nvlinks : 0;
}

bool is_idle_link(const Pci& gpu) {
  if (!gpu.link || (gpu.best_link && gpu.best_link->gt_per_s == gpu.link->gt_per_s)) return false;
  const double rate = gpu.link->gbyte_per_s;
  return rate <= PcieLink::of(5, 16).gbyte_per_s && std::fmod(rate, kPcie1Lane) == 0;
}

double assumed_pcie_gbyte_per_s(const Gpu& gpu) {
  const GpuModel* model = model_of(gpu);
  const int generation = model != nullptr ? model->pcie_generation.value_or(4) : 4;
  // An idle link keeps its lanes.
  const std::optional<PcieLink>& link = gpu.pci.link;
  const int lanes = link ? link->width.value_or(static_cast<int>(link->gbyte_per_s / kPcie1Lane)) : 16;
  return PcieLink::of(PcieLink::generation_speed(generation), std::min(lanes, 16)).gbyte_per_s;
}

}  // namespace weft
