// Discovery of one host: hwloc replays a fixture, and /sys is a folder that the test fills.

#include <dlfcn.h>

#include <cstdlib>

#include "support/codec.h"
#include "tests/topology/helpers.h"
#include "topology/catalogue/presets.h"
#include "topology/discover/discover.h"
#include "topology/discover/network.h"
#include "topology/json.h"
#include "topology/model/affinity.h"
#include "topology/model/fields.h"
#include "topology/model/tiers.h"

namespace weft::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FakeHost : public ::testing::Test {
 protected:
  FakeHost() {
    ::setenv("HWLOC_XMLFILE", fixture_path("hwloc2.xml").c_str(), 1);
    ::setenv("STAND_IN_NVML", "mesh", 1);
    // Once it is loaded, its name means it.
    EXPECT_NE(::dlopen(STAND_IN_NVML_FOLDER "/libnvidia-ml.so.1", RTLD_NOW), nullptr);
    add_rdma("mlx5_1", "0000:15:00.0", "ib1");
    add_rdma("mlx5_0", "0000:25:00.0", "ib0");
  }
  ~FakeHost() override {
    for (const char* name : {"HWLOC_XMLFILE", "STAND_IN_NVML", "CUDA_VISIBLE_DEVICES"}) ::unsetenv(name);
  }

  void put(const std::string& folder,
           std::initializer_list<std::pair<const char*, const char*>> files) const {
    for (const auto& [name, content] : files) root.write(fmt::format("sys/{}/{}", folder, name), content);
  }

  void add_rdma(const std::string& name, const std::string& bus_id, const std::string& interface) const {
    const std::string function = "bus/pci/devices/" + bus_id;
    put(function, {{"vendor", "0x15b3"}, {"device", "0x1021"}});
    put(function, {{"current_link_speed", "32.0 GT/s PCIe"}, {"current_link_width", "16"}});
    put(function + "/net/" + interface, {{"mtu", "1500"}});
    put("class/net/" + interface, {{"type", "32"}});
    put("class/infiniband/" + name, {{"node_guid", "0000:0000:0000:0a01\n"},
                                     {"ports/1/link_layer", "InfiniBand\n"},
                                     {"ports/1/state", "4: ACTIVE\n"},
                                     {"ports/1/rate", "400 Gb/sec (4X NDR)\n"}});
    std::filesystem::create_symlink(root.path() / "sys" / function,
                                    root.path() / "sys/class/infiniband" / name / "device");
  }

  ScratchFolder root;
};

TEST_F(FakeHost, EachGpuGetsItsNearNicAndCpus) {
  ::setenv("CUDA_VISIBLE_DEVICES", "2", 1);
  const Topology topology(discover_host(GpuScope::all, root.path()));
  const Hardware& hardware = topology.hardware(0);
  EXPECT_THAT(nics_of_gpus(topology.type(0)), ElementsAre("mlx5_1", "mlx5_1", "mlx5_0", "mlx5_0"));
  EXPECT_EQ(hardware.distance(3, hardware.nic_device(0)), Distance::pcie_switch);
  EXPECT_EQ(hardware.known_nics()[0].model, "ConnectX-7");
  EXPECT_EQ(hardware.known_nics()[0].pci.link, PcieLink::of(32, 16));
  // The library and Weft's own reader agree.
  EXPECT_EQ(hardware.numa_nodes, parse(fixture("hwloc2.xml")).hardware(0).numa_nodes);
  EXPECT_EQ(hardware.caches, parse(fixture("hwloc2.xml")).hardware(0).caches);

  EXPECT_EQ(find_gpu(topology.host(0), "GPU-02ABCDEF-0000-0000-0000-000000000000"), 2);
  EXPECT_EQ(find_gpu(topology.host(0), "00000000:24:00.0"), 3);
  EXPECT_EQ(find_gpu(topology.host(0), "0000:25:00.0"), std::nullopt);
  EXPECT_THAT(topology.hardware(0).cpus_near(2), ElementsAre(2, 3));
}

TEST_F(FakeHost, WithoutGpusNicsArePlacedByTheirNumaNodes) {
  put("bus/pci/devices", {{"0000:15:00.0/numa_node", "0"}, {"0000:25:00.0/numa_node", "1"}});
  const Topology topology(discover_host(GpuScope::none, root.path()));
  EXPECT_EQ(topology.summary(), (Summary{.hosts = 1, .nics = 2}));
  EXPECT_TRUE(topology.hardware(0).bridges.empty());
  const std::vector<CpuList> bound{{0}, {2}};
  for (const int rank : {0, 1}) {
    const int nic = share_of_nics(topology.type(0), bound, rank).nics.at(0);
    EXPECT_EQ(affinity_of_nic(topology.type(0), nic).port.device, rank == 0 ? "mlx5_1" : "mlx5_0");
  }
}

TEST_F(FakeHost, WithoutTheDriverGpusComeFromThePciTree) {
  ::unsetenv("STAND_IN_NVML");
  const Topology topology(discover_host(GpuScope::all, root.path()));
  EXPECT_EQ(topology.summary(), (Summary{.hosts = 1, .gpus = 4, .nics = 2}));
  EXPECT_THAT(topology.inventory().notes, Contains(HasSubstr("NVLinks are unknown")));
}

TEST_F(FakeHost, ATrayLooksForAnImexChannel) {
  ::setenv("STAND_IN_NVML", "tray cluster=1", 1);
  EXPECT_EQ(discover_host(GpuScope::all, root.path()).hosts[0].imex_channel, false);
  root.write("dev/nvidia-caps-imex-channels/channel0", "");
  EXPECT_EQ(discover_host(GpuScope::all, root.path()).hosts[0].imex_channel, true);
}

TEST_F(FakeHost, PortsBondsAndGids) {
  put("module/nvidia_peermem", {{"version", "1"}});
  put("class/infiniband/mlx5_1/ports/1", {{"state", "1: DOWN"}, {"rate", "40 Gb/sec (4X QDR)"}});
  add_rdma("mlx5_bond_0", "0000:30:00.0", "eth0");
  put("class/infiniband/mlx5_bond_0/ports/1", {{"link_layer", "Ethernet"},
                                               {"gids/0", "0000:0000:0000:0000:0000:ffff:c000:0201"},
                                               {"gid_attrs/types/0", "IB/RoCE v1"},
                                               {"gids/1", "fe80:0000:0000:0000:0000:0000:0000:0001"},
                                               {"gid_attrs/types/1", "RoCE v2"},
                                               {"gids/3", "0000:0000:0000:0000:0000:ffff:c000:0201"},
                                               {"gid_attrs/types/3", "RoCE v2"},
                                               {"gid_attrs/ndevs/3", "bond0"}});
  put("class/net/bond0", {{"type", "1"}, {"bonding/slaves", "eth0 eth1"}, {"speed", "800000"}});
  put("class/net/eth1", {{"type", "1"}, {"bonding_slave/state", "active"}});
  put("class/net/docker0", {{"type", "1"}, {"bridge/stp_state", "0"}});
  put("class/net/eno1", {{"type", "1"}, {"device/x", ""}, {"speed", "25000"}, {"mtu", "9000"}});

  const NetworkDevices found = list_network_devices(root.path());
  ASSERT_EQ(found.nics.size(), 4);
  EXPECT_EQ(found.nics[0].gpu_direct, true);
  EXPECT_THAT(found.nics[0].ports,
              ElementsAre(Port{"mlx5_0", 1, "ib0", Network::infiniband, PortState::up, 400}));
  EXPECT_THAT(found.nics[1].ports,
              ElementsAre(Port{"mlx5_1", 1, "ib1", Network::infiniband, PortState::down}));
  EXPECT_THAT(
      found.nics[2].ports,
      ElementsAre(
          Port{"mlx5_bond_0", 1, "bond0", Network::ethernet, PortState::up, 800, {}, 3, {"eth0", "eth1"}}));
  EXPECT_EQ(found.addresses[2].roce_v2_gid, "::ffff:192.0.2.1");
  EXPECT_THAT(found.nics[3].ports,
              ElementsAre(Port{"eno1", 1, "eno1", Network::ethernet, PortState::up, 25, 9000}));
}

// On a GB200 tray, two NICs are equally near to each of two GPUs.
TEST(Rails, AFailedNicKeepsItsNumberAndASpareOneHasNone) {
  const Hardware tray = make_preset("gb200-nvl72").hardware(0);
  const auto type_with = [&](const std::vector<Nic>& nics) {
    Hardware hardware = tray;
    hardware.nics = nics;
    return HostType(std::make_shared<const Hardware>(hardware));
  };
  for (int failed = 0; failed < 4; ++failed) {
    std::vector<Nic> nics = tray.known_nics();
    nics[failed].ports[0].state = PortState::down;
    EXPECT_THAT(type_with(nics).rails, ElementsAre(0, 1, 2, 3));
    EXPECT_EQ(type_with(nics).nic_of_gpu[failed], failed ^ 1);
  }

  std::vector<Nic> nics = tray.known_nics();
  nics.push_back(nics[0]);
  nics[0].ports[0].state = PortState::down;
  EXPECT_THAT(type_with(nics).rails, ElementsAre(1, 4, 2, 3)) << "a fifth card stands in";
  nics.pop_back();
  nics[0].pci.bus_id = "0000:03:00.0";
  nics[1].pci.bus_id = "0000:03:00.1";
  EXPECT_THAT(type_with(nics).rails, ElementsAre(1, 2, 3)) << "a working card's other port has no cable";
}

TEST(Affinity, NamesTheDeviceAsUcxDoes) {
  const Topology dgx = make_preset("dgx-h100");
  EXPECT_EQ(affinity_of_nic(dgx.type(0), dgx.type(0).nic_of_gpu[5].value_or(0)).ucx_device, "mlx5_9:1");
  Hardware plain;
  plain.nics = {{.name = "eth0", .rdma = false, .ports = {{.device = "eth0", .interface = "eth0"}}}};
  EXPECT_EQ(affinity_of_nic(HostType(std::make_shared<const Hardware>(plain)), 0).ucx_device, "eth0");
}

TEST(Affinity, EightRanksTakeAllEightRailsHoweverTheyAreBound) {
  const Topology dgx = make_preset("dgx-h100");
  const std::vector<CpuList> in_blocks{{0}, {1}, {2}, {3}, {60}, {61}, {62}, {63}};
  const std::vector<CpuList> cyclic{{0}, {60}, {1}, {61}, {2}, {62}, {3}, {63}};
  for (const std::vector<CpuList>& bound : {in_blocks, cyclic, std::vector<CpuList>(8, {0, 60})}) {
    std::vector<int> taken;
    for (int rank = 0; rank < 8; ++rank) {
      const NicShare share = share_of_nics(dgx.type(0), bound, rank);
      ASSERT_EQ(share.nics.size(), share.sharers);
      taken.push_back(share.nics[share.turn]);
      EXPECT_FALSE(cpus_in_both(bound[rank], affinity_of_nic(dgx.type(0), taken.back()).cpus).empty());
    }
    EXPECT_THAT(taken, ::testing::UnorderedElementsAreArray(dgx.type(0).rails));
  }
  EXPECT_EQ(share_of_nics(dgx.type(0), std::span(cyclic).first(2), 1).sharers, 1);
}

TEST(Affinity, RailsAreAllOnOneNetwork) {
  const auto rails_of = [](std::initializer_list<std::pair<Network, double>> ports) {
    std::vector<Nic> nics;
    for (const auto& [network, rate] : ports)
      nics.push_back({.rdma = true, .ports = {{.network = network, .gbit_per_s = rate}}});
    return HostType(std::make_shared<const Hardware>(Hardware{.nics = nics})).rails;
  };
  EXPECT_THAT(rails_of({{Network::ethernet, 400}, {Network::infiniband, 400}}), ElementsAre(1));
  EXPECT_THAT(rails_of({{Network::ethernet, 400}, {Network::infiniband, 400}, {Network::ethernet, 400}}),
              ElementsAre(0, 2));
}

TEST(StartUp, HardwareTravelsWhole) {
  for (const char* preset : {"gb200-nvl72", "dgx-1"}) {
    const Hardware hardware = *make_preset(preset).host(0).hardware;
    EXPECT_EQ(decoded<Hardware>(encoded(hardware)), hardware) << preset;
  }
}

}  // namespace
}  // namespace weft::testing
