#include "topology/json.h"

#include "support/json/json_writer.h"
#include "topology/model/fields.h"
#include "topology/model/validate.h"

namespace weft {

using json_codec::Input;
using json_codec::Path;
using json_codec::Writer;

namespace {

constexpr int kVersion = 1;
constexpr const char* kFormat = "weft-topology";

struct StoredHost {
  Host host;
  size_t type = 0;
};

struct StoredType {
  Hardware hardware;
  std::vector<int> rails;
  std::vector<std::optional<int>> nic_of_gpu;
};

struct Document {
  Inventory& rest;  // all but the hosts
  Summary summary;
  std::vector<Warning> warnings;
  std::vector<StoredType> host_types;
  std::vector<StoredHost> hosts;
};

}  // namespace

static void fields(auto& visit, PortAddress& address) {
  visit("device", address.device);
  visit("number", address.number);
  visit("guid", json_codec::Hex{address.guid});
  visit("roce_v2_gid", address.roce_v2_gid);
}

static void fields(auto& visit, Switch& each) {
  visit.required("name", each.name);
  visit("guid", json_codec::Hex{each.guid});
  visit("model", each.model);
  visit("network", each.network);
  visit("level", each.level);
}

static void fields(auto& visit, Adapter& adapter) {
  visit("host", adapter.host);
  visit("name", adapter.name);
  visit("guid", json_codec::Hex{adapter.guid});
  visit("is_aggregation_node", adapter.is_aggregation_node);
}

static void fields(auto& visit, Cable::End& end) {
  visit.required("kind", end.kind);
  visit.required("index", end.index);
  visit("port", end.port);
}

static void fields(auto& visit, Cable& cable) {
  visit.required("a", cable.a);
  visit.required("b", cable.b);
  visit("gbit_per_s", cable.gbit_per_s);
  visit("lanes", cable.lanes);
}

static void fields(auto& visit, Fabric& fabric) {
  visit.line_per_field();
  visit.required("switches", fabric.switches);
  visit.required("adapters", fabric.adapters);
  visit.required("cables", fabric.cables);
}

static void fields(auto& visit, Summary& summary) {
  visit("hosts", summary.hosts);
  visit("gpus", summary.gpus);
  visit("nics", summary.nics);
  visit("switches", summary.switches);
  visit("nvlink_domains", summary.nvlink_domains);
}

static void fields(auto& visit, Warning& warning) {
  visit("kind", warning.kind);
  visit("hosts", warning.hosts);
  visit("device", warning.device);
  visit("message", warning.message);
}

namespace {

void fields(auto& visit, StoredHost& stored) {
  Host& host = stored.host;
  visit("name", host.name);
  visit.required("type", stored.type);
  visit("nvlink_fabric", host.nvlink_fabric);
  visit("nvlink_fabric_fault", host.nvlink_fabric_fault);
  visit("imex_channel", host.imex_channel);
  visit("block", host.block);
  visit("gpu_uuids", host.gpu_uuids);
  visit("addresses", host.addresses);
}

void fields(auto& visit, StoredType& type) {
  fields(visit, type.hardware);
  visit.derived("rails", type.rails);
  visit.derived("nic_of_gpu", type.nic_of_gpu);
}

void fields(auto& visit, Document& document) {
  visit.line_per_field();
  visit.derived("format", std::string(kFormat));
  visit.derived("version", kVersion);
  visit.required("summary", document.summary);
  visit.derived("warnings", document.warnings);
  visit("notes", document.rest.notes);
  visit.required("host_types", document.host_types);
  visit.required("hosts", document.hosts);
  visit("block_sizes", document.rest.block_sizes);
  visit("fabric", document.rest.fabric);
}

// The long lists, decoded item by item while the text is parsed.
struct LongLists {
  std::vector<StoredHost> hosts;
  Fabric fabric;

  bool take(std::string_view list, const Input& item) {
    const auto into = [&](auto& items) {
      const Path root;
      const Path above{&root, list.substr(1)};
      const Path path{&above, {}, items.size()};
      json_codec::decode(item, items.emplace_back(), path);
      return true;
    };
    if (hosts.size() > kMaxHosts) fail(ErrorCode::invalid_argument, ".hosts has more than {}", kMaxHosts);
    if (list == ".fabric.cables") return into(fabric.cables);
    if (list == ".fabric.adapters") return into(fabric.adapters);
    if (list == ".fabric.switches") return into(fabric.switches);
    return list == ".hosts" && into(hosts);
  }
};

void require_format(const Input& json) {
  if (!json.contains("format") || json["format"] != kFormat) {
    fail(ErrorCode::invalid_argument,
         "line 1: this JSON was not written by `weft topo`: .format is not \"{}\"", kFormat);
  }
  json_codec::require_version(json, kVersion);
}

Input parse_document(std::string_view text, LongLists& lists) {
  // A bad item is reported only once the document is known to be Weft's, and of this version.
  std::optional<std::string> bad_item;
  Input json = json_codec::parse(text, [&](std::string_view list, const Input& item) {
    try {
      return bad_item ? list == ".hosts" || list.starts_with(".fabric.") : lists.take(list, item);
    } catch (const Failure& failure) {
      bad_item = failure.what();
      return true;
    }
  });
  require_format(json);
  if (bad_item) fail(ErrorCode::invalid_argument, "{}", *bad_item);
  return json;
}

template <class T>
std::string to_text(const T& value) {
  std::string text;
  Writer::write(value, [&](std::string_view part) { text += part; });
  return text;
}

}  // namespace

void write_json(const Topology& topology, const std::vector<Warning>& warnings,
                const std::function<void(std::string_view)>& sink) {
  // A Writer only reads.
  Document document{const_cast<Inventory&>(topology.inventory()), topology.summary(), warnings};
  for (const HostType& type : topology.types())
    document.host_types.push_back({*type.hardware, type.rails, type.nic_of_gpu});
  for (int host = 0; host < topology.host_count(); ++host)
    document.hosts.push_back({topology.host(host), static_cast<size_t>(topology.type_index(host))});
  Writer::write(document, sink);
}

std::string to_json(const Topology& topology) {
  std::string text;
  write_json(topology, {}, [&](std::string_view part) { text += part; });
  return text;
}

Inventory from_json(std::string_view text) {
  LongLists lists;
  Inventory inventory;
  Document document{inventory};
  json_codec::decode(parse_document(text, lists), document, {});
  if (inventory.fabric) inventory.fabric = std::move(lists.fabric);

  std::vector<std::shared_ptr<const Hardware>> types;
  types.reserve(document.host_types.size());
  for (StoredType& type : document.host_types)
    types.push_back(std::make_shared<const Hardware>(std::move(type.hardware)));
  for (auto& [host, type] : lists.hosts) {
    if (type >= types.size())
      fail(ErrorCode::invalid_argument, ".hosts[{}].type is not in .host_types", inventory.hosts.size());
    host.hardware = types[type];
    inventory.hosts.push_back(std::move(host));
  }
  const Topology topology(std::move(inventory));
  if (topology.summary() != document.summary)
    fail(ErrorCode::invalid_argument, ".summary contradicts the hosts and switches that are listed");
  return topology.inventory();
}

}  // namespace weft
