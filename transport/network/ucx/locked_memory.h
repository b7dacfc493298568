// The limit on locked memory, which RDMA needs.
#pragma once

namespace weft::network {

// Throws unless this process may pin what one more RDMA worker needs. UCX, when it cannot register its
// receive buffers, tries again for ever.
void require_lockable_memory();

}  // namespace weft::network
