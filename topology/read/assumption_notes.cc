#include "topology/read/assumption_notes.h"

#include <algorithm>

#include "support/text.h"
#include "topology/model/assumptions.h"
#include "topology/model/tier_rates.h"

namespace weft {
namespace {

constexpr std::string_view kAssumptionLead = "plans assume ";

class AssumptionNotes {
 public:
  explicit AssumptionNotes(const Topology& topology)
      : topology_(topology), notes_(topology.inventory().notes) {}

  std::vector<std::string> write() && {
    std::erase_if(notes_, is_assumption_note);
    for (const HostType& type : topology_.types()) {
      for (int gpu = 0; gpu < type.hardware->gpu_count(); ++gpu) add_gpu(type, gpu);
    }
    if (topology_.host_count() > 1) add_network();
    return std::move(notes_);
  }

 private:
  template <class... Args>
  void assume(fmt::format_string<Args...> format, Args&&... args) {
    std::string note = std::string(kAssumptionLead) + fmt::format(format, std::forward<Args>(args)...);
    if (std::ranges::count(notes_, note) == 0) notes_.push_back(std::move(note));
  }

  void add_gpu(const HostType& type, int index) {
    const Hardware& hardware = *type.hardware;
    const Gpu& gpu = hardware.known_gpus()[index];
    if (!gpu.memory_gbyte_per_s) assume("a typical memory rate for GPUs whose model is unknown");
    if (hardware.gpu_count() == 1) return;

    const int island = type.nvlink_island[index];
    if (const int links = assumed_nvlinks(hardware, index)) {
      assume(
          "that each {} has {} to NVSwitches, because no source lists the NVLinks; add the output of "
          "`nvidia-smi topo -m`",
          gpu.model, count_of(links, "NVLink"));
      return;
    }
    if (may_have_nvlinks(hardware, index)) {
      assume(
          "that GPUs talk over PCIe where no source lists the NVLinks; add the output of `nvidia-smi topo "
          "-m`");
    }
    const auto joined = std::ranges::count(type.nvlink_island, island);
    if (joined > 1 && !gpu.nvlink_gbyte_per_s)
      assume("{:g} GB/s for each NVLink of a GPU whose model is unknown", kAssumedNvlink);
    if (joined < hardware.gpu_count() && !hardware.pcie_gbyte_per_s(index)) {
      assume("{:.3g} GB/s for a GPU's PCIe link, because {}", assumed_pcie_gbyte_per_s(gpu),
             gpu.pci.link ? "the link was read while the GPU was idle" : "no source gives its speed");
    }
  }

  void add_network() {
    std::vector<HostLoad> loads;
    for (int host = 0; host < topology_.host_count(); ++host) {
      const Hardware& hardware = topology_.hardware(host);
      const int gpus = hardware.gpu_count();
      loads.push_back({host, std::max(gpus, 1), std::vector(gpus, 1)});
      if (hardware.rack_trays && topology_.host(host).rack().empty())
        assume("that NVLink ends at a tray whose rack is unknown; add Slurm's blocks");
    }
    Tier network;
    rate_network(network, topology_, loads, MemoryKind::gpu);
    if (network.rate_is_assumed) {
      assume("{:g} Gb/s for an RDMA NIC and {:g} Gb/s for any other where no source gives the rate",
             8 * kAssumedRdmaNic, 8 * kAssumedPlainNic);
    }
    for (const HostType& type : topology_.types()) {
      for (const int rail : type.rails) {
        const Nic& nic = type.hardware->known_nics()[rail];
        if (nic.rdma == true && nic.network() == Network::unknown)
          assume("InfiniBand for an RDMA NIC where no source names its network");
      }
    }
    const std::vector<Cable>& cables = topology_.fabric().cables;
    if (cables.empty() || std::ranges::count(cables, std::optional<double>(), &Cable::gbit_per_s) > 0)
      assume("that the network is not oversubscribed where no source gives its cables' rates");
  }

  const Topology& topology_;
  std::vector<std::string> notes_;
};

}  // namespace

bool is_assumption_note(const std::string& note) { return note.starts_with(kAssumptionLead); }

Topology note_assumptions(Topology topology) {
  std::vector<std::string> notes = AssumptionNotes(topology).write();
  if (notes == topology.inventory().notes) return topology;
  Inventory inventory = topology.inventory();
  inventory.notes = std::move(notes);
  return Topology(std::move(inventory));
}

}  // namespace weft
