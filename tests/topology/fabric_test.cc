// Live discovery of networks, against the real libraries: libibnetdisc on ibsim, and verbs and lldpd in the
// virtual machine of `./dev test roce`.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "tests/harness/process.h"
#include "tests/topology/helpers.h"
#include "topology/discover/discover.h"
#include "topology/json.h"
#include "topology/model/affinity.h"
#include "topology/probe/probe.h"

namespace weft::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

template <class Condition>
bool eventually(Condition holds) {
  for (int attempt = 0; attempt < 600; ++attempt) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return false;
}

// Eight hosts with two rails, on four leaves that each have two cables to each of two spines.
std::string fat_tree() {
  std::map<std::string, std::string> ports;
  const auto cable = [&](const std::string& a, int a_port, const std::string& b, int b_port) {
    ports[a] += fmt::format("[{}] \"{}\"[{}]\n", a_port, b, b_port);
    ports[b] += fmt::format("[{}] \"{}\"[{}]\n", b_port, a, a_port);
  };
  for (int leaf = 0; leaf < 4; ++leaf) {
    const std::string name = fmt::format("leaf{}", leaf);
    for (int port = 0; port < 4; ++port) {
      cable(name, 1 + port, fmt::format("node{} mlx5_{}", leaf / 2 * 4 + port, leaf % 2), 1);
      cable(name, 5 + port, fmt::format("spine{}", port / 2), 1 + 2 * leaf + port % 2);
    }
  }
  std::string text;
  for (const auto& [name, lines] : ports)
    text += fmt::format("{} \"{}\"\n{}\n", name.starts_with("node") ? "Hca 1" : "Switch 8", name, lines);
  return text;
}

class Ibsim : public ::testing::Test {
 protected:
  void SetUp() override {
    if (run({"ibsim-run", "true"}).status != 0) GTEST_SKIP() << "ibsim is not installed";
    const std::string fifo = folder_.path() / "console";
    ASSERT_EQ(::mkfifo(fifo.c_str(), 0600), 0);
    console_ = FileDescriptor(::open(fifo.c_str(), O_RDWR | O_CLOEXEC), "open ibsim's console");
    simulator_ = std::make_unique<Process>(std::vector<std::string>{"sh", "-c", R"(exec ibsim -s "$0" <"$1")",
                                                                    folder_.write("net", fat_tree()), fifo},
                                           std::vector{socket_});
    await_prompt();
  }

  void tell(const std::string& command) {
    ASSERT_EQ(::write(console_.get(), (command + "\n").data(), command.size() + 1), command.size() + 1);
    await_prompt();
  }

  // The preloaded library makes a /sys of its own in the working folder, comes before ASan's, and copies
  // past the ends of its own buffers.
  Outcome on_a_host(std::vector<std::string> command) const {
    command.insert(command.begin(), {"env", "-C", folder_.path(), "ibsim-run"});
    return run(command, {socket_, "SIM_HOST=node0 mlx5_0",
                         "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0:replace_intrin=0"});
  }

  Outcome topo() const { return on_a_host({kWeft, "topo", "--format", "json"}); }

 private:
  void await_prompt() {
    ASSERT_TRUE(eventually([&] { return std::ranges::count(simulator_->output_so_far(), '>') > prompts_; }));
    ++prompts_;
  }

  ScratchFolder folder_;
  std::string socket_ = fmt::format("IBSIM_SOCKNAME=weft-test-{}", ::getpid());
  FileDescriptor console_;
  std::unique_ptr<Process> simulator_;
  long prompts_ = 0;
};

std::optional<double> oversubscription_of(const Topology& topology, const std::string& leaf) {
  const std::vector<Switch>& switches = topology.fabric().switches;
  const SwitchLevel& level = topology.switch_levels().at(0);
  const size_t index = std::ranges::find(switches, leaf, &Switch::name) - switches.begin();
  return level.pods.at(level.pod_of_switch.at(index)).oversubscription();
}

TEST_F(Ibsim, AFatTreeBeforeAndAfterCablesArePulled) {
  const Outcome healthy = topo();
  const Topology before(from_json(healthy.out));
  ASSERT_EQ(before.summary().switches, 6) << healthy.err;
  EXPECT_EQ(before.host_count(), 8 + 1);  // and this machine
  EXPECT_EQ(before.fabric().cables.size(), 32);
  EXPECT_EQ(std::ranges::count(before.fabric().switches, 2, &Switch::level), 2);
  EXPECT_EQ(oversubscription_of(before, "leaf0"), 1);
  EXPECT_THAT(healthy.err, Not(HasSubstr("leaf")));

  tell(R"(Unlink "leaf0"[5])");
  tell(R"(Unlink "leaf3"[2])");
  const Outcome damaged = topo();
  const Topology after(from_json(damaged.out));
  EXPECT_EQ(after.fabric().cables.size(), 30);
  EXPECT_EQ(oversubscription_of(after, "leaf0"), 4.0 / 3);
  EXPECT_EQ(oversubscription_of(after, "leaf1"), 1);
  EXPECT_THAT(damaged.err, HasSubstr("leaf0 has 3 uplinks, and most leaves 4"));
  EXPECT_THAT(damaged.err, HasSubstr("node5: has 1 cable to the fabric, and its neighbours 2"));

  // The real program's output, in both forms, gives the same as the sweep.
  for (const char* program : {"/usr/sbin/ibnetdiscover", "/usr/sbin/ibnetdiscover -p"}) {
    const Topology printed = parse(on_a_host({"sh", "-c", program}).out);
    EXPECT_EQ(printed.summary(), (Summary{.hosts = 8, .switches = 6})) << program;
    EXPECT_EQ(printed.fabric().cables.size(), 30);
    EXPECT_EQ(printed.fabric().cables[0].gbit_per_s, after.fabric().cables[0].gbit_per_s);
  }
}

class SoftRoce : public ::testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("SOFT_ROCE_MACHINE") == nullptr) GTEST_SKIP() << "`./dev test roce` runs this";
  }

  static void shell(const char* script) {
    const Outcome outcome = run({"sh", "-ec", script});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  static Nic nic_named(const std::string& name) {
    const Inventory inventory = discover_host();
    for (const Nic& nic : inventory.hosts[0].hardware->known_nics()) {
      if (nic.name == name) return nic;
    }
    fail(ErrorCode::internal, "{} was not found", name);
  }
};

TEST_F(SoftRoce, ThePortIsAsVerbsReportsIt) {
  const Topology topology(discover_host());
  const Affinity affinity = affinity_of_nic(topology.type(0), topology.type(0).rails.at(0));
  EXPECT_EQ(affinity.ucx_device, "rxe0:1");
  EXPECT_EQ(affinity.port.interface, "veth0");
  EXPECT_EQ(affinity.port.network, Network::ethernet);
  EXPECT_EQ(affinity.port.state, PortState::up);
  EXPECT_EQ(affinity.port.mtu, 4096);
  EXPECT_EQ(topology.host(0).addresses[0].roce_v2_gid, "::ffff:192.0.2.1");
  EXPECT_THAT(run({"ibv_devinfo", "-v", "-d", "rxe0"}).out,
              HasSubstr(fmt::format("GID[{:3}]:\t\t::ffff:192.0.2.1, RoCE v2",
                                    known(affinity.port.roce_v2_gid_index))));
  EXPECT_EQ(nic_named("rxe0").gpu_direct, false);
  EXPECT_EQ(nic_named("veth1").gbit_per_s(), 10);
}

TEST_F(SoftRoce, ABondAndThenItsCablesPulled) {
  shell(R"(ip link add bond9 type bond miimon 100
           for n in 1 2; do
             ip link add near$n type veth peer name far$n
             ip link set near$n master bond9
             ip link set far$n up
           done
           ip address add 198.51.100.1/24 dev bond9
           ip link set bond9 up
           rdma link add rxe9 type rxe netdev bond9)");
  EXPECT_TRUE(eventually([] { return nic_named("rxe9").gbit_per_s() == 20; }));
  EXPECT_THAT(nic_named("rxe9").ports[0].bond_members, ElementsAre("near1", "near2"));

  shell("ip link set far1 down; ip link set far2 down");
  EXPECT_TRUE(eventually([] { return nic_named("rxe9").ports[0].state == PortState::down; }));
  EXPECT_THAT(run({kWeft, "topo", "--no-switches"}).err, HasSubstr("rxe9 is down"));
  shell("rdma link delete rxe9; ip link delete bond9; ip link delete near1; ip link delete near2");
}

TEST_F(SoftRoce, ADeviceThatCannotBeOpenedCostsOnlyRdma) {
  shell("mv /dev/infiniband /dev/hidden");
  const Topology topology(discover_host());
  shell("mv /dev/hidden /dev/infiniband");
  EXPECT_THAT(topology.inventory().notes, Contains(HasSubstr("RDMA device rxe0 is unusable")));
  EXPECT_THAT(affinity_of_nic(topology.type(0), topology.type(0).rails.at(0)).ucx_device,
              ::testing::StartsWith("veth"));
}

// With forwarding on, the machine announces itself as a router, and hears that across its own veth pair.
TEST_F(SoftRoce, LldpdNamesThePortsSwitch) {
  // ./dev does not install it, since its package starts it.
  if (run({"lldpd", "-v"}).status != 0) GTEST_SKIP() << "lldpd is not installed";
  shell("hostname tor1; echo 1 >/proc/sys/net/ipv4/ip_forward; lldpd -I veth0,veth1");
  const Host host = discover_host().hosts[0];
  Inventory heard;
  ASSERT_TRUE(eventually([&] { return (heard = ask_lldpd(host)).fabric.has_value(); })) << heard.notes[0];
  // As a user who may not ask lldpd, the rest still works.
  const Outcome plain = run({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", kWeft, "topo"});
  EXPECT_THAT(plain.out, HasSubstr("rxe0"));
  EXPECT_THAT(plain.err, HasSubstr("does not answer this user"));

  const Topology topology(from_json(run({kWeft, "topo", "--format", "json"}).out));
  EXPECT_EQ(topology.host_count(), 1);
  ASSERT_EQ(topology.fabric().switches.size(), 1);
  EXPECT_EQ(topology.fabric().switches[0].name, "tor1");
  EXPECT_FALSE(topology.uplinks(0).empty());
}

}  // namespace
}  // namespace weft::testing
