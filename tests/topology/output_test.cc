#include "tests/harness/process.h"
#include "tests/topology/helpers.h"
#include "topology/catalogue/presets.h"
#include "topology/host_list.h"
#include "topology/json.h"
#include "topology/write/writers.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(Json, EveryPresetAndFixtureReadsBackEqual) {
  for (const Preset& preset : Catalogue::standard().presets) {
    const Topology topology = make_preset(preset.name, {.hosts = 20});
    EXPECT_EQ(parse(to_json(topology)), topology) << preset.name;
  }
  for (const char* name : kFixtures) {
    const Topology topology = parse(fixture(name));
    EXPECT_EQ(parse(to_json(topology)), topology) << name;
  }
}

TEST(Text, HasTheTreeAndTheMatrix) {
  const std::string text = to_text(parse(fixture("nccl.xml")));
  EXPECT_THAT(text, HasSubstr("  NUMA node 1, CPUs 2-3\n"
                              "  └─ PCIe switch  (0000:21:00.0, PCIe 5 x16)\n"
                              "     ├─ GPU2  H100 SXM, uses mlx5_0  (0000:23:00.0, PCIe 5 x16)\n"));
  EXPECT_THAT(text, HasSubstr("        GPU0 GPU1 GPU2 GPU3 mlx5_1 mlx5_0\n"
                              "  GPU0  X    NV6  NV6  NV6  PIX*   SYS\n"));
}

TEST(Text, CountsAFabricsRails) {
  EXPECT_THAT(to_text(parse(fixture("ibnetdiscover.txt"))), HasSubstr("4 hosts on 2 rails, node[1-4]"));
}

TEST(Text, LeavesOutBridgesThatLeadToNothingShown) {
  const std::string text = to_text(parse(R"(<system><cpu numaid="0">
    <pci busid="0000:01:00.0" class="0x060400"><pci busid="0000:02:00.0" class="0x030200"/></pci>
    <pci busid="0000:03:00.0" class="0x060400"/></cpu></system>)"));
  EXPECT_THAT(text, HasSubstr("└─ PCIe switch  (0000:01:00.0)"));
  EXPECT_THAT(text, ::testing::Not(HasSubstr("0000:03:00.0")));
}

TEST(Slurm, RailsBecomeOneSwitchAndRacksBlocks) {
  EXPECT_EQ(to_slurm(parse(fixture("ibnetdiscover.txt"))),
            "# For TopologyPlugin=topology/tree\n"
            "SwitchName=leaf0 Nodes=node[1-4]\n"
            "SwitchName=spine0 Switches=leaf0\n");
  EXPECT_EQ(to_slurm(make_preset("gb200-nvl72", {.hosts = 36})),
            "# For TopologyPlugin=topology/block\n"
            "BlockName=rack1 Nodes=node[01-18]\n"
            "BlockName=rack2 Nodes=node[19-36]\n"
            "BlockSizes=18\n");
  const Topology three_levels = parse(to_slurm(make_preset("dgx-h100", {.hosts = 1000})));
  EXPECT_EQ(three_levels.host_count(), 1000);
  EXPECT_EQ(three_levels.switch_levels().back().pods.size(), 1);
  EXPECT_THAT(refusal([] { to_slurm(parse(fixture("nccl.xml"))); }), HasSubstr("no named host"));
}

TEST(HostLists, FoldAndExpandAgain) {
  for (const char* list : {"login,n[08-11,13]", "n[9-11]", "a1b[1-2],a2b1", "n[1-2,01]"})
    EXPECT_EQ(fold_host_list(expand_host_list(list, 100)), list);
}

TEST(Command, KeepsJsonAloneOnStandardOutputAndHasItsExitCodes) {
  const std::string short_rack = fixture_path("slurm-block.conf");
  const Outcome warned = run({kWeft, "topo", "--from", short_rack, "--format", "json"});
  EXPECT_EQ(warned.status, 0);
  EXPECT_THAT(
      warned.out,
      HasSubstr(R"("summary": {"hosts":35,"gpus":null,"nics":null,"switches":null,"nvlink_domains":null})"));
  EXPECT_THAT(warned.out, HasSubstr(R"("kind":"short-rack")"));
  EXPECT_EQ(Topology(from_json(warned.out)).host_count(), 35);
  EXPECT_THAT(warned.err, HasSubstr("rack2 has 17 of 18 trays"));
  EXPECT_EQ(run({kWeft, "topo", "--from", short_rack, "--strict"}).status, 1);

  const Outcome preset =
      run({kWeft, "topo", "--preset", "hgx-b200", "--hosts", "3", "--network", "ethernet", "--strict"});
  EXPECT_EQ(preset.status, 0);
  EXPECT_THAT(preset.out, StartsWith("3 hosts, 24 GPUs"));
  EXPECT_THAT(preset.out, HasSubstr("Spectrum-X"));

  const ScratchFolder folder;
  const std::string bad = folder.write("bad.conf", "SwitchName=s Nodes=a\nSwitchName=t \x1b]0;x\a\n");
  const Outcome refused = run({kWeft, "topo", "--from", bad, "--format", "json"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.err, HasSubstr(bad + ": line 2: "));
  EXPECT_THAT(refused.err, Not(HasSubstr("\x1b")));
}

TEST(Command, TakesAUsersCatalogue) {
  const ScratchFolder folder;
  const std::string mine =
      folder.write("mine.json", R"({"version": 1, "gpus": [{"name": "X900", "pci_ids": ["10de:7777"]}]})");
  const std::string host = folder.write("host.xml", replace_all(fixture("nccl.xml"), "0x2330", "0x7777"));
  EXPECT_THAT(run({kWeft, "topo", "--from", host}).out, HasSubstr("GPU0  10de:7777"));
  EXPECT_THAT(run({kWeft, "topo", "--from", host}, {"WEFT_CATALOGUE=" + mine}).out, HasSubstr("GPU0  X900"));
}

}  // namespace
}  // namespace weft::testing
