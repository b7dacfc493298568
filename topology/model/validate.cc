#include "topology/model/validate.h"

#include <algorithm>

#include "support/error.h"

namespace weft {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) fail(ErrorCode::invalid_argument, "{}", otherwise);
}

bool within(int index, size_t size) { return index >= 0 && static_cast<size_t>(index) < size; }
bool is_rate(const std::optional<double>& rate) { return !rate || (*rate > 0 && *rate < 1e9); }

void validate_place(const Pci& pci, size_t bridges) {
  require(!pci.bridge || within(*pci.bridge, bridges),
          "a device is below a bridge that is not listed before it");
  for (const auto& link : {pci.link, pci.best_link}) {
    require(!link || (is_rate(link->gbyte_per_s) && is_rate(link->gt_per_s) && link->width != 0),
            "a PCIe link's speed or width is not positive");
  }
}

}  // namespace

void validate(const Hardware& hardware) {
  const size_t devices = hardware.known_gpus().size() + hardware.known_nics().size();
  if (devices > kMaxDevicesPerHost) {
    fail(ErrorCode::invalid_argument, "a host has {} GPUs and NICs; the limit is {}", devices,
         kMaxDevicesPerHost);
  }
  std::vector<int> depth;
  for (const Bridge& bridge : hardware.bridges) {
    validate_place(bridge.pci, depth.size());
    depth.push_back(bridge.pci.bridge ? depth[*bridge.pci.bridge] + 1 : 1);
    require(depth.back() <= kMaxBridgeDepth, "PCI bridges are nested too deeply");
  }
  for (const Gpu& gpu : hardware.known_gpus()) {
    validate_place(gpu.pci, depth.size());
    require(is_rate(gpu.nvlink_gbyte_per_s) && is_rate(gpu.memory_gbyte_per_s),
            "a GPU's rate is not positive");
  }
  for (const Nic& nic : hardware.known_nics()) {
    validate_place(nic.pci, depth.size());
    for (const Port& port : nic.ports) require(is_rate(port.gbit_per_s), "a port's rate is not positive");
  }
  const size_t gpus = hardware.known_gpus().size();
  require(hardware.known_nvlinks().size() <= gpus * kMaxLinksPerBundle,
          "there are more NVLinks than the GPUs can have");
  for (const NvLink& link : hardware.known_nvlinks()) {
    const bool peer_exists =
        link.end != NvLink::End::gpu || (link.peer > link.gpu && within(link.peer, gpus));
    require(within(link.gpu, gpus) && peer_exists, "an NVLink does not join two of the host's GPUs");
    require(link.count > 0 && link.count <= kMaxLinksPerBundle, "an NVLink count is out of range");
  }
  const auto& matrix = hardware.stated_distances;
  const bool square = std::ranges::all_of(matrix, [&](const auto& row) { return row.size() == devices; });
  require(matrix.empty() || (square && matrix.size() == devices),
          "the distances do not cover the GPUs and NICs");
  require(is_rate(hardware.cpu_quota), "the CPU quota is not positive");
  require(within(hardware.rack_trays.value_or(1) - 1, kMaxHosts), "a rack's tray count is out of range");
}

void validate(const Fabric& fabric, size_t hosts) {
  for (const Switch& each : fabric.switches)
    require(within(each.level, kMaxHosts), "a switch's level is out of range");
  for (const Adapter& adapter : fabric.adapters) {
    require(!adapter.host || within(*adapter.host, hosts), "an adapter belongs to a host that is not listed");
  }
  for (const Cable& cable : fabric.cables) {
    require(is_rate(cable.gbit_per_s), "a cable's rate is not positive");
    for (const Cable::End& end : {cable.a, cable.b}) {
      using Kind = Cable::End::Kind;
      const size_t size = end.kind == Kind::host      ? hosts
                          : end.kind == Kind::adapter ? fabric.adapters.size()
                                                      : fabric.switches.size();
      require(within(end.index, size), "a cable ends at something that is not listed");
    }
  }
}

}  // namespace weft
