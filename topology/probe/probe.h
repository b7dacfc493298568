#pragma once

// Live sources that look beyond the host. Neither throws: what fails becomes a note.

#include "topology/model/inventory.h"

namespace weft {

// Every InfiniBand subnet that this host is on, swept with libibnetdisc. It needs access to
// /dev/infiniband/umad*.
Inventory sweep_infiniband();

// The switches at the far ends of the host's Ethernet ports, from lldpd.
Inventory ask_lldpd(const Host& host);

}  // namespace weft
