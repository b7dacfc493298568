// UCX's hold on one device. All the endpoints of a process share it, and it lasts until the process ends.
#pragma once

#include "transport/network/routes/devices.h"
#include "transport/network/ucx/ucx_library.h"

namespace weft::network {

// Throws with UCX's reason if the device cannot be used.
ucp_context_h context_of(const UcxPort& port, const NetworkOptions& options);

// One that knows GPU memory too. It is apart from the others, since it starts CUDA. Throws if this UCX has no
// CUDA support.
ucp_context_h gpu_context_of(const UcxPort& port, const NetworkOptions& options);

}  // namespace weft::network
