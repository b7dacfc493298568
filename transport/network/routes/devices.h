// This host's network devices.
#pragma once

#include <string>
#include <vector>

#include "support/codec.h"
#include "transport/network/network_options.h"
#include "transport/network/routes/ip_address.h"

namespace weft::network {

// One address of an IP interface.
struct Interface {
  std::string name;
  IpAddress address;
  IpAddress mask;
  int32_t megabits = 0;  // 0 where the driver does not say
  bool is_loopback = false;
  bool has_carrier = true;
  bool carries_data = true;  // else it only serves to set up paths through UCX, and to notice a peer's end

  WEFT_FIELDS(Interface, name, address, mask, megabits, is_loopback, has_carrier, carries_data)
};

// A device that UCX drives: a port of an RDMA adapter or, on request, an IP interface.
struct UcxPort {
  std::string name;  // as in UCX_NET_DEVICES
  int32_t megabits = 0;
  bool is_rdma = true;
  bool is_own = false;  // this rank sends through it while it works
  std::string fault;    // why it cannot be used

  // These do not travel.
  bool is_near = false;
  bool is_soft_roce = false;
  bool has_events = true;        // else UCX cannot wake a sleeper for it
  std::optional<int> gid_index;  // of RoCE: one that routers pass on

  WEFT_FIELDS(UcxPort, name, megabits, is_rdma, is_own, fault)
};

// Those that UCX_NET_DEVICES allows or, if it allows none, all. The fastest come first.
std::vector<Interface> ip_interfaces(const NetworkOptions& options);
// Those that UCX_NET_DEVICES and UCX_TLS allow, by name. So the n-th is on the same rail on like hosts.
std::vector<UcxPort> ucx_ports(const NetworkOptions& options);

// Sets `is_own`, among the nearest that work or, without those, the fastest that work.
void deal_ports(const NetworkOptions& options, std::vector<UcxPort>& ports);

bool is_near(const NetworkOptions& options, const std::string& device);
// Whether the `index`-th of `count` equally good devices falls to this rank.
bool is_dealt(const NetworkOptions& options, size_t index, size_t count);

// Why the interface cannot send now; empty if it can.
std::string interface_fault(const std::string& name);
// " with UCX_TLS=rc", or nothing.
std::string user_limits();

}  // namespace weft::network
