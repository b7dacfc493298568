// How UCX is loaded and set up. That happens once in a process, so the ranks here are processes.
#include <gmock/gmock.h>

#include <fstream>

#include "support/text.h"
#include "tests/harness/process.h"
#include "tests/transport/rank.h"
#include "transport/network/routes/routes.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Rank 0's outcome, in a job of two.
Outcome run_pair(const std::string& role, const std::vector<std::string>& environment = {},
                 const std::string& kind = "ucx") {
  stay_on_loopback();
  const Board board;
  const Process second(peer_command(role, kind, 1, 2, board), environment);
  return run(peer_command(role, kind, 0, 2, board), environment);
}

TEST(UcxSettings, SignalHandlersAndTheEnvironmentStayAsTheyWere) {
  const Outcome outcome = run_pair("print-changes");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("UCX's tcp on lo"), Not(HasSubstr("changed: SIG")),
                                 Not(HasSubstr("changed: env"))));
  EXPECT_EQ(outcome.err, "");
}

// A library that starts later, and uses the same UCX, depends on them.
TEST(UcxSettings, ItsMemoryEventsStayOnUnlessTheUserSaysOtherwise) {
#if !defined(__SANITIZE_ADDRESS__)  // which has its own claim on mmap
  EXPECT_THAT(run_pair("print-changes").out, HasSubstr("changed: mmap"));
#endif
  EXPECT_THAT(run_pair("print-changes", {"UCX_MEM_EVENTS=n"}).out, Not(HasSubstr("changed")));
}

TEST(UcxSettings, AUserWhoAsksGetsUcxsHandlers) {
  EXPECT_THAT(run_pair("print-changes", {"UCX_DEBUG_SIGNO=HUP"}).out,
              AllOf(HasSubstr("changed: SIGHUP"), Not(HasSubstr("SIGSEGV"))));
  EXPECT_THAT(run_pair("print-changes", {"UCX_HANDLE_ERRORS=bt"}).out,
              AllOf(HasSubstr("changed: SIGSEGV"), Not(HasSubstr("SIGHUP"))));
}

TEST(UcxSettings, TheUsersSettingsWinEvenWhereTheyCannotWork) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"UCX_NET_DEVICES=nosuch0", "no network device can be used with UCX_NET_DEVICES=nosuch0"},
      {"UCX_TLS=sm,self", "UCX_TLS=sm,self"},
      {"UCX_TLS=^tcp", "UCX_TLS=^tcp"},
      {"UCX_RNDV_THRESH=soon", "RNDV_THRESH"}};
  for (const auto& [setting, complaint] : cases) {
    const Outcome outcome = run_pair("ring", {setting});
    EXPECT_EQ(outcome.status, 1) << setting;
    EXPECT_THAT(outcome.err, HasSubstr(complaint));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(UcxSettings, AskingForTcpLeadsToWeftsOwnSockets) {
  const Outcome outcome = run_pair("print-changes", {"UCX_TLS=tcp"}, "network");
  EXPECT_EQ(outcome.out + outcome.err, "tcp on lo\ntcp on lo\n");
}

TEST(UcxSettings, AMisspeltOneIsPointedOut) {
  const Outcome outcome = run_pair("ring", {"UCX_TCP_KEEPIDEL=1s"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("warning: UCX: unused env"), HasSubstr("UCX_TCP_KEEPIDEL")));
}

// A folder that looks like the root of a machine with RDMA adapters.
class RdmaMachine : public ::testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const {
    create_directories((root.folder() / name).parent_path());
    std::ofstream(root.folder() / name) << text << '\n';
  }

  void add(int number, const std::string& state, const std::string& rate = "400 Gb/sec (4X NDR)",
           bool has_node = true) const {
    write(fmt::format("sys/class/infiniband/fake_{}/ports/1/state", number), state);
    write(fmt::format("sys/class/infiniband/fake_{}/ports/1/rate", number), rate);
    write(fmt::format("sys/class/infiniband_verbs/uverbs{}/ibdev", number), fmt::format("fake_{}", number));
    if (has_node) write(fmt::format("dev/infiniband/uverbs{}", number), "");
  }

  Outcome run_job(const std::string& setting = "UCX_TLS=all") {
    return run_pair("ring",
                    {"PEER_SYSTEM_ROOT=" + root.folder().string(), "UCX_NET_DEVICES=lo,fake_*", setting},
                    "network");
  }

  Board root;
};

TEST_F(RdmaMachine, TheFallToTcpIsExplainedOnce) {
  add(0, "1: DOWN");
  add(1, "4: ACTIVE", "400 Gb/sec (4X NDR)", /*has_node=*/false);
  add(2, "4: ACTIVE");
  const Outcome outcome = run_job();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("tcp on lo"));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("warning: using TCP"), HasSubstr("fake_0:1: its port's state is '1: DOWN'"),
                    ContainsRegex("fake_1:1: cannot open [^ ]*uverbs1: No such file"),
                    HasSubstr("fake_2:1: cannot open it with UCX"), Not(HasSubstr("(asked"))));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

TEST_F(RdmaMachine, ChoosingTcpIsNoFall) {
  add(0, "1: DOWN");
  const Outcome outcome = run_job("UCX_TLS=tcp");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST_F(RdmaMachine, RanksTakeTheNearestPortOrSpreadOverTheFastest) {
  add(0, "4: ACTIVE", "25 Gb/sec (1X EDR)");
  add(1, "1: DOWN");
  add(2, "4: ACTIVE");
  add(10, "4: ACTIVE");
  ::setenv("UCX_NET_DEVICES", "^fake_3", /*replace=*/1);
  add(3, "4: ACTIVE");
  const auto own = [&](int turn, int sharers, const std::vector<std::string>& near = {}) {
    std::vector<std::string> names;
    for (const network::UcxPort& port : network::ucx_ports(
             {.near_devices = near, .turn = turn, .sharers = sharers, .system_root = root.folder()})) {
      if (port.is_own) names.push_back(port.name);
    }
    return join(names, " ");
  };
  EXPECT_THAT((std::array{own(0, 3), own(1, 3), own(2, 3)}),
              ElementsAre("fake_2:1", "fake_10:1", "fake_2:1"));
  EXPECT_EQ(own(0, 1), "fake_2:1 fake_10:1");
  EXPECT_EQ(own(1, 2, {"fake_0"}), "fake_0:1");
  EXPECT_EQ(own(0, 2, {"fake_1"}), "fake_2:1");
  ::unsetenv("UCX_NET_DEVICES");
}

TEST_F(RdmaMachine, RoceGetsAGidThatRoutersPassOnAndEfaIsPolled) {
  const auto add_gid = [&](int number, int index, const std::string& type, const std::string& gid) {
    write(fmt::format("sys/class/infiniband/fake_{}/ports/1/gids/{}", number, index), gid);
    write(fmt::format("sys/class/infiniband/fake_{}/ports/1/gid_attrs/types/{}", number, index), type);
  };
  for (const int number : {0, 1, 2}) add(number, "4: ACTIVE");
  for (const int number : {0, 1}) {
    add_gid(number, 1, "RoCE v2", "fe80:0000:0000:0000:0000:0000:0000:0001");
    add_gid(number, 2, "IB/RoCE v1", "2001:0db8:0000:0000:0000:0000:0000:0001");
    add_gid(number, 3, "RoCE v2", "2001:0db8:0000:0000:0000:0000:0000:0001");
  }
  add_gid(1, 5, "RoCE v2", "0000:0000:0000:0000:0000:ffff:c000:0201");
  write("sys/class/infiniband/fake_2/device/vendor", "0x1d0f");
  ::unsetenv("UCX_NET_DEVICES");
  const std::vector<network::UcxPort> ports = network::ucx_ports({.system_root = root.folder()});
  ASSERT_EQ(ports.size(), 3);
  EXPECT_THAT((std::array{ports[0].gid_index, ports[1].gid_index, ports[2].gid_index}),
              ElementsAre(3, 5, std::nullopt));
  EXPECT_THAT((std::array{ports[1].has_events, ports[2].has_events}), ElementsAre(true, false));
}

// Rank 0 of one host has rail 0, and its peer on another has rail 2.
TEST(UcxRoutes, WhereRailsAreNotJoinedThePeerOpensTheSendersRail) {
  std::vector<network::UcxPort> mine(3);
  std::vector<network::UcxPort> theirs(3);
  mine[0].is_own = theirs[2].is_own = true;
  std::vector<std::string> routes;
  for (const auto& [ends, is_own, carries_data] : network::ucx_routes(mine, theirs))
    routes.push_back(fmt::format("{} to {}{}", ends.local, ends.remote, is_own ? ", own" : ""));
  EXPECT_THAT(routes, ElementsAre("0 to 2, own", "0 to 0", "1 to 1", "2 to 2"));
}

}  // namespace
}  // namespace weft::testing
