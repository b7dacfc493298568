#include <pugixml.hpp>

#include <regex>

#include "tests/harness/process.h"
#include "tests/topology/helpers.h"
#include "topology/catalogue/presets.h"
#include "topology/json.h"
#include "topology/write/writers.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Checks that it fits 1920 x 1080 at its own size, in which no text is below 11 points. Returns its text.
std::string look_at(const Topology& topology) {
  pugi::xml_document picture;
  EXPECT_TRUE(picture.load_string(to_svg(topology).c_str()));
  constexpr double kPixelsPerPoint = 96.0 / 72;
  EXPECT_LE(picture.child("svg").attribute("width").as_double() * kPixelsPerPoint, 1920);
  EXPECT_LE(picture.child("svg").attribute("height").as_double() * kPixelsPerPoint, 1080);
  EXPECT_FALSE(picture.select_node("//script | //a | //image"));
  std::string text;
  for (const pugi::xpath_node& line : picture.select_nodes("//text")) {
    EXPECT_GE(line.node().attribute("font-size").as_double(), 11);
    text += fmt::format("{}\n", line.node().child_value());
  }
  return text;
}

#define SKIP_WITHOUT_GRAPHVIZ() \
  if (run({"dot", "-V"}).status != 0) GTEST_SKIP() << "Graphviz is not installed"

TEST(Pictures, OfThePresetsFitAScreen) {
  SKIP_WITHOUT_GRAPHVIZ();
  EXPECT_THAT(look_at(make_preset("dgx-h100")), HasSubstr("GPU[0-3]"));
  EXPECT_THAT(look_at(make_preset("dgx-1")), HasSubstr("GPU0: 2 to GPU[3-4], 1 to GPU[1-2]"));
  EXPECT_THAT(look_at(make_preset("gb200-nvl72")), HasSubstr("rack1\n18 trays\n72 GPUs\n9 switch trays"));
  EXPECT_THAT(look_at(make_preset("gb200-superpod")), HasSubstr("576 GPUs"));
}

TEST(Pictures, OfARealQuantum2FabricFitsAScreen) {
  SKIP_WITHOUT_GRAPHVIZ();
  SKIP_WITHOUT_SAMPLES();
  EXPECT_THAT(look_at(read_topology({std::string(kSamples) + "ibnetdiscover/quantum2-ndr-dgx.txt"})),
              HasSubstr("9 spines, Quantum-2"));
}

// The DOT statement of the first node or edge that has this text.
std::string drawn(const std::string& dot, std::string_view text) {
  const size_t at = dot.find(text);
  if (at == std::string::npos) throw std::runtime_error(fmt::format("{} is not drawn", text));
  const size_t start = dot.rfind('\n', at) + 1;
  return dot.substr(start, dot.find('\n', at) - start);
}

constexpr const char* kRed = "#c02828";

// Each match's first group.
std::vector<std::string> matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  std::vector<std::string> found;
  for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
    found.push_back((*match)[1]);
  return found;
}

std::vector<std::string> rail_lines(const std::string& dot, const std::string& colour = "#") {
  return matches(dot, R"(:r(\d+):s -- n\d+:r\1:n \[color=")" + colour);
}

TEST(Pictures, OfAHealthyClusterShowItsRailsAndNothingRed) {
  const std::string dot = to_dot(make_preset("dgx-h100", {.hosts = 4}));
  EXPECT_THAT(rail_lines(dot), ElementsAre("0", "1", "2", "3", "4", "5", "6", "7"));
  EXPECT_THAT(drawn(dot, "mlx5_[6,9-11]"), HasSubstr("rails 4-7"));
  EXPECT_THAT(dot, Not(HasSubstr(kRed)));
  // A sweep alone does not say what is in the hosts.
  EXPECT_THAT(rail_lines(to_dot(parse(fixture("ibnetdiscover.txt")))), ElementsAre("0", "1"));
}

TEST(Pictures, MarkTheHostsDevicesSwitchesAndRailsThatHaveWarnings) {
  Inventory inventory = make_preset("dgx-h100", {.hosts = 64}).inventory();
  Hardware hardware = *inventory.hosts[2].hardware;
  std::vector<Nic> nics = hardware.known_nics();
  nics[2].ports[0].state = PortState::down;
  hardware.nics = nics;
  hardware.bridges[5].pci.link = PcieLink::of(32, 8);
  hardware.bridges[5].pci.best_link = PcieLink::of(32, 16);
  inventory.hosts[2].hardware = std::make_shared<const Hardware>(hardware);
  Fabric fabric = known(inventory.fabric);
  fabric.cables[8 * 40 + 5].gbit_per_s = 100;
  fabric.cables.back().gbit_per_s = 200;
  inventory.fabric = fabric;
  const Topology topology(inventory);

  const std::string dot = to_dot(topology);
  EXPECT_THAT(rail_lines(dot, kRed), ElementsAre("2", "5"));
  EXPECT_THAT(drawn(dot, "node[01-32]"), AllOf(HasSubstr("port-down: node03"), Not(HasSubstr("slow-port"))));
  EXPECT_THAT(drawn(dot, "node[33-64]"), HasSubstr("slow-port: node41"));
  EXPECT_THAT(drawn(dot, "leaf[1-8]"), Not(HasSubstr(kRed)));
  EXPECT_THAT(drawn(dot, "leaf[9-16]"), HasSubstr("slow-port: leaf[14,16]"));
  EXPECT_THAT(drawn(dot, "256 x 200-400"), HasSubstr(kRed));
  EXPECT_THAT(drawn(dot, "node03: DGX H100"), HasSubstr("graph"));
  EXPECT_THAT(drawn(dot, "mlx5_4"), HasSubstr("port-down"));
  EXPECT_THAT(drawn(dot, "mlx5_[0,3,5]"), Not(HasSubstr(kRed)));
  EXPECT_THAT(drawn(dot, ">pcie-downgraded<"), HasSubstr("PCIe switch"));
  SKIP_WITHOUT_GRAPHVIZ();
  EXPECT_THAT(look_at(topology), HasSubstr("5 warnings"));
}

TEST(Pictures, ShowEachTrayOfARackWithAWarningAndFoldTheOthers) {
  Inventory inventory = make_preset("gb200-nvl72", {.hosts = 20 * 18 - 2}).inventory();
  inventory.hosts[20].imex_channel = false;
  const std::string dot = to_dot(Topology(inventory));
  const auto trays = [&](const char* rack) {
    return matches(drawn(dot, rack), R"re(height="3" bgcolor="(#\w+)")re");
  };
  std::vector<std::string> expected(18, "#4c8a1a");
  EXPECT_EQ(trays(">rack[1,3-19]<"), expected);
  expected[2] = kRed;
  EXPECT_EQ(trays(">rack2<"), expected);
  EXPECT_THAT(drawn(dot, ">rack2<"), HasSubstr("node021"));
  EXPECT_EQ(std::ranges::count(trays(">rack20<"), "#ffffff"), 2);
  EXPECT_THAT(drawn(dot, ">rack20<"), HasSubstr("short-rack"));
}

TEST(Names, StayTextInEveryFormat) {
  const std::string name = "\"<a>&lt;\\N #=[,";
  Inventory inventory = read_inventory("SwitchName=s Nodes=a,b");
  inventory.hosts[0].name = "\x1b[2J\nBlockName=x [0m\xc2\xa0";
  Fabric fabric = known(inventory.fabric);
  fabric.switches[0].name = name;
  inventory.fabric = fabric;
  const Topology topology(inventory);

  EXPECT_EQ(parse(to_json(topology)), topology);
  EXPECT_THAT(to_text(topology), HasSubstr("?[2J?BlockName=x"));
  EXPECT_THAT(to_slurm(topology), HasSubstr("\nSwitchName=__a__lt__N_____ Nodes=b\n# Left out: 1 host"));
  SKIP_WITHOUT_GRAPHVIZ();
  EXPECT_THAT(look_at(topology), HasSubstr("\n" + name + "\n"));
}

}  // namespace
}  // namespace weft::testing
