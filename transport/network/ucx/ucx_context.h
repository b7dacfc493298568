// UCX's hold on one device. All the communicators of a process share it, and it lasts until the process ends.
#pragma once

#include <atomic>

#include "transport/network/devices.h"
#include "transport/network/route_choice.h"
#include "transport/network/ucx/ucx_library.h"

namespace weft::network {

struct UcxContext {
  // Throws with UCX's reason if the device cannot be used.
  static UcxContext& of(const Device& device);

  ucp_context_h handle = nullptr;
  std::atomic<Reputation> reputation = Reputation::unknown;
};

// One that knows GPU memory too. It is apart from the others, since it starts CUDA. Throws if this UCX has no
// CUDA support.
ucp_context_h gpu_context_of(const Device& device);

}  // namespace weft::network
