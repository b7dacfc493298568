#include "topology/discover/sysfs.h"

#include <algorithm>
#include <fstream>

#include "support/text.h"
#include "topology/model/notation.h"

namespace weft::sysfs {
namespace {

Path resolve(const Path& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored);
}

std::optional<PcieLink> read_link(const Path& function, const std::string& which) {
  const std::optional<double> speed = leading_rate(read(function / (which + "_link_speed")));
  const int width = to_integer(read(function / (which + "_link_width"))).value_or(0);
  // Virtual functions report a width of 0 or 255.
  if (!speed || width < 1 || width > 32) return std::nullopt;
  return PcieLink::of(*speed, width);
}

}  // namespace

std::string read(const Path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return std::string(trim(line));
}

std::vector<std::string> list(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names, natural_less);
  return names;
}

bool exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::string bus_id_of(const Path& class_device) {
  // Virtio and mlx5's sub-functions put a device of their own below the function.
  const Path device = resolve(class_device / "device");
  for (const Path& candidate : {device, device.parent_path()}) {
    std::string name = candidate.filename();
    if (std::ranges::count(name, ':') == 2 && name.find('.') == name.size() - 2) return name;
  }
  return "";
}

std::string driver_of(const Path& root, const std::string& bus_id) {
  return resolve(root / "sys/bus/pci/devices" / bus_id / "driver").filename();
}

void read_pci(const Path& root, Pci& pci) {
  const Path function = pci.bus_id.empty() ? Path() : resolve(root / "sys/bus/pci/devices" / pci.bus_id);
  if (function.empty()) return;
  const auto vendor = to_integer(read(function / "vendor"), 16);
  const auto device = to_integer(read(function / "device"), 16);
  if (vendor && device) pci.id = fmt::format("{:04x}:{:04x}", *vendor, *device);
  if (const int node = to_integer(read(function / "numa_node")).value_or(-1); node >= 0 && !pci.numa_node) {
    pci.numa_node = node;
  }
  if (const auto link = read_link(function, "current")) pci.link = link;
  // A virtual machine hides the port above, and with it what the link could do.
  const auto own = read_link(function, "max");
  const auto above = read_link(function.parent_path(), "max");
  if (own && above) {
    pci.best_link = PcieLink::of(std::min(own->gt_per_s, above->gt_per_s).value_or(0),
                                 std::min(own->width, above->width).value_or(0));
  }
}

}  // namespace weft::sysfs
