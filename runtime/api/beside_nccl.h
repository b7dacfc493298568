// For the NCCL front end of the same build only. This is no part of the API, and may change at any time.
#pragma once

#include <weft/weft.h>

// As weft_prepare, for a caller that has an NCCL communicator of the same ranks. It must give that one its
// sends and receives, and every call whose plan is `nccl`. Weft starts only the NCCL communicators of other
// plans.
extern "C" WEFT_API weft_status weft_private_prepare_beside_nccl(weft_comm* comm, int cuda_device);
