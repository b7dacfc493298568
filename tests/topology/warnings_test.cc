#include "topology/check/warnings.h"

#include <functional>

#include "tests/topology/helpers.h"
#include "topology/catalogue/presets.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

// "<kind> <hosts>: <message>"
std::vector<std::string> warnings_of(const Topology& topology) {
  std::vector<std::string> lines;
  for (const Warning& warning : find_warnings(topology))
    lines.push_back(warning.kind + " " + to_string(warning));
  return lines;
}

struct Parts {
  std::vector<Gpu> gpus;
  std::vector<Nic> nics;
  std::vector<NvLink> nvlinks;
};

// Eight DGX H100, of which node03 is damaged.
std::vector<std::string> after(const std::function<void(Parts&)>& damage) {
  Inventory inventory = make_preset("dgx-h100", {.hosts = 8}).inventory();
  Hardware hardware = *inventory.hosts[2].hardware;
  Parts parts{hardware.known_gpus(), hardware.known_nics(), hardware.known_nvlinks()};
  damage(parts);
  hardware.gpus = parts.gpus;
  hardware.nics = parts.nics;
  hardware.nvlinks = parts.nvlinks;
  inventory.hosts[2].hardware = std::make_shared<const Hardware>(hardware);
  inventory.fabric.reset();
  return warnings_of(Topology(inventory));
}

std::vector<std::string> after_recabling(const std::function<void(std::vector<Cable>&)>& damage,
                                         int hosts = 8) {
  Inventory inventory = make_preset("dgx-h100", {.hosts = hosts}).inventory();
  Fabric fabric = known(inventory.fabric);
  damage(fabric.cables);
  inventory.fabric = fabric;
  return warnings_of(Topology(inventory));
}

TEST(Warnings, HealthySystemsRaiseNone) {
  for (const Preset& preset : Catalogue::standard().presets) {
    for (const Network network : {Network::infiniband, Network::ethernet}) {
      EXPECT_THAT(warnings_of(make_preset(preset.name, {.hosts = 90, .network = network})), IsEmpty())
          << preset.name;
    }
  }
  EXPECT_THAT(warnings_of(parse(fixture("weft.json"))), IsEmpty());
}

TEST(Warnings, ADowngradedPcieLink) {
  EXPECT_THAT(after([](Parts& host) { host.gpus[5].pci.link = PcieLink::of(32, 8); }),
              ElementsAre(StartsWith("pcie-downgraded node03: GPU5 runs at PCIe 5 x8")));
  EXPECT_THAT(
      after([](Parts& host) { host.nics[1].pci.link = PcieLink::of(16, 16); }),
      ElementsAre(StartsWith("pcie-downgraded node03: mlx5_3 runs at 400 Gb/s, more than its PCIe 4")));
  // An idle GPU does this by itself.
  EXPECT_THAT(after([](Parts& host) {
                host.gpus[5].pci.best_link = std::exchange(host.gpus[5].pci.link, PcieLink::of(2.5, 16));
              }),
              IsEmpty());
}

TEST(Warnings, AnNvlinkDown) {
  EXPECT_THAT(after([](Parts& host) { --host.nvlinks.back().count; }),
              ElementsAre(StartsWith("nvlink-down node03: GPU7 has 1 NVLink down")));
}

TEST(Warnings, APortDownOrSlow) {
  EXPECT_THAT(after([](Parts& host) { host.nics[2].ports[0].state = PortState::down; }),
              ElementsAre(StartsWith("port-down node03: mlx5_4 is down"),
                          StartsWith("odd-host node03: has 7 rails at 400 Gb/s, against 8")));
  EXPECT_THAT(after([](Parts& host) { host.nics[2].ports[0].gbit_per_s = 200; }),
              ElementsAre(StartsWith("slow-port node03: mlx5_4 runs at 200 Gb/s, and like ports at 400"),
                          StartsWith("odd-host node03")));
  EXPECT_THAT(after_recabling([](std::vector<Cable>& cables) { cables[9].gbit_per_s = 100; }),
              ElementsAre(StartsWith("slow-port node02: the cable from mlx5_3 to leaf2 port 2 runs at 100")));
}

TEST(Warnings, GpusWithNoNearNic) {
  EXPECT_THAT(after([](Parts& host) { host.nics.resize(4); }),
              ElementsAre(StartsWith("no-near-nic node03: GPU[4-7] "), StartsWith("odd-host node03")));
  // No NIC can be far from both of a host's NUMA nodes.
  EXPECT_THAT(warnings_of(parse(replace_all(fixture("nvidia-smi.txt"), "PIX", "SYS"))), IsEmpty());
}

TEST(Warnings, AHostThatLostAGpu) {
  EXPECT_THAT(after([](Parts& host) {
                host.gpus.pop_back();
                std::erase_if(host.nvlinks, [](const NvLink& link) { return link.gpu == 7; });
              }),
              ElementsAre(StartsWith("odd-host node03: has 7 H100 SXM GPUs, against 8")));
}

TEST(Warnings, TwoCablesSwappedBetweenRails) {
  EXPECT_THAT(after_recabling([](std::vector<Cable>& cables) { std::swap(cables[8].a, cables[9].a); }),
              ElementsAre(StartsWith("wrong-rail node02: mlx5_0 (rail 0) is cabled to leaf2 port 2"),
                          StartsWith("wrong-rail node02: mlx5_3 (rail 1) is cabled to leaf1 port 2")));
}

TEST(Warnings, APortThatIsDownMovesNoOtherCable) {
  Inventory inventory = make_preset("gb200-nvl72").inventory();
  Hardware hardware = *inventory.hosts[4].hardware;
  std::vector<Nic> nics = hardware.known_nics();
  // With half its NICs down, the host numbers its rails anew.
  nics[0].ports[0].state = nics[2].ports[0].state = PortState::down;
  hardware.nics = nics;
  inventory.hosts[4].hardware = std::make_shared<const Hardware>(hardware);
  EXPECT_THAT(warnings_of(Topology(inventory)),
              ElementsAre(StartsWith("port-down node05: mlx5_0"), StartsWith("port-down node05: mlx5_4"),
                          StartsWith("odd-host node05")));
}

TEST(Warnings, ALeafThatIsOff) {
  const auto without_leaves = [](int count) {
    const auto pull = [&](std::vector<Cable>& cables) {
      std::erase_if(cables, [&](const Cable& cable) { return std::min(cable.a, cable.b).index < count; });
    };
    return after_recabling(pull, /*hosts=*/96);
  };
  EXPECT_THAT(
      without_leaves(1),
      ElementsAre(StartsWith("missing-rail node[01-32]: these hosts have 7 cables each, and most hosts 8")));
  EXPECT_THAT(without_leaves(4), IsEmpty());  // hosts of another build
}

TEST(Warnings, ARackShortOfTrays) {
  Inventory inventory = make_preset("gb200-nvl72", {.hosts = 36}).inventory();
  inventory.hosts[20].nvlink_fabric_fault = "registration is in progress";
  const Topology topology(inventory);
  EXPECT_THAT(known(topology.summary().nvlink_domains), ElementsAre(72, 68, 4));
  EXPECT_THAT(warnings_of(topology),
              ElementsAre(StartsWith("nvlink-fabric node21: "),
                          StartsWith("short-rack node[19-20,22-36]: rack2 has 17 of 18")));
}

}  // namespace
}  // namespace weft::testing
