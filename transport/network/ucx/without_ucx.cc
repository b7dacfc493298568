#include "transport/network/ucx/ucx_nics.h"

namespace weft::network {

std::unique_ptr<UcxNics> UcxNics::open(const NetworkOptions& /*options*/, std::vector<UcxPort>& ports,
                                       MessagePool& /*pool*/) {
  for (UcxPort& port : ports) {
    port.is_own = false;
    port.fault = "Weft was built without UCX's headers (libucx-dev, or conda-forge's ucx)";
  }
  return nullptr;
}

}  // namespace weft::network
