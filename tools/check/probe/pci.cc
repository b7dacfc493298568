#include "tools/check/probe/pci.h"

#include <linux/pci_regs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <set>

#include "support/text.h"

namespace weft::checking {
namespace {

std::map<std::string, std::string> list_gpus(const sysfs::Path& root) {
  const sysfs::Path functions = root / "sys/bus/pci/devices";
  std::map<std::string, std::string> drivers;
  for (const std::string& bus_id : sysfs::list(functions)) {
    const bool is_gpu =
        sysfs::read(functions / bus_id / "vendor") == "0x10de" &&
        sysfs::read(functions / bus_id / "class").starts_with("0x03");  // a display controller
    if (is_gpu) drivers[bus_id] = sysfs::driver_of(root, bus_id);
  }
  return drivers;
}

// The bridges above a function, without the root port, above which traffic goes through the CPU anyway.
void add_switch_ports(const sysfs::Path& function, std::set<sysfs::Path>& ports) {
  std::error_code ignored;
  for (sysfs::Path port = std::filesystem::canonical(function, ignored).parent_path();
       port.has_relative_path() && sysfs::exists(port.parent_path() / "config"); port = port.parent_path())
    ports.insert(port);
}

// The control register of the port's Access Control Services: 0 if it has none, and unknown if the kernel
// shows this user only the start of the configuration space.
std::optional<uint16_t> acs_control(const sysfs::Path& port) {
  std::array<char, PCI_CFG_SPACE_EXP_SIZE> space{};
  std::ifstream file(port / "config", std::ios::binary);
  if (file.read(space.data(), space.size()).gcount() < PCI_CFG_SPACE_SIZE) return std::nullopt;
  const auto word_at = [&](size_t at) {
    uint32_t word = 0;
    if (at + sizeof word <= space.size()) std::memcpy(&word, &space[at], sizeof word);
    return word;
  };
  size_t at = PCI_CFG_SPACE_SIZE;
  for (size_t hops = 0; at >= PCI_CFG_SPACE_SIZE && hops < space.size() / 8; ++hops) {
    if (PCI_EXT_CAP_ID(word_at(at)) == PCI_EXT_CAP_ID_ACS) return word_at(at + PCI_ACS_CTRL) & 0xffff;
    at = PCI_EXT_CAP_NEXT(word_at(at));
  }
  return 0;
}

}  // namespace

PciFacts read_pci_facts(const sysfs::Path& root) {
  PciFacts facts{list_gpus(root), sysfs::exists(root / "dev/nvidiactl")};
  if (facts.gpu_drivers.empty()) return facts;
  std::set<sysfs::Path> ports;
  for (const auto& [bus_id, driver] : facts.gpu_drivers)
    add_switch_ports(root / "sys/bus/pci/devices" / bus_id, ports);
  for (const std::string& adapter : sysfs::list(root / "sys/class/infiniband"))
    add_switch_ports(root / "sys/class/infiniband" / adapter / "device", ports);
  for (const sysfs::Path& port : ports) {
    const std::optional<uint16_t> control = acs_control(port);
    facts.is_acs_hidden |= !control;
    // With ATS, as virtual machines use it, translated requests may still take the short way.
    if (control && (*control & (PCI_ACS_RR | PCI_ACS_CR)) != 0 && (*control & PCI_ACS_DT) == 0)
      facts.acs_ports.push_back(port.filename());
  }
  return facts;
}

std::optional<int> granted_gpus(const sysfs::Path& root, const char* setting) {
  std::optional<int> granted;
  if (setting != nullptr) {
    // As in CUDA, the list ends at the first item that names no GPU.
    const std::vector<std::string_view> items = split(setting, ", ");
    granted = std::ranges::find_if_not(items,
                                       [](std::string_view item) {
                                         return to_integer<unsigned>(item) || item.starts_with("GPU-") ||
                                                item.starts_with("MIG-");
                                       }) -
              items.begin();
  }
  int files = 0;
  int open = 0;
  for (const std::string& name : sysfs::list(root / "dev")) {
    if (!name.starts_with("nvidia") || !to_integer<unsigned>(name.substr(std::strlen("nvidia")))) continue;
    ++files;
    open += static_cast<int>(::access((root / "dev" / name).c_str(), R_OK) == 0);
  }
  const auto is_served = [](const auto& entry) { return entry.second == "nvidia"; };
  if (files > 0 && open < std::ranges::count_if(list_gpus(root), is_served))
    granted = std::min(open, granted.value_or(open));
  return granted;
}

}  // namespace weft::checking
