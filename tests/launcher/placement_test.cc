#include <fmt/format.h>
#include <gmock/gmock.h>
#include <pwd.h>
#include <unistd.h>

#include <numeric>

#include "launcher/run/hosts.h"
#include "launcher/supervisor/binding.h"
#include "support/error.h"

namespace weft::launcher {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string placed(std::vector<JobHost> hosts, std::optional<int> ranks = {},
                   std::optional<int> ranks_per_host = {}) {
  order_hosts(hosts);
  share_ranks(hosts, ranks, ranks_per_host);
  std::string text;
  for (const JobHost& host : hosts) text += fmt::format("{}:{} ", host.name, host.ranks);
  return text;
}

TEST(Hostfile, IsReadAsPeopleTypeIt) {
  for (const char* text :
       {"a slots=2\nb slots=3\n", "a:2\nb:3", "a\nb\nb\nA\nb\n", "a# first\n\n  a\t\nb : 3 ifhn=b-ib # more",
        "\xef\xbb\xbf# hosts\r\na slots = 2 max_slots=8\r\nb max-slots=3\r\n",
        "a:2\rb\xc2\xa0SLOTS=3\rc slots=0", "a 2 gpu.q@a <NULL>\nb 1 gpu.q@b 0,0\nb 2 all.q@b UNDEFINED\n",
        "// racks\na cpu=2 port=22 sockets=2 /* not\nc */\nb slots-max=3 // last"}) {
    EXPECT_EQ(placed(parse_hostfile(text)), "a:2 b:3 ") << text;
  }
}

TEST(Hostfile, TakesIpv6Addresses) {
  EXPECT_EQ(placed(parse_hostfile("fd00::a slots=2\n[fd00::b]:3\nfd00:: slots=1\n")),
            "fd00::a:2 fd00::b:3 fd00:::1 ");
  EXPECT_EQ(placed(parse_host_list("fd00::1:4,[::1]:2"), 3), "fd00::1:4:1 ::1:2 ");
}

TEST(Hostfile, OfOneLineKeepsItsName) { EXPECT_EQ(placed(parse_hostfile("a: 4\n")), "a:4 "); }

TEST(Hostfile, SendsAnotherUserOrPortToSsh) {
  for (const char* line : {"guest7@b slots=2", "b:2 user=guest7", "b username=guest7"}) {
    EXPECT_THAT([&] { parse_hostfile(line); },
                ThrowsMessage<Failure>(HasSubstr("'Host b' and 'User guest7' into ~/.ssh/config")));
  }
  EXPECT_THAT([] { parse_hostfile("b slots=2 port=2022"); },
              ThrowsMessage<Failure>(HasSubstr("'Host b' and 'Port 2022'")));
  EXPECT_THAT([] { parse_hostfile("b:2022 slots=2"); },
              ThrowsMessage<Failure>(HasSubstr("an ssh port belongs in ~/.ssh/config")));
  EXPECT_EQ(placed(parse_hostfile("a:2 slots=2\nb:3 max_slots=8\n")), "a:2 b:3 ");
  const passwd* own = ::getpwuid(::geteuid());
  if (own == nullptr) GTEST_SKIP() << "this user has no name";
  EXPECT_EQ(placed(parse_hostfile(fmt::format("{0}@a:1\nb:2 user={0}", own->pw_name))), "a:1 b:2 ");
}

TEST(Hostfile, ErrorsNameTheLine) {
  for (const std::string line : {"b slots=two", "b slots=-1", "b 4", "b:", ":4", "-oProxyCommand=x", "$(id)",
                                 "b;id", "me@b", "b[1-", "^b", "b 4 c 4", "b /* open", "fd00::g"}) {
    EXPECT_THAT([&] { parse_hostfile("a\n" + line + "\nc\n"); }, ThrowsMessage<Failure>(HasSubstr("line 2")))
        << line;
  }
  EXPECT_THAT([] { parse_hostfile("# nothing\n"); }, ThrowsMessage<Failure>(HasSubstr("no host")));
}

TEST(Placement, FillsSlotsInOrderAndSpreadsTheRest) {
  EXPECT_EQ(placed(parse_host_list("n[01-02,07]:4"), 6), "n01:4 n02:2 ");
  EXPECT_EQ(placed(parse_host_list("a, b,c"), 8), "a:3 b:3 c:2 ");
  EXPECT_EQ(placed(parse_host_list("a,b:1,c"), 6), "a:3 b:1 c:2 ");
  EXPECT_EQ(placed(parse_host_list("a:1,b"), {}, 4), "a:4 b:4 ");
}

TEST(Placement, KeepsDomainsWholeAcrossSwitches) {
  const std::vector<JobHost> hosts{{"a", 1, 0, {"s1"}, "x"},
                                   {"b", 1, 0, {"s2"}, "y"},
                                   {"c", 1, 0, {"s1"}, ""},
                                   {"d", 1, 0, {"s2"}, "x"},
                                   {"e", 1, 0, {"s1"}, "y"}};
  EXPECT_EQ(placed(hosts), "a:1 d:1 c:1 b:1 e:1 ");
}

// Two NUMA nodes of four cores, with two threads each. The first two GPUs are on the second node.
Hardware two_sockets() {
  Hardware hardware{.numa_nodes = {{0, {0, 1, 2, 3, 8, 9, 10, 11}}, {1, {4, 5, 6, 7, 12, 13, 14, 15}}}};
  for (int core = 0; core < 8; ++core) hardware.cores.push_back({core, core + 8});
  hardware.gpus.emplace();
  for (const int node : {1, 1, 0}) hardware.gpus->push_back({.pci = {.numa_node = node}});
  return hardware;
}

TEST(Binding, GivesEachRankCoresNearItsGpu) {
  CpuList all(16);
  std::iota(all.begin(), all.end(), 0);
  const Hardware hardware = two_sockets();
  EXPECT_THAT(bind_ranks(hardware, all, 3, "share"),
              ElementsAre(CpuList{4, 5, 12, 13}, CpuList{6, 7, 14, 15}, hardware.numa_nodes[0].cpus));
  EXPECT_THAT(bind_ranks(hardware, all, 2, "core"), ElementsAre(CpuList{4, 12}, CpuList{6, 14}));
  EXPECT_THAT(bind_ranks(hardware, all, 1, "near"), ElementsAre(hardware.numa_nodes[1].cpus));
  EXPECT_THAT(bind_ranks(hardware, all, 1, "none"), ElementsAre(CpuList{}));
}

TEST(Binding, StaysWithinWhatIsAllowed) {
  EXPECT_THAT(bind_ranks(two_sockets(), {0, 1}, 2, "share"), ElementsAre(CpuList{0}, CpuList{1}));
  EXPECT_THAT(bind_ranks(two_sockets(), {0, 1}, 3, "share"), ::testing::Each(CpuList{0, 1}));
}

}  // namespace
}  // namespace weft::launcher
