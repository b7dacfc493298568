#include <map>
#include <set>

#include "tests/topology/helpers.h"
#include "topology/json.h"
#include "topology/read/merge.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Readers, EveryOneHostFormatGivesTheSameMachine) {
  for (const std::string name : {"nccl.xml", "hwloc1.xml", "hwloc2.xml", "hwloc3.xml", "nvidia-smi.txt"}) {
    SCOPED_TRACE(name);
    const Topology topology = parse(fixture(name));
    const Hardware& hardware = topology.hardware(0);
    Summary expected{.hosts = 1, .gpus = 4, .nics = 2};
    if (name != "hwloc1.xml") {
      expected.nvlink_domains = {4};
      EXPECT_EQ(hardware.direct_nvlinks(3, 1), 6);
    }
    EXPECT_EQ(topology.summary(), expected);
    EXPECT_EQ(topology.host(0).name, name.starts_with("hwloc") ? "node1" : "");
    EXPECT_THAT(nics_of_gpus(topology.type(0)), ElementsAre("mlx5_1", "mlx5_1", "mlx5_0", "mlx5_0"));
    EXPECT_THAT(hardware.cpus_near(2), ElementsAre(2, 3));
    EXPECT_EQ(hardware.distance(0, hardware.nic_device(topology.type(0).rails[0])), Distance::pcie_switch);
    EXPECT_EQ(hardware.distance(0, hardware.nic_device(topology.type(0).rails[1])), Distance::system);
    if (name == "nvidia-smi.txt") continue;
    EXPECT_EQ(hardware.known_gpus()[0].model, "H100 SXM");
    EXPECT_EQ(hardware.known_nics()[0].model, "ConnectX-7");
    EXPECT_EQ(hardware.pcie_gbyte_per_s(0), 63.02);
  }
}

TEST(Readers, WhatAFileDoesNotSayIsUnknown) {
  const Topology hint =
      parse(R"(<system><cpu numaid="0"><pci busid="0001:00:00.0" class="0x030200"/></cpu></system>)");
  EXPECT_EQ(hint.summary(), (Summary{.hosts = 1, .gpus = 1}));
  const Topology pcie_only = parse("GPU0 GPU1\nGPU0 X PHB\nGPU1 PHB X\n");
  EXPECT_EQ(pcie_only.summary(), (Summary{.hosts = 1, .gpus = 2, .nvlink_domains = std::vector<int>()}));
}

TEST(Readers, AnUnknownGpuKeepsWhatItReports) {
  const Topology topology = parse(replace_all(fixture("hwloc2.xml"), "10de:2330", "10de:7777"));
  const Hardware& hardware = topology.hardware(0);
  EXPECT_EQ(hardware.known_gpus()[0].pci.id, "10de:7777");
  EXPECT_EQ(hardware.direct_nvlinks(0, 1) * known(hardware.known_gpus()[0].nvlink_gbyte_per_s), 150);
}

// One NUMA node with two GPUs.
Topology nccl_host(const std::string& rest) {
  return parse(R"(<system><cpu numaid="0"><pci busid="0000:01:00.0" class="0x030200"/>
                  <pci busid="0000:02:00.0" class="0x030200"/>)" +
               rest + "</cpu></system>");
}

std::string nccl_net(const char* name, int64_t speed, int port, int guid) {
  return fmt::format(R"(<net name="{}" speed="{}" port="{}" guid="{}"/>)", name, speed, port, guid);
}

std::string nccl_nic(const char* pci_class, const std::string& nets) {
  return fmt::format(
      R"(<pci busid="0000:09:00.0" class="{}" vendor="0x1111" device="0x2222"><nic>{}</nic></pci>)",
      pci_class, nets);
}

TEST(Readers, NcclsNetsAreOneAdapterOnlyIfTheyShareAGuid) {
  const std::string nets = nccl_net("slow0", 100'000, 1, 7) + nccl_net("slow1", 100'000, 2, 7) +
                           nccl_net("fast0", 200'000, 1, 8) + nccl_net("fast1", 200'000, 1, 9);
  const Topology sandbox = nccl_host(nccl_nic("0x060000", nets));
  EXPECT_EQ(sandbox.summary().nics, 3);
  EXPECT_THAT(nics_of_gpus(sandbox.type(0)), ElementsAre("fast0", "fast1"));
  EXPECT_EQ(sandbox.hardware(0).known_nics()[0].pci, Pci{.numa_node = 0});
  EXPECT_TRUE(find_warnings(sandbox).empty());

  const Topology card = nccl_host(nccl_nic("0x020700", nets));
  EXPECT_EQ(card.summary().nics, 3);
  EXPECT_EQ(merge(card.hardware(0), card.hardware(0)), card.hardware(0));
}

TEST(Readers, NcclsStandInSpeedMakesNoRail) {
  const std::string tunnels =
      "<nic>" + nccl_net("veth0", 10'000, 0, 1) + nccl_net("docker0", 10'000, 0, 2) + "</nic>";
  const std::string real = nccl_nic("0x020000", nccl_net("eno1", 2'500, 0, 0));
  const Topology host = nccl_host(tunnels + real);
  ASSERT_EQ(host.summary().nics, 1);
  EXPECT_EQ(host.hardware(0).known_nics()[0].gbit_per_s(), 2.5);
  EXPECT_THAT(host.inventory().notes, ElementsAre(HasSubstr("docker0,veth0")));

  const Topology bonded = nccl_host(tunnels + real + "<nic>" + nccl_net("bond0", 50'000, 0, 3) + "</nic>");
  EXPECT_THAT(nics_of_gpus(bonded.type(0)), ElementsAre("bond0", "bond0"));
  const Topology container = nccl_host(tunnels);
  EXPECT_THAT(nics_of_gpus(container.type(0)), ElementsAre("veth0", "veth0"));
  EXPECT_EQ(container.hardware(0).known_nics()[0].gbit_per_s(), std::nullopt);
}

TEST(Readers, ASpeedInAnotherUnitIsUnknown) {
  for (const int64_t speed : {int64_t{100'000'000}, int64_t{100'000'000'000}}) {
    const Topology host = nccl_host(nccl_nic("0x020000", nccl_net("hsn0", speed, 1, 0)));
    EXPECT_EQ(host.hardware(0).known_nics().at(0).gbit_per_s(), std::nullopt);
    EXPECT_THAT(host.inventory().notes, ElementsAre(HasSubstr("cannot be in Mb/s")));
  }
}

TEST(Readers, SwitchesThatShareANameAreToldApartByGuid) {
  const auto names = [](const char* description) {
    const Topology topology =
        parse(fmt::format("SW 1 1 0x00000000000000e1 4x EDR - SW 2 1 0x00000000000000f2 ( '{0}' - '{0}' )\n"
                          "SW 2 1 0x00000000000000f2 4x EDR - SW 1 1 0x00000000000000e1 ( '{0}' - '{0}' )\n",
                          description));
    return std::vector{topology.fabric().switches.at(0).name, topology.fabric().switches.at(1).name};
  };
  EXPECT_THAT(names("Quantum Mellanox Technologies"),
              ElementsAre("S-00000000000000e1", "S-00000000000000f2"));
  EXPECT_THAT(names("top"), ElementsAre("top S-00000000000000e1", "top S-00000000000000f2"));
}

TEST(Readers, ASlurmLeafMayBeEmpty) {
  const Topology yaml = parse(
      "- topology: t\n  tree:\n    switches:\n      - switch: spare\n"
      "      - {switch: used, nodes: 'n[1-3]'}\n      - {switch: top, children: 'spare,used'}\n");
  EXPECT_EQ(yaml.summary(), (Summary{.hosts = 3, .switches = 3}));
  EXPECT_THAT(yaml.inventory().notes, ElementsAre("switch spare on line 4 has no nodes"));
  EXPECT_EQ(
      parse("SwitchName=spare Level=0\nSwitchName=used Nodes=n[1-3]\nSwitchName=top Switches=spare,used")
          .fabric(),
      yaml.fabric());
  EXPECT_THAT(refusal([] { parse("SwitchName=used Nodes=n1\nSwitchName=spare"); }),
              HasSubstr("line 2: switch spare has neither"));
}

TEST(Readers, IbnetdiscoverInBothForms) {
  for (const char* name : {"ibnetdiscover.txt", "ibnetdiscover-ports.txt"}) {
    SCOPED_TRACE(name);
    const Topology topology = parse(fixture(name));
    EXPECT_EQ(topology.summary(), (Summary{.hosts = 4, .switches = 4}));
    const Fabric& fabric = topology.fabric();
    EXPECT_EQ(fabric.cables.size(), 13);
    EXPECT_EQ(std::ranges::count_if(fabric.adapters, &Adapter::is_aggregation_node), 1);
    for (const Switch& each : fabric.switches) EXPECT_EQ(each.level, each.name.starts_with("leaf") ? 1 : 2);
    EXPECT_EQ(fabric.switches[topology.uplinks(2)[1].attachment.network_switch].name, "leaf1");
    // Four hosts over two uplinks; the aggregation node does not count.
    for (const auto& pod : topology.switch_levels()[0].pods) EXPECT_EQ(pod.oversubscription(), 2);
  }
}

TEST(Readers, SlurmTreesAndBlocks) {
  const Topology tree = parse(fixture("slurm-tree.conf"));
  EXPECT_EQ(tree.summary(), (Summary{.hosts = 9, .switches = 3}));
  EXPECT_EQ(tree.host(7).name, "rack2-gpu09");
  EXPECT_EQ(tree.fabric().switches[tree.uplinks(7)[0].attachment.network_switch].name, "leaf1");

  const Topology blocks = parse(fixture("slurm-block.conf"));
  EXPECT_EQ(blocks.summary(), Summary{.hosts = 35});
  EXPECT_EQ(blocks.host(34).block, "rack2");
  EXPECT_THAT(blocks.inventory().block_sizes, ElementsAre(18, 36));

  const std::string yaml = fixture("slurm.yaml");
  EXPECT_EQ(parse(yaml).summary(), (Summary{.hosts = 4, .switches = 3}));
  EXPECT_EQ(read_inventory(yaml, "racks").hosts[3].block, "rack2");
  EXPECT_THAT(refusal([&] { read_inventory(yaml, "rings"); }), HasSubstr("only racks, cabling"));
}

TEST(Readers, ScontrolGivesTheSameAsTheFileBehindIt) {
  EXPECT_EQ(parse("SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]\n"
                  "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-2] Switches=a\n"),
            parse("SwitchName=a Nodes=n[1-2]\nSwitchName=top Switches=a\n"));
  EXPECT_EQ(parse("BlockName=a BlockIndex=0 Nodes=n[1-2] BlockSize=2\n"
                  "BlockName=b BlockIndex=1 Nodes=n[3-4] BlockSize=2\n"
                  "AggregatedBlock=a,b BlockIndex=2 Nodes=n[1-4] BlockSize=4\n"),
            parse("BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[3-4]\n"));
}

TEST(Readers, AHundredThousandHostsAreWithinTheLimits) {
  EXPECT_EQ(parse("SwitchName=all Nodes=rack[001-500]-node[001-200]").host_count(), 100'000);
}

// weft.json is what version 1 of the format wrote for these sources.
TEST(Merge, FilesOfOneClusterBecomeOneTopology) {
  const Topology merged = read_topology({fixture_path("ibnetdiscover.txt"), fixture_path("nccl.xml"),
                                         fixture_path("hwloc2.xml"), fixture_path("nvidia-smi.txt")});
  EXPECT_EQ(merged.summary(), (Summary{4, 16, 8, 4, {{4, 4, 4, 4}}}));
  EXPECT_EQ(merged.hardware(0).caches.size(), 1);
  EXPECT_EQ(merged.hardware(0).known_nics()[0].gbit_per_s(), 400);
  for (int host = 0; host < 4; ++host) {
    const Uplink& first = merged.uplinks(host)[0];
    EXPECT_EQ(first.rail, 0);
    EXPECT_EQ(merged.fabric().switches[first.attachment.network_switch].name, "leaf1");
  }
  EXPECT_EQ(parse(fixture("weft.json")), merged);
}

TEST(Merge, BlocksOfUnknownGpusAreNotTakenForRacksAndANoteSaysSo) {
  const ScratchFolder folder;
  const std::string tray = folder.write("tray",
                                        "     GPU0 GPU1 GPU2\n"
                                        "GPU0 X    NV18 NV18\n"
                                        "GPU1 NV18 X    NV18\n"
                                        "GPU2 NV18 NV18 X\n");
  const Topology merged = read_topology({fixture_path("slurm-block.conf"), tray});
  EXPECT_EQ(merged.nvlink_domains().size(), 35);
  EXPECT_THAT(merged.inventory().notes, ::testing::Contains(HasSubstr("not taken for NVLink domains")));
}

TEST(Merge, AFileGivenTwiceAddsNothing) {
  for (const char* name : kFixtures) {
    const Topology once = read_topology({fixture_path(name)});
    const Topology twice = read_topology({fixture_path(name), fixture_path(name)});
    EXPECT_EQ(twice.summary(), once.summary()) << name;
    EXPECT_EQ(twice.fabric(), once.fabric()) << name;
  }
}

TEST(Merge, AnAdapterGoesToTheHostThatReportsItsGuid) {
  const ScratchFolder folder;
  const std::string fabric =
      folder.write("fabric", replace_all(fixture("ibnetdiscover.txt"), "node1 ", "localhost "));
  const Topology merged = read_topology({fixture_path("hwloc2.xml"), fabric});
  EXPECT_EQ(merged.host_count(), 4);
  EXPECT_EQ(merged.uplinks(0).size(), 2);
}

TEST(Merge, DifferentMachinesNeedNames) {
  const ScratchFolder folder;
  const std::string small = folder.write("small", "GPU0 GPU1\nGPU0 X PHB\nGPU1 PHB X\n");
  const std::string large = fixture_path("nccl.xml");
  EXPECT_THAT(
      refusal([&] { read_topology({small, large}); }),
      HasSubstr("one has 2 GPUs and the other 4. For files of different hosts, write --from HOST=FILE"));
  const Topology named = read_topology({"login=" + small, "node[1-3]=" + large});
  EXPECT_EQ(named.summary().gpus, 14);
  EXPECT_EQ(named.types().size(), 2);
}

// The columns of EXPECTED.tsv.
std::map<std::string_view, std::string> facts_of(const Topology& topology) {
  const auto count = [](std::optional<size_t> number) { return number ? std::to_string(*number) : "-"; };
  const auto list = [](const std::vector<int>& sizes) {
    std::string text;
    for (const int size : sizes) text = join({text, std::to_string(size)}, ",");
    return text.empty() ? "none" : text;
  };
  const auto unless_none = [&](size_t number) { return number > 0 ? count(number) : "-"; };
  std::vector<int> blocks;
  std::map<std::string, size_t> place;
  for (const Host& host : topology.inventory().hosts) {
    if (host.block.empty()) continue;
    if (place.try_emplace(host.block, blocks.size()).second) blocks.push_back(0);
    ++blocks[place[host.block]];
  }
  const Summary summary = topology.summary();
  const bool one_host = summary.hosts == 1 && !summary.switches;
  return {{"gpus", count(summary.gpus)},
          {"nics", count(summary.nics)},
          {"numa_nodes", unless_none(one_host ? topology.hardware(0).numa_nodes.size() : 0)},
          {"nvlink_domains", summary.nvlink_domains ? list(*summary.nvlink_domains) : "-"},
          {"hosts", one_host ? "-" : count(summary.hosts)},
          {"hcas", unless_none(topology.fabric().adapters.size())},
          {"switches", count(summary.switches)},
          {"links", unless_none(topology.fabric().cables.size())},
          {"blocks", blocks.empty() ? "-" : list(blocks)}};
}

TEST(Samples, GiveTheExpectedFactsAndReadBackEqual) {
  SKIP_WITHOUT_SAMPLES();
  const std::string table = read_text_file(std::string(kSamples) + "EXPECTED.tsv");
  const std::vector<std::string_view> rows = split(table, "\n");
  const std::vector<std::string_view> columns = split(rows.front(), "\t");
  int checked = 0;
  for (const std::string_view row : std::span(rows).subspan(1)) {
    const std::vector<std::string_view> cells = split(row, "\t");
    if (cells[0].starts_with("other/")) continue;
    SCOPED_TRACE(cells[0]);
    const Topology topology = read_topology({kSamples + std::string(cells[0])});
    auto facts = facts_of(topology);
    // The table does not count an aggregation node that has a cable but no record.
    if (cells[0].ends_with("quantum-hdr-faked.txt"))
      facts["hcas"] = std::to_string(
          std::ranges::count(topology.fabric().adapters, false, &Adapter::is_aggregation_node));
    for (size_t column = 1; columns[column] != "notes"; ++column)
      EXPECT_EQ(facts.at(columns[column]), cells[column]) << columns[column];
    EXPECT_EQ(parse(to_json(topology)), topology);
    ++checked;
  }
  EXPECT_GE(checked, 38);
}

}  // namespace
}  // namespace weft::testing
