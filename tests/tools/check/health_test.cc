// The health readings, from a made-up /sys and the stand-in NVML.
#include "tools/check/judge/health.h"

#include <gmock/gmock.h>

#include "tests/tools/check/runs.h"
#include "tools/check/judge/judge.h"
#include "tools/check/probe/counters.h"
#include "tools/check/probe/pci.h"
#include "tools/check/probe/versions.h"

namespace weft::testing {
namespace {

using namespace checking;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

class PortCounters : public ::testing::Test {
 protected:
  // "symbol_error 2 fault" for each counter that has risen, or is saturated.
  std::vector<std::string> after(int seconds, const std::string& file, uint64_t value) {
    const std::string port = "sys/class/infiniband/mlx5_0/ports/1/";
    root_.write(port + "rate", "400 Gb/sec (4X NDR)\n");
    root_.write(port + file, fmt::format("{}\n", value));
    std::vector<std::string> lines;
    for (const CounterRise& one :
         history_.add(read_counters(root_.path("")), now_ += std::chrono::seconds(seconds)))
      lines.push_back(fmt::format("{} {}{}", one.name, one.rise,
                                  one.is_fault       ? " fault"
                                  : one.is_saturated ? " saturated"
                                                     : ""));
    return lines;
  }

 private:
  Scratch root_;
  CounterHistory history_;
  Clock::time_point now_;
};

TEST_F(PortCounters, BitErrorsAreJudgedByTheirRate) {
  const std::string file = "counters/symbol_error";
  EXPECT_THAT(after(0, file, 40), IsEmpty());
  EXPECT_THAT(after(1, file, 41), ElementsAre("symbol_error 1"));
  EXPECT_THAT(after(3600, file, 1041), ElementsAre("symbol_error 1001"));
  EXPECT_THAT(after(10, file, 1091), ElementsAre("symbol_error 1051 fault"));
  EXPECT_THAT(after(3600, file, 1091), ElementsAre("symbol_error 1051 fault"));
}

TEST_F(PortCounters, ALostLinkIsAFaultAndCongestionIsNot) {
  after(0, "hw_counters/np_cnp_sent", 0);
  after(0, "counters/link_downed", 3);
  EXPECT_THAT(after(1, "hw_counters/np_cnp_sent", 900), ElementsAre("np_cnp_sent 900"));
  EXPECT_THAT(after(3600, "counters/link_downed", 4), Contains("link_downed 1 fault"));
  EXPECT_THAT(after(1, "counters/symbol_error", 65535), Contains("symbol_error 0 saturated"));
}

// A GPU and a NIC below one PCIe switch.
class PciTree : public ::testing::Test {
 protected:
  PciTree() {
    for (const std::string& bridge : {kRootPort, kSwitch, kGpuPort, kNicPort}) set_acs(bridge, 0);
    add_function(kGpuPort + "/0000:03:00.0", "0x10de", "0x030200", "nvidia");
    add_function(kNicPort + "/0000:04:00.0", "0x15b3", "0x020700", "mlx5_core");
    link("sys/class/infiniband/mlx5_0/device", kNicPort + "/0000:04:00.0");
  }

  void link(const std::string& name, const std::string& target) const {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    std::filesystem::create_directories(root.path(target));
    std::filesystem::create_directory_symlink(root.path(target), root.path(name));
  }
  void add_function(const std::string& folder, const char* vendor, const char* kind,
                    const std::string& driver) const {
    root.write(folder + "/vendor", vendor);
    root.write(folder + "/class", kind);
    link("sys/bus/pci/devices/" + folder.substr(folder.rfind('/') + 1), folder);
    if (!driver.empty()) link(folder + "/driver", "sys/bus/pci/drivers/" + driver);
  }
  // The extended capabilities are error reporting at 0x100, and then ACS at 0x220.
  void set_acs(const std::string& bridge, char control, size_t readable = 4096) const {
    std::string space(4096, '\0');
    space.replace(0x100, 4, {0x01, 0x00, 0x01, 0x22});
    space.replace(0x220, 8, {0x0d, 0x00, 0x01, 0x00, 0x5f, 0x00, control, 0x00});
    root.write(bridge + "/config", space.substr(0, readable));
  }

  const Scratch root;
  inline static const std::string kRootPort = "sys/devices/pci0000:00/0000:00:01.0";
  inline static const std::string kSwitch = kRootPort + "/0000:01:00.0";
  inline static const std::string kGpuPort = kSwitch + "/0000:02:00.0";
  inline static const std::string kNicPort = kSwitch + "/0000:02:01.0";
};

TEST_F(PciTree, AcsCountsOnSwitchPortsThatRedirect) {
  set_acs(kRootPort, 0x1d);
  EXPECT_THAT(read_pci_facts(root.path("")).acs_ports, IsEmpty());
  set_acs(kGpuPort, 0x5d);  // lets translated requests pass
  set_acs(kNicPort, 0x1d);
  EXPECT_THAT(read_pci_facts(root.path("")).acs_ports, ElementsAre("0000:02:01.0"));
  EXPECT_FALSE(read_pci_facts(root.path("")).is_acs_hidden);
  set_acs(kNicPort, 0x1d, 64);
  EXPECT_TRUE(read_pci_facts(root.path("")).is_acs_hidden);
}

TEST_F(PciTree, ShowsAGpuWithoutADriverAndWhatAJobWasGiven) {
  add_function(kRootPort + "/0000:05:00.0", "0x10de", "0x030200", "");
  add_function(kRootPort + "/0000:06:00.0", "0x10de", "0x068000", "");  // an NVSwitch
  EXPECT_THAT(read_pci_facts(root.path("")).gpu_drivers,
              ElementsAre(Pair("0000:03:00.0", "nvidia"), Pair("0000:05:00.0", "")));

  add_function(kRootPort + "/0000:07:00.0", "0x10de", "0x030200", "nvidia");
  EXPECT_EQ(granted_gpus(root.path(""), nullptr), std::nullopt);
  EXPECT_EQ(granted_gpus(root.path(""), "1,GPU-8f6e,-1,2"), 2);
  EXPECT_EQ(granted_gpus(root.path(""), ""), 0);
  root.write("dev/nvidia1", "");
  EXPECT_EQ(granted_gpus(root.path(""), nullptr), 1);
  root.write("dev/nvidia0", "");
  EXPECT_EQ(granted_gpus(root.path(""), nullptr), std::nullopt);
}

TEST_F(PciTree, GivesTheVersionsOfDriversAndFirmware) {
  root.write("proc/sys/kernel/osrelease", "6.8.0\n");
  root.write("sys/module/nvidia/version", "580.65.06\n");
  root.write("sys/module/mlx5_core/version", "24.10-1.1.4\n");
  root.write("sys/class/infiniband/mlx5_0/fw_ver", "28.43.2026\n");
  root.write("sys/class/infiniband/mlx5_0/board_id", "MT_0000000838\n");
  EXPECT_THAT(read_versions(root.path(""), false),
              ElementsAre(Pair("NVIDIA driver", "580.65.06"), Pair("kernel", "6.8.0"),
                          Pair("mlx5_core MT_0000000838 firmware", "28.43.2026"),
                          Pair("mlx5_core driver", "24.10-1.1.4")));
}

// Each host's words describe it to the stand-in NVML.
CheckRun check_hosts(const std::vector<std::string>& hosts) {
  Cluster::Command command{
      kWeft,
      "run",
      "-n",
      std::to_string(hosts.size()),
      "--",
      "sh",
      "-c",
      R"(weft=$0; export LD_LIBRARY_PATH="$1:$LD_LIBRARY_PATH" WEFT_HOST_ID=host$WEFT_RANK
                              shift $((WEFT_RANK + 1)); unset CUDA_VISIBLE_DEVICES
                              STAND_IN_NVML=$1 exec "$weft" check --no-switches --budget 0.1 --format json)",
      kWeft,
      STAND_IN_NVML_FOLDER};
  command.insert(command.end(), hosts.begin(), hosts.end());
  return CheckRun(run(command));
}

TEST(Health, ThrottlingRemappedRowsAndVersionsAreReported) {
  const CheckRun check = check_hosts({"mesh", "mesh hot=1 brake=2", "mesh driver=570 pending=0 worn=3"});
  std::vector<std::string> blamed = check.blamed();
  std::erase_if(blamed, [](const std::string& line) { return line.find("GPU") == std::string::npos; });
  ASSERT_THAT(blamed, ElementsAre("throttled-gpu host1 GPU1", "throttled-gpu host1 GPU2",
                                  "row-remap host2 GPU0", "row-remap host2 GPU3"))
      << check.out << check.err;
  EXPECT_THAT(check.out, HasSubstr("at up to 90 °C"));
  EXPECT_THAT(check.json["warnings"].dump(),
              HasSubstr("the NVIDIA driver is 570.65.06, but 580.65.06 on host[0-1]"));
  const nlohmann::json& host = check.json["hosts"][0];
  EXPECT_EQ(host["drivers"]["NVIDIA H100 80GB HBM3 VBIOS"], "96.00.74.00.01");
  EXPECT_EQ(host["gpu_health"][3]["celsius"], 41);
  EXPECT_EQ(host["gpu_health"][3]["remapped_rows"]["corrected"], 1);
}

TEST(Health, HeatALostGpuAndAcsAreNamed) {
  Layout layout{.hosts = {{.name = "node", .ranks = {0}, .gpus = {{"GPU0"}}}}};
  Measurements measured;
  measured.health[0] = {
      .gpus = {{.name = "GPU0", .celsius = 88, .max_celsius = 87}, {.name = "GPU1", .fault = "GPU is lost"}},
      .pci = {.acs_ports = {"0000:02:01.0"}}};
  const std::vector<Finding> findings = judge(layout, measured, {}).findings;
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0].kind + " " + findings[0].device, "missing-gpu GPU1");
  EXPECT_EQ(findings[1].kind + " " + findings[1].device, "hot-gpu GPU0");
  EXPECT_EQ(find_health_warnings(layout, measured).at(0).kind, "acs-enabled");
}

}  // namespace
}  // namespace weft::testing
