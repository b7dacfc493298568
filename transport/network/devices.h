// This host's network devices.
#pragma once

#include <string>
#include <vector>

#include "transport/network/ip_address.h"
#include "transport/network/network_links.h"

namespace weft::network {

// From the best to the worst.
enum class Medium : int32_t { rdma, loopback, tcp };

struct Device {
  std::string name;  // as in UCX_NET_DEVICES
  Medium medium = Medium::tcp;
  int megabits = 0;  // 0 where the driver does not say
  bool preferred = false;
  bool is_soft_roce = false;
  Seconds patience{};  // with a peer that is silent
  bool has_second_path =
      false;  // an RDMA device of a rank that learns of a peer's end by TCP or from its agent
  IpAddress address;
  IpAddress mask;
  std::string fault;  // why it cannot be used, where that shows without opening it
};

// These list what UCX_NET_DEVICES and UCX_TLS allow, the best first.

// The interfaces that are up and have an address.
std::vector<Device> ip_devices(const NetworkOptions& options);
// Every port. Among equals, the one that is this rank's turn comes first.
std::vector<Device> rdma_devices(const NetworkOptions& options);

}  // namespace weft::network
