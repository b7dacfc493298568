#include "tools/check/probe/versions.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <set>

#include "support/file_descriptor.h"
#include "support/text.h"
#include "topology/discover/nvml_library.h"

namespace weft::checking {
namespace {

using Found = std::map<std::string, std::set<std::string>>;

std::string ethernet_firmware(const std::string& interface) {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&info);
  const FileDescriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::ioctl(socket.get(), SIOCETHTOOL, &request) != 0) return {};
  return {info.fw_version, ::strnlen(info.fw_version, sizeof info.fw_version)};
}

// Firmware is compared only among like boards.
void add_nics(const sysfs::Path& root, Found& found) {
  std::set<std::string> seen;
  for (const bool rdma : {true, false}) {
    const sysfs::Path folder = root / "sys/class" / (rdma ? "infiniband" : "net");
    for (const std::string& name : sysfs::list(folder)) {
      Pci pci{.bus_id = sysfs::bus_id_of(folder / name)};
      if (pci.bus_id.empty() || !seen.insert(pci.bus_id).second) continue;
      sysfs::read_pci(root, pci);
      const std::string driver = sysfs::driver_of(root, pci.bus_id);
      const std::string board = sysfs::read(folder / name / "board_id");
      // A driver that comes with the kernel has no version of its own.
      const std::string version = sysfs::read(root / "sys/module" / driver / "version");
      if (!driver.empty()) found[driver + " driver"].insert(version.empty() ? "in-tree" : version);
      found[join({driver, board.empty() ? pci.id : board, "firmware"}, " ")].insert(
          rdma ? sysfs::read(folder / name / "fw_ver") : ethernet_firmware(name));
    }
  }
}

void add_gpus(Found& found) {
  try {
    const Nvml driver;
    found["NVIDIA driver"] = {driver.text("nvmlSystemGetDriverVersion")};
    for (unsigned index = 0; index < driver.get("nvmlDeviceGetCount_v2").value_or(0); ++index) {
      if (const auto device = driver.get<nvml::Device>("nvmlDeviceGetHandleByIndex_v2", index))
        found[driver.text("nvmlDeviceGetName", *device) + " VBIOS"].insert(
            driver.text("nvmlDeviceGetVbiosVersion", *device));
    }
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the topology's notes tell of a missing driver
  }
}

}  // namespace

Versions read_versions(const sysfs::Path& root, bool with_gpus) {
  Found found{{"kernel", {sysfs::read(root / "proc/sys/kernel/osrelease")}},
              {"NVIDIA driver", {sysfs::read(root / "sys/module/nvidia/version")}}};
  add_nics(root, found);
  if (with_gpus) add_gpus(found);
  Versions versions;
  for (auto& [component, its] : found) {
    its.erase("");
    if (!its.empty()) versions[printable(component)] = printable(join({its.begin(), its.end()}, " and "));
  }
  return versions;
}

}  // namespace weft::checking
