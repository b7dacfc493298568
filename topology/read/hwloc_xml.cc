// lstopo's XML, versions 1 to 3. hwloc's own importer is not used: it gives no line for an error, aborts on
// some damaged files, and refuses those of a later hwloc.

#include <algorithm>
#include <cmath>
#include <map>

#include "support/text.h"
#include "topology/catalogue/catalogue.h"
#include "topology/discover/hwloc_object.h"
#include "topology/model/notation.h"
#include "topology/model/validate.h"
#include "topology/read/readers.h"
#include "topology/read/xml.h"

namespace weft {
namespace {

using pugi::xml_node;
using Type = HwlocObject::Type;

constexpr int kNewestVersion = 3;

class TreeReader {
 public:
  TreeReader(const XmlDocument& xml, int version) : xml_(xml), version_(version) {}

  HwlocObject read(xml_node element) {
    HwlocObject object{.type = type_of(element),
                       .name = element.attribute("name").value(),
                       .subtype = element.attribute("subtype").value()};
    object.cpus = xml_.mask(element, "cpuset");
    object.numa_nodes = xml_.mask(element, "nodeset");
    // Each object keeps its CPUs as a list, so a small file could otherwise ask for a great deal of memory.
    bits_ += object.cpus.size() + object.numa_nodes.size();
    if (++objects_ > kMaxObjects || bits_ > kMaxBits) {
      xml_.refuse(element, "there are more objects than a host of {} CPUs has", kMaxCpusPerHost);
    }
    if (object.type == Type::numa_node) {
      object.os_index = xml_.small_number(element, "os_index").value_or(0);
      object.bytes = xml_.number(element, "local_memory").value_or(0);
    } else if (object.type == Type::cache) {
      object.bytes = xml_.number(element, "cache_size").value_or(0);
      object.cache_level = xml_.small_number(element, "depth").value_or(0);
      object.line_bytes = xml_.small_number(element, "cache_linesize").value_or(0);
    } else if (object.type == Type::pci_device || object.type == Type::pci_bridge) {
      read_pci(element, object);
    } else if (object.type == Type::os_device) {
      object.os_device = os_device_of(element);
    }
    for (const xml_node info : element.children("info"))
      object.infos[info.attribute("name").value()] = info.attribute("value").value();
    by_id_[element.attribute("gp_index").value()] = element;
    for (const xml_node child : element.children("object")) object.children.push_back(read(child));
    return object;
  }

  // The NVLinkBandwidth matrix, in MB/s, between GPUs, NVSwitches and packages.
  void read_nvlinks(xml_node matrix, Hardware& hardware) const {
    const std::vector<std::string_view> ids = words(matrix, "indexes");
    const std::vector<std::string_view> values = words(matrix, "u64values");
    if (ids.size() != xml_.number(matrix, "nbobjs", kMaxDevicesPerHost) ||
        values.size() != ids.size() * ids.size()) {
      xml_.refuse(matrix, "the NVLink matrix has {} objects and {} values, which does not fit nbobjs",
                  ids.size(), values.size());
    }
    std::vector<NvLink> ends;  // as far ends
    ends.reserve(ids.size());
    for (const std::string_view id : ids)
      ends.push_back(end_of(matrix, id.substr(id.find(':') + 1), hardware, static_cast<int>(ends.size())));

    std::map<NvLink, double> rates;
    for (size_t index = 0; index < values.size(); ++index) {
      const NvLink& near = ends[index / ids.size()];
      const NvLink& far = ends[index % ids.size()];
      const auto mbyte = to_integer<uint32_t>(values[index]);
      if (!mbyte) xml_.refuse(matrix, "'{}' is not a bandwidth", values[index]);
      if (*mbyte == 0 || near.end != NvLink::End::gpu ||
          (far.end == NvLink::End::gpu && far.peer <= near.peer))
        continue;
      rates[{near.peer, far.end, far.peer}] = *mbyte / 1000.0;
    }
    set_nvlinks(rates, hardware);
  }

 private:
  static constexpr size_t kMaxObjects = size_t{8} * kMaxCpusPerHost;
  static constexpr size_t kMaxBits = size_t{256} * kMaxCpusPerHost;

  Type type_of(xml_node element) const {
    static const std::map<std::string_view, Type> types{
        {"Package", Type::package}, {"Socket", Type::package}, {"NUMANode", Type::numa_node},
        {"Core", Type::core},       {"PU", Type::cpu},         {"PCIDev", Type::pci_device},
        {"OSDev", Type::os_device}, {"Machine", Type::other},  {"System", Type::other},
        {"Group", Type::other},     {"Die", Type::other},      {"Misc", Type::other},
        {"MemCache", Type::other}};
    const std::string_view name = element.attribute("type").value();
    if (const auto known = types.find(name); known != types.end()) return known->second;
    if (name == "Bridge")
      return std::string_view(element.attribute("bridge_type").value()).starts_with('0') ? Type::host_bridge
                                                                                         : Type::pci_bridge;
    if (!name.ends_with("Cache")) xml_.refuse(element, "\"{}\" is not a type of hwloc object", name);
    constexpr int kInstructions = 2;
    return xml_.small_number(element, "cache_type") == kInstructions ? Type::other : Type::cache;
  }

  // Version 3 made the kinds into bits.
  HwlocObject::OsDevice os_device_of(xml_node element) const {
    const int kind = xml_.small_number(element, "osdev_type").value_or(0);
    if (version_ < 3 ? kind == 3 : (kind & 1 << 5) != 0) return HwlocObject::OsDevice::rdma;
    if (version_ < 3 ? kind == 2 : (kind & 1 << 4) != 0) return HwlocObject::OsDevice::network;
    return HwlocObject::OsDevice::other;
  }

  // pci_type="0302 [10de:2330] [10de:16c1] a1"
  void read_pci(xml_node element, HwlocObject& object) const {
    const std::vector<std::string_view> parts = split(element.attribute("pci_type").value(), " []");
    const std::optional<uint16_t> pci_class =
        parts.size() < 2 ? std::nullopt : to_integer<uint16_t>(parts[0], 16);
    object.pci.bus_id = normal_bus_id(element.attribute("pci_busid").value());
    if (!pci_class || object.pci.bus_id.empty())
      xml_.refuse(element, "a PCI object has no usable pci_busid or pci_type");
    object.pci_class = *pci_class;
    object.pci.id = parts[1];
    const double gbyte = leading_rate(element.attribute("pci_link_speed").value()).value_or(0);
    if (gbyte >= 0.01) object.pci.link = PcieLink{std::round(gbyte * 100) / 100};
  }

  static std::vector<std::string_view> words(xml_node matrix, const char* name) {
    std::vector<std::string_view> all;
    for (const xml_node part : matrix.children(name)) {
      for (const std::string_view word : split(part.child_value())) all.push_back(word);
    }
    return all;
  }

  NvLink end_of(xml_node matrix, std::string_view id, const Hardware& hardware, int position) const {
    const auto found = by_id_.find(id);
    if (found == by_id_.end())
      xml_.refuse(matrix, "the NVLink matrix names object {}, which the file lacks", id);
    const xml_node element =
        type_of(found->second) == Type::os_device ? found->second.parent() : found->second;
    const std::string bus_id = normal_bus_id(element.attribute("pci_busid").value());
    for (const Gpu& gpu : hardware.known_gpus()) {
      if (gpu.pci.bus_id == bus_id) return {.end = NvLink::End::gpu, .peer = gpu.index};
    }
    return {.end = bus_id.empty() ? NvLink::End::cpu : NvLink::End::nvswitch, .peer = position};
  }

  // The file has each bundle's rate, not its links. For an unknown GPU, the thinnest bundle counts as one
  // link.
  static void set_nvlinks(const std::map<NvLink, double>& rates, Hardware& hardware) {
    Catalogue::standard().complete(hardware);
    double thinnest = 1e9;
    for (const auto& [link, rate] : rates) thinnest = std::min(thinnest, rate);
    std::vector<Gpu> gpus = hardware.known_gpus();
    std::vector<NvLink>& links = hardware.nvlinks.emplace();
    for (const auto& [link, rate] : rates) {
      const double each = gpus[link.gpu].nvlink_gbyte_per_s.value_or(thinnest);
      gpus[link.gpu].nvlink_gbyte_per_s = each;
      if (link.end == NvLink::End::gpu && !gpus[link.peer].nvlink_gbyte_per_s)
        gpus[link.peer].nvlink_gbyte_per_s = each;
      links.push_back(
          {link.gpu, link.end, link.peer, static_cast<int>(std::clamp(std::round(rate / each), 1.0, 1e6))});
    }
    hardware.gpus = std::move(gpus);
  }

  const XmlDocument& xml_;
  int version_;
  size_t objects_ = 0;
  size_t bits_ = 0;
  std::map<std::string_view, xml_node> by_id_;
};

}  // namespace

Inventory read_hwloc_xml(std::string_view text) {
  const XmlDocument xml(text, "topology");
  const std::string_view stated = xml.root().attribute("version").as_string("1");
  const int version = to_integer(stated.substr(0, stated.find('.'))).value_or(0);
  if (version < 1 || version > kNewestVersion) {
    xml.refuse(xml.root(), "this is hwloc XML {}; Weft reads versions 1 to {}", stated, kNewestVersion);
  }
  const xml_node machine = xml.root().child("object");
  if (!machine) xml.refuse(xml.root(), "<topology> has no <object>");

  TreeReader reader(xml, version);
  const HwlocObject root = reader.read(machine);
  HwlocHost found =
      in_context(fmt::format("line {}", xml.line_of(machine)), [&] { return describe_host(root); });
  validate(found.hardware);
  for (const xml_node element : xml.root().children()) {
    if (element.attribute("name").value() == std::string_view("NVLinkBandwidth") && found.hardware.gpus)
      reader.read_nvlinks(element, found.hardware);
  }
  // Version 3 moved this from the machine to the topology.
  Host host{xml.root().find_child_by_attribute("info", "name", "HostName").attribute("value").value()};
  if (host.name.empty()) host.name = root.info("HostName");
  host.hardware = std::make_shared<const Hardware>(std::move(found.hardware));
  host.gpu_uuids = std::move(found.gpu_uuids);
  host.addresses = std::move(found.addresses);
  return {.hosts = {std::move(host)}};
}

}  // namespace weft
