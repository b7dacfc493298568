#include <algorithm>

#include "support/text.h"
#include "topology/catalogue/catalogue.h"
#include "topology/check/checks.h"
#include "topology/host_list.h"
#include "topology/read/names.h"

namespace weft {
namespace {

class HostCheck {
 public:
  explicit HostCheck(const HostType& type) : type_(type), hardware_(*type.hardware) {}

  std::vector<Warning> run() && {
    for (int bridge = 0; bridge < std::ssize(hardware_.bridges); ++bridge) {
      const Pci& pci = hardware_.bridges[bridge].pci;
      part_ = {.bridge = bridge};
      check_link(pci, "the PCIe switch at " + pci.bus_id, true);
    }
    for (int gpu = 0; gpu < hardware_.gpu_count(); ++gpu) {
      part_ = {.devices = {gpu}};
      check_gpu_link(gpu);
      check_nvlinks(gpu);
    }
    for (int nic = 0; nic < hardware_.nic_count(); ++nic) {
      part_ = {.devices = {hardware_.nic_device(nic)}};
      check_nic(nic);
    }
    check_near_nics();
    return std::move(warnings_);
  }

 private:
  template <class... Args>
  void warn(const char* kind, const std::string& device, fmt::format_string<Args...> format, Args&&... args) {
    warnings_.push_back({kind,
                         {},
                         device,
                         device + " " + fmt::format(format, std::forward<Args>(args)...),
                         part_.devices,
                         part_.bridge});
  }

  bool check_link(const Pci& pci, const std::string& name, bool speed_counts) {
    if (!pci.link || !pci.best_link) return false;
    const bool lower = speed_counts ? pci.link->gbyte_per_s < pci.best_link->gbyte_per_s
                                    : pci.link->width && pci.link->width < pci.best_link->width;
    if (lower) {
      warn("pcie-downgraded", name, "runs at {}, but the link can do {}; reseat the card and check its riser",
           to_string(*pci.link), to_string(*pci.best_link));
    }
    return lower;
  }

  // An idle GPU lowers its link's speed, so only the width counts. Grace's GPUs do not use PCIe for data.
  void check_gpu_link(int index) {
    const Gpu& gpu = hardware_.known_gpus()[index];
    const std::string name = device_name(hardware_, index);
    if (gpu.c2c_gbyte_per_s > 0.0 || check_link(gpu.pci, name, false) || !gpu.pci.link ||
        !gpu.pci.link->width)
      return;
    for (const Gpu& peer : hardware_.known_gpus()) {
      if (peer.pci.id != gpu.pci.id || !peer.pci.link || peer.pci.link->width <= gpu.pci.link->width)
        continue;
      return warn("pcie-downgraded", name, "runs at {}, but GPU{} at {}; check its slot",
                  to_string(*gpu.pci.link), peer.index, to_string(*peer.pci.link));
    }
  }

  // Without a switch, links with nothing at the far end are normal, as on a PCIe card with no bridge.
  void check_nvlinks(int index) {
    const Gpu& gpu = hardware_.known_gpus()[index];
    if (!hardware_.nvlinks || gpu.mig_instances) return;
    const int up = hardware_.switch_nvlinks(index);
    const int down = gpu.nvlinks_down.value_or(0);
    int missing = 0;
    for (int other = 0; other < hardware_.gpu_count(); ++other) {
      const Gpu& peer = hardware_.known_gpus()[other];
      if (peer.model != gpu.model) continue;
      missing =
          std::max({missing, hardware_.switch_nvlinks(other) - up, down - peer.nvlinks_down.value_or(down)});
    }
    if (up > 0 || (down > 0 && hardware_.nvswitches > 0)) {
      const GpuModel* model = Catalogue::standard().find_gpu(gpu.pci.id, gpu.model);
      missing = std::max(missing, model != nullptr ? model->nvlinks - up : down);
    }
    if (missing > 0) {
      warn("nvlink-down", device_name(hardware_, index),
           "has {} down; see `nvidia-smi nvlink -s` and the fabric manager's log",
           count_of(missing, "NVLink"));
    }
  }

  Distance reach(int nic) const {
    Distance nearest = Distance::unknown;
    for (int gpu = 0; gpu < hardware_.gpu_count(); ++gpu)
      nearest = std::min(nearest, hardware_.distance(gpu, hardware_.nic_device(nic)));
    return nearest;
  }

  // The fastest port on NICs of the same model, network and distance from the GPUs: storage NICs may well be
  // slower. NICs of unknown model are alike only if both are rails.
  double peer_rate(int index) const {
    const Nic& nic = hardware_.known_nics()[index];
    const Distance own_reach = reach(index);
    double fastest = 0;
    for (int other = 0; other < hardware_.nic_count() && nic.rdma == true; ++other) {
      const Nic& peer = hardware_.known_nics()[other];
      if (peer.pci.id != nic.pci.id || peer.network() != nic.network() || peer.rdma != true ||
          reach(other) != own_reach)
        continue;
      if (nic.pci.id.empty() && !(type_.rail_of_nic(index) && type_.rail_of_nic(other))) continue;
      for (const Port& port : peer.ports) {
        if (port.bond_members.empty()) fastest = std::max(fastest, port.gbit_per_s.value_or(0));
      }
    }
    return fastest;
  }

  void check_nic(int index) {
    const Nic& nic = hardware_.known_nics()[index];
    const std::string nic_name = device_name(hardware_, hardware_.nic_device(index));
    bool downgraded = nic.is_usable() && check_link(nic.pci, nic_name, true);
    const double usual = peer_rate(index);
    for (const Port& port : nic.ports) {
      const std::string name =
          port.number > 1 ? fmt::format("{} port {}", port.device, port.number) : port.device;
      if (port.state == PortState::down)
        warn("port-down", name, "is down; check its cable, its transceiver and the switch's port");
      if (port.state == PortState::initializing)
        warn("port-down", name, "has a link but is not active; check that a subnet manager is running");
      if (!port.is_usable() || !port.gbit_per_s) continue;
      if (*port.gbit_per_s < usual) {
        warn("slow-port", name,
             "runs at {:g} Gb/s, and like ports at {:g}; check its cable and the switch's port",
             *port.gbit_per_s, usual);
      }
      if (!downgraded && port.bond_members.empty() && nic.pci.link &&
          nic.pci.link->gbyte_per_s * 8 < *port.gbit_per_s) {
        downgraded = true;
        warn("pcie-downgraded", name, "runs at {:g} Gb/s, more than its {} link can carry; check its slot",
             *port.gbit_per_s, to_string(*nic.pci.link));
      }
    }
  }

  void check_near_nics() {
    std::vector<std::string> far;
    part_ = {};
    for (int gpu = 0; gpu < hardware_.gpu_count(); ++gpu) {
      const std::optional<int>& nic = type_.nic_of_gpu[gpu];
      if (!nic || hardware_.known_nics()[*nic].rdma == false) continue;
      if (hardware_.distance(gpu, hardware_.nic_device(*nic)) != Distance::system) continue;
      far.push_back(device_name(hardware_, gpu));
      part_.devices.push_back(gpu);
    }
    // On Grace trays nvidia-smi puts every NIC far from the GPUs of every NUMA node, which cannot be so.
    const bool misreported = !hardware_.stated_distances.empty() && hardware_.numa_nodes.size() > 1 &&
                             std::ssize(far) == hardware_.gpu_count();
    if (far.empty() || misreported) return;
    warn("no-near-nic", fold_host_list(far),
         "can reach a NIC only across NUMA nodes, which slows GPUDirect; look for a NIC that is missing or "
         "down");
  }

  const HostType& type_;
  const Hardware& hardware_;
  Warning part_;  // the one being checked
  std::vector<Warning> warnings_;
};

}  // namespace

std::vector<Warning> check_host_type(const HostType& type) { return HostCheck(type).run(); }

}  // namespace weft
