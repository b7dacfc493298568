// `weft topo` on the stand-in NVML, alone and under launchers.

#if __has_include(<nvml.h>)
#include <nvml.h>
#endif

#include "tests/harness/process.h"
#include "tests/topology/helpers.h"
#include "topology/discover/nvml_abi.h"
#include "topology/json.h"

namespace weft::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

struct Seen {
  Topology topology;
  std::string messages;
};

// `set_up` is shell code that each rank runs first.
Seen discover(const std::string& set_up, std::vector<std::string> launcher = {}) {
  const std::string script = fmt::format(
      "unset CUDA_VISIBLE_DEVICES; export LD_LIBRARY_PATH=\"$1:$LD_LIBRARY_PATH\" {}; "
      "exec \"$0\" topo --no-switches --format json",
      set_up);
  launcher.insert(launcher.end(), {"sh", "-c", script, kWeft, STAND_IN_NVML_FOLDER});
  const Outcome outcome = run(launcher, {"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"});
  if (outcome.status != 0) fail(ErrorCode::internal, "exit status {}: {}", outcome.status, outcome.err);
  return {Topology(from_json(outcome.out)), outcome.err};
}

std::vector<std::string> weft_run(int ranks) { return {kWeft, "run", "-n", std::to_string(ranks), "--"}; }

std::vector<int> domains(const Seen& seen) { return known(seen.topology.summary().nvlink_domains); }

std::vector<int> gpus_shown_by(const std::string& setting) {
  const Seen seen = discover(fmt::format("STAND_IN_NVML='hgx mig=6' CUDA_VISIBLE_DEVICES='{}'", setting));
  std::vector<int> indices;
  for (const Gpu& gpu : seen.topology.hardware(0).known_gpus()) indices.push_back(gpu.index);
  return indices;
}

TEST(Nvml, AnNvswitchHost) {
  const Seen seen = discover("STAND_IN_NVML=hgx");
  const Hardware& hardware = seen.topology.hardware(0);
  EXPECT_THAT(domains(seen), ElementsAre(8));
  EXPECT_EQ(hardware.nvswitches, 4);
  EXPECT_EQ(hardware.switch_nvlinks(7), 18);
  const Gpu& gpu = hardware.known_gpus()[1];
  EXPECT_EQ(gpu.model, "NVIDIA H100 80GB HBM3");
  EXPECT_EQ(gpu.pci.bus_id, "0000:14:00.0");
  EXPECT_EQ(gpu.pci.link, PcieLink::of(32, 16));
  EXPECT_EQ(gpu.memory_bytes, 80 * kGiB);
  EXPECT_EQ(gpu.nvlink_gbyte_per_s, 25);
  EXPECT_EQ(seen.topology.host(0).gpu_uuids[1], "GPU-01abcdef-0000-0000-0000-000000000000");
  EXPECT_THAT(seen.messages, Not(HasSubstr("GPU")));
}

TEST(Nvml, FaultsCostOnlyTheirPart) {
  const Seen seen = discover("STAND_IN_NVML='hgx down=2 mig=4 lost=7'");
  EXPECT_EQ(seen.topology.summary().gpus, 7);
  EXPECT_THAT(domains(seen), ElementsAre(6));
  EXPECT_EQ(seen.topology.hardware(0).known_gpus()[4].mig_instances, 2);
  EXPECT_THAT(seen.messages, HasSubstr("GPU2 has 1 NVLink down"));
  EXPECT_THAT(seen.messages, Not(HasSubstr("GPU4")));
  EXPECT_THAT(seen.topology.inventory().notes, Contains(HasSubstr("GPU 7 is left out")));

  const Seen no_driver = discover("STAND_IN_NVML=");
  EXPECT_GT(no_driver.topology.hardware(0).cpu_count(), 0);
  EXPECT_THAT(no_driver.messages, HasSubstr("Driver Not Loaded"));
}

TEST(Nvml, VisibleDevicesByIndexOrUuid) {
  EXPECT_THAT(gpus_shown_by("5,2"), ElementsAre(5, 2));
  EXPECT_THAT(gpus_shown_by("GPU-03ab,GPU-00abcdef-0000-0000-0000-000000000000"), ElementsAre(3, 0));
  EXPECT_THAT(gpus_shown_by("MIG-01abcdef"), ElementsAre(6));
  EXPECT_THAT(gpus_shown_by("1,-1,2"), ElementsAre(1));
  EXPECT_THAT(gpus_shown_by("GPU-0"), ElementsAre());  // ambiguous
  EXPECT_THAT(gpus_shown_by(""), ElementsAre());
  const Seen pair = discover("STAND_IN_NVML=mesh CUDA_VISIBLE_DEVICES=3,1");
  EXPECT_EQ(pair.topology.hardware(0).direct_nvlinks(0, 1), 6);
}

TEST(Cluster, ThirtySixTraysAreTwoNvl72Racks) {
  // One cluster UUID, two cliques, and the trays dealt out in turn.
  const Seen seen =
      discover("WEFT_HOST_ID=tray$WEFT_RANK STAND_IN_NVML=\"tray cluster=171 clique=$((WEFT_RANK % 2))\"",
               weft_run(36));
  EXPECT_THAT(domains(seen), ElementsAre(72, 72));
  EXPECT_EQ(seen.topology.types().size(), 1);
  EXPECT_EQ(seen.topology.host(3).nvlink_fabric, "abababab-abab-abab-abab-abababababab.1");
  EXPECT_EQ(seen.topology.nvlink_domain_of(35, 3), 1);
  EXPECT_EQ(seen.topology.hardware(0).known_gpus()[0].c2c_gbyte_per_s, 223.56);
  EXPECT_THAT(seen.messages, Not(HasSubstr("of 18 trays")));
}

TEST(Cluster, ATrayThatHasNotJoinedStandsAlone) {
  const Seen seen = discover(
      "WEFT_HOST_ID=tray$WEFT_RANK STAND_IN_NVML=\"tray cluster=1 $([ $WEFT_RANK = 2 ] && echo joining=1)\"",
      weft_run(3));
  EXPECT_THAT(domains(seen), ElementsAre(8, 4));
  EXPECT_THAT(seen.messages,
              HasSubstr("tray2: is not in an NVLink fabric (GPU 0: registration is in progress)"));
  EXPECT_THAT(seen.messages, HasSubstr("has 2 of 18 trays"));
}

TEST(Cluster, TwoHostsWithAnAllZeroFabricUuidAreTwoDomains) {
  const Seen seen = discover("WEFT_HOST_ID=host$WEFT_RANK STAND_IN_NVML='hgx cluster=0'", weft_run(2));
  EXPECT_THAT(domains(seen), ElementsAre(8, 8));
}

TEST(Cluster, UnderMpirunEachHostCountsOnceWithAllItsGpus) {
  if (run({"mpirun", "--version"}).status != 0) GTEST_SKIP() << "mpirun is not installed";
  const Seen seen =
      discover("WEFT_HOST_ID=host$((PMIX_RANK / 2)) CUDA_VISIBLE_DEVICES=$PMIX_RANK STAND_IN_NVML=hgx",
               {"mpirun", "--oversubscribe", "-n", "4"});
  EXPECT_EQ(seen.topology.host(1).name, "host1");
  EXPECT_THAT(domains(seen), ElementsAre(8, 8));
}

TEST(Nvml, TheStatedAbiIsThatOfNvidiasHeader) {
#ifdef NVML_FI_DEV_C2C_LINK_COUNT
  EXPECT_EQ(sizeof(nvml::PciInfo), sizeof(nvmlPciInfo_t));
  EXPECT_EQ(offsetof(nvml::PciInfo, bus), offsetof(nvmlPciInfo_t, bus));
  EXPECT_EQ(offsetof(nvml::PciInfo, device_and_vendor), offsetof(nvmlPciInfo_t, pciDeviceId));
  EXPECT_EQ(offsetof(nvml::PciInfo, bus_id), offsetof(nvmlPciInfo_t, busId));
  EXPECT_EQ(sizeof(nvml::Memory), sizeof(nvmlMemory_t));
  EXPECT_EQ(sizeof(nvml::FieldValue), sizeof(nvmlFieldValue_t));
  EXPECT_EQ(offsetof(nvml::FieldValue, status), offsetof(nvmlFieldValue_t, nvmlReturn));
  EXPECT_EQ(offsetof(nvml::FieldValue, value), offsetof(nvmlFieldValue_t, value));
  EXPECT_EQ(sizeof(nvml::FabricInfo), sizeof(nvmlGpuFabricInfo_t));
  EXPECT_EQ(offsetof(nvml::FabricInfo, clique_id), offsetof(nvmlGpuFabricInfo_t, cliqueId));
  EXPECT_EQ(offsetof(nvml::FabricInfo, state), offsetof(nvmlGpuFabricInfo_t, state));
#ifdef nvmlGpuFabricInfo_v2
  EXPECT_EQ(nvml::FabricInfoV2().version, nvmlGpuFabricInfo_v2);
#endif
  EXPECT_EQ(nvml::fabric_completed, NVML_GPU_FABRIC_STATE_COMPLETED);
  EXPECT_EQ(unsigned{nvml::far_switch}, unsigned{NVML_NVLINK_DEVICE_TYPE_SWITCH});
  EXPECT_EQ(nvml::nvlink_mbyte_per_s, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
  EXPECT_EQ(nvml::c2c_link_count, NVML_FI_DEV_C2C_LINK_COUNT);
  EXPECT_EQ(nvml::c2c_link_active, NVML_FI_DEV_C2C_LINK_GET_STATUS);
  EXPECT_EQ(nvml::c2c_link_mbyte_per_s, NVML_FI_DEV_C2C_LINK_GET_MAX_BW);
  EXPECT_EQ(sizeof(nvml::Event), sizeof(nvmlEventData_t));
  EXPECT_EQ(offsetof(nvml::Event, data), offsetof(nvmlEventData_t, eventData));
  EXPECT_EQ(nvml::kXidCriticalError, nvmlEventTypeXidCriticalError);
  EXPECT_EQ(nvml::kTimedOut, NVML_ERROR_TIMEOUT);
  EXPECT_EQ(nvml::kNoPermission, NVML_ERROR_NO_PERMISSION);
  EXPECT_EQ(nvml::kDieSensor, unsigned{NVML_TEMPERATURE_GPU});
  EXPECT_EQ(unsigned{nvml::slowdown_temperature}, unsigned{NVML_TEMPERATURE_THRESHOLD_SLOWDOWN});
  EXPECT_EQ(unsigned{nvml::max_operating_temperature}, unsigned{NVML_TEMPERATURE_THRESHOLD_GPU_MAX});
  EXPECT_EQ(nvml::sw_power_cap, nvmlClocksThrottleReasonSwPowerCap);
  EXPECT_EQ(nvml::hw_slowdown, nvmlClocksThrottleReasonHwSlowdown);
  EXPECT_EQ(nvml::sw_thermal_slowdown, nvmlClocksThrottleReasonSwThermalSlowdown);
  EXPECT_EQ(nvml::hw_thermal_slowdown, nvmlClocksThrottleReasonHwThermalSlowdown);
  EXPECT_EQ(nvml::hw_power_brake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
  EXPECT_GE(nvml::kMaxLinks, NVML_NVLINK_MAX_LINKS);
#else
  GTEST_SKIP() << "no recent nvml.h was found; NVML_INCLUDE_DIR can name its folder";
#endif
}

}  // namespace
}  // namespace weft::testing
