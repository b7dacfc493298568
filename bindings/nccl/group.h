// NCCL's groups. The calls inside one are held until it ends. Then Weft's run first, as NCCL puts a group's
// collectives before its sends and receives, and the rest reach NCCL together, in the program's order.
#pragma once

#include <functional>

#include "bindings/nccl/call.h"

namespace weft::nccl_front {

Result start_group();
Result end_group();
// NCCL gets every call, and runs none.
Result simulate_group(void* estimate);

// Runs the call now, or at the end of this thread's group.
Result submit(Call call);

// Gives the window to NCCL, and then to Weft: now, or at the end of this thread's group.
Result submit_window(Comm handle, const Registration& window);

// Runs `step`, which frees something, now or after the calls that this thread's group holds. Weft's part of
// `comm` lives until NCCL has finished: releasing it waits for the device.
Result submit_release(std::shared_ptr<Communicator> comm, std::function<Result()> step);

}  // namespace weft::nccl_front
