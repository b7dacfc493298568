#pragma once

#include <string>
#include <vector>

#include "topology/discover/sysfs.h"
#include "topology/model/inventory.h"

namespace weft {

struct NetworkDevices {
  std::vector<Nic> nics;  // of their place in the PCI tree, only the bus id
  std::vector<PortAddress> addresses;
};

// The RDMA devices, then the Ethernet interfaces that belong to none, as the kernel lists them to any user.
NetworkDevices list_network_devices(const sysfs::Path& root);

// Opens each RDMA device with libibverbs, for its MTU and to learn whether this process can use it. One that
// it cannot use is marked as without RDMA, with a note.
void query_verbs(std::vector<Nic>& nics, std::vector<std::string>& notes);

}  // namespace weft
