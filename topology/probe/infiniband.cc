#if __has_include(<infiniband/ibnetdisc.h>)
#include <infiniband/ibnetdisc.h>
#include <infiniband/umad.h>
#endif

#include <map>
#include <set>

#include "support/shared_library.h"
#include "support/text.h"
#include "topology/discover/sysfs.h"
#include "topology/probe/probe.h"
#include "topology/read/infiniband_builder.h"

namespace weft {
namespace {

#if __has_include(<infiniband/ibnetdisc.h>)

class Sweep {
 public:
  Inventory run() && {
    char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN] = {};
    const int count = WEFT_REQUIRE_SYMBOL(library_, umad_get_cas_names)(names, UMAD_MAX_DEVICES);
    for (int index = 0; index < count; ++index) {
      umad_ca_t adapter{};
      if (WEFT_REQUIRE_SYMBOL(library_, umad_get_ca)(names[index], &adapter) != 0) continue;
      for (umad_port_t* port : adapter.ports) {
        if (port != nullptr) sweep_from(*port);
      }
      WEFT_REQUIRE_SYMBOL(library_, umad_release_ca)(&adapter);
    }
    Inventory inventory = seen_ports_.empty() ? Inventory() : std::move(builder_).finish();
    if (!refused_.empty()) {
      inventory.notes.push_back(
          fmt::format("the InfiniBand switches behind {} are unknown: the sweep failed. It needs access to "
                      "/dev/infiniband/umad*; without that, give "
                      "--from the output of ibnetdiscover",
                      join(refused_, ", ")));
    }
    return inventory;
  }

 private:
  void sweep_from(umad_port_t& port) {
    const bool has_link = rdma_port_state(static_cast<int>(port.state)) != PortState::down;
    if (!has_link || std::string_view(port.link_layer) == "Ethernet" ||
        seen_ports_.contains(be64toh(port.port_guid)))
      return;
    ibnd_config_t config{};
    const std::unique_ptr<ibnd_fabric_t, decltype(&ibnd_destroy_fabric)> subnet(
        WEFT_REQUIRE_SYMBOL(library_, ibnd_discover_fabric)(port.ca_name, port.portnum, nullptr, &config),
        WEFT_REQUIRE_SYMBOL(library_, ibnd_destroy_fabric));
    if (!subnet) {
      refused_.emplace_back(port.ca_name);
      return;
    }
    for (ibnd_node_t* node = subnet->nodes; node != nullptr; node = node->next) {
      const int near = add_node(*node);
      for (int number = 1; number <= node->numports; ++number) {
        ibnd_port_t* end = node->ports[number];
        if (end == nullptr || end->remoteport == nullptr) continue;
        seen_ports_.insert(end->guid);
        builder_.connect(near, number, add_node(*end->remoteport->node), end->remoteport->portnum,
                         lanes(*end), infiniband_lane_rate(speed(*end)));
      }
    }
  }

  int add_node(ibnd_node_t& node) {
    const int number = builder_.node(fmt::format("{:#018x}", node.guid));
    builder_[number].is_switch = node.type != IB_NODE_CA;
    builder_[number].guid = node.guid;
    builder_[number].description = node.nodedesc;
    builder_[number].device_id = static_cast<int>(field_(node.info, 0, IB_NODE_DEVID_F));
    return number;
  }

  std::optional<int> lanes(ibnd_port_t& port) const {
    static const std::map<uint32_t, int> by_code{{1, 1}, {2, 4}, {4, 8}, {8, 12}, {16, 2}};
    const auto found = by_code.find(field_(port.info, 0, IB_PORT_LINK_WIDTH_ACTIVE_F));
    return found != by_code.end() ? std::optional(found->second) : std::nullopt;
  }

  std::string_view speed(ibnd_port_t& port) const {
    // LinkSpeedExtActive2, bits 449 and 450 of PortInfo, which older libraries have no name for.
    if ((port.info[56] >> 5 & 3) != 0) return "XDR";
    static const std::map<uint32_t, std::string_view> extended_names{
        {1, "FDR"}, {2, "EDR"}, {4, "HDR"}, {8, "NDR"}};
    static const std::map<uint32_t, std::string_view> basic_names{{1, "SDR"}, {2, "DDR"}, {4, "QDR"}};
    const uint32_t extended = field_(port.info, 0, IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
    const auto& names = extended != 0 ? extended_names : basic_names;
    const auto found =
        names.find(extended != 0 ? extended : field_(port.info, 0, IB_PORT_LINK_SPEED_ACTIVE_F));
    return found != names.end() ? found->second : "";
  }

  // It brings libibmad and libibumad with it.
  SharedLibrary library_{"libibnetdisc.so.5"};
  decltype(&mad_get_field) field_ = WEFT_REQUIRE_SYMBOL(library_, mad_get_field);
  InfinibandBuilder builder_;
  std::set<uint64_t> seen_ports_;
  std::vector<std::string> refused_;
};

Inventory sweep() { return Sweep().run(); }

#else

Inventory sweep() { fail(ErrorCode::unsupported, "Weft was built without libibnetdisc's headers"); }

#endif

}  // namespace

Inventory sweep_infiniband() {
  try {
    return sweep();
  } catch (const Failure& failure) {
    if (sysfs::list("/sys/class/infiniband").empty()) return {};
    return {.notes = {fmt::format("any InfiniBand switches are unknown: {}", failure.what())}};
  }
}

}  // namespace weft
