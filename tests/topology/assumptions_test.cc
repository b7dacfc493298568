// What a file does not say stays unknown in the topology, and a plan that needs it is marked and has a note.

#include "tests/topology/helpers.h"
#include "topology/catalogue/presets.h"
#include "topology/json.h"
#include "topology/model/tiers.h"
#include "topology/read/assumption_notes.h"
#include "topology/read/merge.h"

namespace weft::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The files are given as their text. The first describes the hosts.
Topology read_texts(const std::vector<std::string>& texts, const std::string& hosts = "") {
  const ScratchFolder folder;
  std::vector<std::string> sources;
  sources.reserve(texts.size());
  for (const std::string& text : texts) sources.push_back(folder.write(std::to_string(sources.size()), text));
  if (!hosts.empty()) sources.front().insert(0, hosts + "=");
  return read_topology(sources);
}

Tiers tiers_of_all_gpus(const Topology& topology) {
  return {topology, MemoryKind::gpu, fill_hosts(topology, known(topology.summary().gpus))};
}

// Four GPUs, as lstopo shows them without NVML.
std::string lstopo_of(const char* pci_id, const char* link_speed = "63.015385") {
  std::string gpus;
  for (int bus = 1; bus <= 4; ++bus) {
    gpus += fmt::format(
        R"(<object type="PCIDev" pci_busid="0000:0{}:00.0" pci_type="0302 [{}] [0000:0000] a1" pci_link_speed="{}"/>)",
        bus, pci_id, link_speed);
  }
  return R"(<topology version="2.0"><object type="Machine" cpuset="0x1">)" + gpus + "</object></topology>";
}

constexpr const char* kH100Sxm = "10de:2330";
constexpr const char* kH100Pcie = "10de:2331";
constexpr const char* kL40s = "10de:26b9";

TEST(Assumptions, AnSxmPartHasItsNvlinks) {
  const Topology topology = read_texts({lstopo_of(kH100Sxm)});
  EXPECT_FALSE(topology.summary().nvlink_domains);
  const Tiers tiers = tiers_of_all_gpus(topology);
  ASSERT_EQ(tiers.size(), 1);
  EXPECT_EQ(std::tuple(tiers[0].link, tiers[0].gbyte_per_s, tiers[0].rate_is_assumed),
            std::tuple(LinkKind::nvlink_switch, 450, true));
  EXPECT_THAT(topology.inventory().notes, ElementsAre(HasSubstr("each H100 SXM has 18 NVLinks")));
}

TEST(Assumptions, PcieIsAFactOnlyWhereThereCanBeNoNvlink) {
  for (const std::string id : {kH100Pcie, "10de:7777", kL40s}) {
    const Topology topology = read_texts({lstopo_of(id.c_str())});
    const Tier tier = tiers_of_all_gpus(topology)[0];
    EXPECT_EQ(std::tuple(tier.link, tier.gbyte_per_s, tier.rate_is_assumed),
              std::tuple(LinkKind::pcie, 63.02, id != kL40s));
    EXPECT_EQ(join(topology.inventory().notes, "").find("talk over PCIe") != std::string::npos, id != kL40s);
  }
}

TEST(Assumptions, GoWhenAnotherFileAnswersThem) {
  const Topology saved = read_texts({lstopo_of(kH100Sxm)});
  EXPECT_EQ(read_texts({to_json(saved)}), saved);
  EXPECT_THAT(merge({saved.inventory(), Inventory()}).notes, IsEmpty());
  const Topology merged = read_texts({to_json(saved), fixture("nvidia-smi.txt")});
  EXPECT_THAT(merged.inventory().notes, ::testing::Not(Contains(HasSubstr("plans assume"))));
  const Tier tier = tiers_of_all_gpus(merged)[0];
  EXPECT_EQ(std::pair(tier.link, tier.rate_is_assumed), std::pair(LinkKind::nvlink_mesh, false));
}

TEST(Assumptions, AnIdleGpusLinkSpeedIsNotItsRate) {
  // PCIe 1 x8 and x16, PCIe 2 x16, and none: the model has PCIe 4.
  for (const auto& [seen, planned] :
       {std::pair("2.000000", 15.75), {"4.000000", 31.51}, {"8.000000", 31.51}, {"0.000000", 31.51}}) {
    const Topology topology = read_texts({lstopo_of(kL40s, seen)});
    const Tier tier = tiers_of_all_gpus(topology)[0];
    EXPECT_EQ(std::pair(tier.gbyte_per_s, tier.rate_is_assumed), std::pair(planned, true)) << seen;
    EXPECT_THAT(topology.inventory().notes, ElementsAre(HasSubstr("for a GPU's PCIe link")));
  }
  // PCIe 3 x4 is a narrow slot, and a file that saw the GPUs busy wins in either order.
  const std::string narrow = lstopo_of(kL40s, "3.938462");
  const std::string idle = lstopo_of(kL40s, "1.000000");
  for (const auto& files : {std::vector{narrow}, {narrow, idle}, {idle, narrow}}) {
    const Tier tier = tiers_of_all_gpus(read_texts(files))[0];
    EXPECT_EQ(std::pair(tier.gbyte_per_s, tier.rate_is_assumed), std::pair(3.94, false));
  }
}

TEST(Assumptions, TraysShareNvlinkOnlyInAKnownRack) {
  const std::string tray = lstopo_of("10de:2941");
  const Topology loose = read_texts({tray}, "t[1-4]");
  EXPECT_TRUE(is_scale_out(tiers_of_all_gpus(loose)[1].link));
  EXPECT_THAT(loose.inventory().notes, Contains(HasSubstr("NVLink ends at a tray")));

  const Tier rack = tiers_of_all_gpus(
      read_texts({tray, "BlockName=a Nodes=t[1-2]\nBlockName=b Nodes=t[3-4]\n"}, "t[1-4]"))[1];
  EXPECT_EQ(std::tuple(rack.link, rack.groups, rack.gbyte_per_s, rack.rate_is_assumed),
            std::tuple(LinkKind::nvlink_multi_host, 2, 900, true));
}

TEST(Assumptions, AMatrixGivesNoRates) {
  const Topology topology = read_texts({fixture("nvidia-smi.txt")}, "a,b");
  for (const Tier& tier : tiers_of_all_gpus(topology)) EXPECT_TRUE(tier.rate_is_assumed);
  EXPECT_THAT(topology.inventory().notes,
              ElementsAre(HasSubstr("memory rate"), HasSubstr("25 GB/s for each NVLink"),
                          HasSubstr("200 Gb/s for an RDMA NIC"), HasSubstr("assume InfiniBand"),
                          HasSubstr("not oversubscribed")));
}

TEST(Assumptions, APresetNeedsNone) {
  for (const Preset& preset : Catalogue::standard().presets) {
    const Topology topology = note_assumptions(make_preset(preset.name, {.hosts = 3}));
    EXPECT_THAT(topology.inventory().notes, IsEmpty()) << preset.name;
    for (const Tier& tier : tiers_of_all_gpus(topology)) EXPECT_FALSE(tier.rate_is_assumed) << preset.name;
  }
}

}  // namespace
}  // namespace weft::testing
