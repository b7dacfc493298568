#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "support/error.h"
#include "topology/catalogue/presets.h"
#include "topology/model/tiers.h"

namespace weft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tiers gpu_tiers(const Topology& topology, int ranks) {
  return {topology, MemoryKind::gpu, fill_hosts(topology, ranks)};
}

TEST(Presets, AnNvl72RackHasItsTraysCpusGpusAndSwitchTrays) {
  for (const char* name : {"gb200-nvl72", "GB300-NVL72"}) {
    const Topology rack = make_preset(name);
    EXPECT_EQ(rack.host_count(), 18);
    EXPECT_EQ(rack.types().size(), 1U);
    EXPECT_EQ(rack.hardware(0).packages.size(), 2U);
    EXPECT_EQ(rack.hardware(0).rack_switch_trays, 9);
    EXPECT_EQ(rack.summary().nvlink_domains, std::vector{72});
  }
  EXPECT_EQ(make_preset("gb200-superpod").summary().nvlink_domains, std::vector(8, 72));
  EXPECT_EQ(make_preset("gb200-nvl72", {.ranks = 81}).summary().nvlink_domains, (std::vector{72, 12}));
}

TEST(Presets, HostsHaveTheirDomains) {
  for (const char* name : {"dgx-1", "dgx-a100", "hgx-a100", "dgx-h100", "hgx-h200", "dgx-b200"}) {
    EXPECT_EQ(make_preset(name, {.hosts = 2}).summary().nvlink_domains, (std::vector{8, 8})) << name;
  }
  EXPECT_EQ(make_preset("l40s-pcie").summary().nvlink_domains, std::vector<int>{});
  EXPECT_EQ(make_preset("gh200", {.hosts = 3}).summary().gpus, 3);
  EXPECT_THAT([] { make_preset("dgx-z"); }, ThrowsMessage<Failure>(HasSubstr("dgx-h100")));
  EXPECT_THROW(make_preset("dgx-h100", {.hosts = 0}), Failure);
  EXPECT_THROW(make_preset("dgx-h100", {.hosts = kMaxPresetHosts + 1}), Failure);
}

TEST(Presets, FatTreesFitTheirSwitchesAndAreNotOversubscribed) {
  for (const int hosts : {2, 31, 33, 256, 257}) {
    const Topology cluster = make_preset("dgx-h100", {.hosts = hosts});
    int highest_port = 0;
    for (const Cable& cable : cluster.fabric().cables)
      highest_port = std::max({highest_port, cable.a.port, cable.b.port});
    EXPECT_LE(highest_port, 64) << hosts;
    EXPECT_EQ(cluster.switch_levels().size(), hosts <= 256 ? 2U : 3U);
    EXPECT_EQ(cluster.switch_levels().back().pods.size(), 1U);
    for (const Tier& tier : gpu_tiers(cluster, hosts * 8)) EXPECT_EQ(tier.oversubscription, 1) << hosts;
  }
}

TEST(Tiers, TwoNvl72Racks) {
  const Tiers tiers = gpu_tiers(make_preset("gb200-nvl72", {.ranks = 144}), 144);
  ASSERT_EQ(tiers.size(), 3);
  EXPECT_EQ(tiers[0].link, LinkKind::nvlink_switch);
  EXPECT_EQ(tiers[1].link, LinkKind::nvlink_multi_host);
  EXPECT_EQ(tiers[1].members, (Extent{18, 18}));
  EXPECT_EQ(tiers[1].gbyte_per_s, 900);
  EXPECT_EQ(tiers[2].link, LinkKind::infiniband);
  EXPECT_EQ(tiers[2].switch_level, 2);
  EXPECT_EQ(tiers[2].nics_per_host, 4);
  EXPECT_EQ(tiers[2].gbyte_per_s, 50);
  EXPECT_FALSE(tiers[2].rate_is_assumed);
  EXPECT_THAT(tiers.rail(2, 5).ranks(), ElementsAre(5, 77));
}

TEST(Tiers, SwitchLevelsAndEthernet) {
  const Tiers infiniband = gpu_tiers(make_preset("dgx-h100", {.hosts = 40}), 317);
  ASSERT_EQ(infiniband.size(), 3);
  EXPECT_EQ(infiniband[0].ranks, (Extent{5, 8}));
  EXPECT_EQ(infiniband[0].gbyte_per_s, 450);
  EXPECT_EQ(infiniband[1].members, (Extent{8, 32}));
  EXPECT_EQ(gpu_tiers(make_preset("dgx-h100", {.hosts = 2, .network = Network::ethernet}), 16)[1].link,
            LinkKind::roce);
}

TEST(Tiers, PulledUplinksShowAsOversubscription) {
  Inventory inventory = make_preset("dgx-h100", {.hosts = 64}).inventory();
  ASSERT_TRUE(inventory.fabric);
  Fabric fabric = inventory.fabric.value_or(Fabric{});
  std::erase_if(fabric.cables, [](const Cable& cable) { return cable.a.index == 0 && cable.a.port > 40; });
  inventory.fabric = fabric;
  const Tiers tiers = gpu_tiers(Topology(inventory), 512);
  EXPECT_EQ(tiers[1].oversubscription, 1);
  EXPECT_EQ(tiers[2].oversubscription, 4);
}

TEST(Tiers, PartialNvlinkAndPcie) {
  const Topology cube = make_preset("dgx-1");
  EXPECT_EQ(gpu_tiers(cube, 8)[0].link, LinkKind::nvlink_mesh);
  EXPECT_EQ(gpu_tiers(cube, 8)[0].gbyte_per_s, 150);
  EXPECT_FALSE(gpu_tiers(cube, 8)[0].all_pairs);
  EXPECT_TRUE(gpu_tiers(cube, 4)[0].all_pairs);
  // GPUs 0 and 5 are in one domain, but only through GPUs that this job does not have.
  EXPECT_EQ(Tiers(cube, MemoryKind::gpu, {{0, 0}, {0, 5}})[0].link, LinkKind::pcie);

  const Tiers pcie = gpu_tiers(make_preset("l40s-pcie", {.hosts = 2}), 16);
  EXPECT_EQ(pcie[0].link, LinkKind::pcie);
  EXPECT_NEAR(pcie[0].gbyte_per_s, 31.5, 0.1);
  EXPECT_EQ(pcie[1].gbyte_per_s, 12.5);
}

TEST(Catalogue, EveryBuiltInEntryCitesListedSources) {
  const Catalogue catalogue = Catalogue::built_in();
  const auto check = [&](const auto& entries) {
    for (const CatalogueEntry& entry : entries) {
      EXPECT_FALSE(entry.sources.empty()) << entry.name;
      for (const Citation& each : entry.sources)
        EXPECT_NE(find_by_name(catalogue.sources, each.source), nullptr) << entry.name;
    }
  };
  check(catalogue.nvlink);
  check(catalogue.gpus);
  check(catalogue.nics);
  check(catalogue.switches);
  check(catalogue.presets);
}

TEST(Catalogue, FindsAGpuByIdOrByWholeWordsOfItsName) {
  const Catalogue catalogue = Catalogue::built_in();
  EXPECT_EQ(catalogue.find_gpu("10de:2941")->name, "GB200");
  EXPECT_EQ(catalogue.find_gpu("10de:ffff", "NVIDIA B100")->name, "B100");
  EXPECT_EQ(catalogue.find_gpu("", "NVIDIA H20-3e")->name, "H20-3e");
  EXPECT_EQ(catalogue.find_gpu("10de:ffff", "NVIDIA H2000"), nullptr);
}

TEST(Catalogue, RefusesABadExtensionWholeAndSaysWhere) {
  Catalogue catalogue = Catalogue::built_in();
  const std::map<std::string, std::string> cases{
      {R"({"version": 2})", "reads version 1"},
      {R"({"version": 1, "gpus": [{"name": "X", "memory_gb": 1}]})",
       ".gpus[0] has an unknown key \"memory_gb\""},
      {R"({"version": 1, "gpus": [{"name": "X", "nvlink": "NVLink 9"}]})",
       "\"NVLink 9\" is not in the catalogue"},
      {R"({"version": 1, "gpus": [{"name": "X", "nvlinks": 4}]})", "the key \"nvlink\" is missing"},
      {R"({"version": 1, "gpus": [{"name": "X", "nvlink_built_in": true}]})", "needs the key \"nvlinks\""},
      {R"({"version": 1, "gpus": [{"name": "X", "pci_ids": ["2330"]}]})", "10de:2330"},
      {"{\n\"version\": 1,\n", "line 3"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { catalogue.extend(each.first); }, ThrowsMessage<Failure>(HasSubstr(each.second)));
  }
  EXPECT_EQ(find_by_name(catalogue.gpus, "X"), nullptr);
}

}  // namespace
}  // namespace weft
