// Whether the devices and the addresses that a caller names are ones that Weft can use.
#pragma once

namespace weft::cuda {

void check_exists(int device);
// A kernel that touched a wrong pointer would take the whole CUDA context with it.
void check_reachable(const void* address, int device);

}  // namespace weft::cuda
