#include "transport/network/network_links.h"

namespace weft {

std::unique_ptr<NetworkLinks> NetworkLinks::open(const NetworkOptions& /*options*/) {
  fail(ErrorCode::unsupported,
       "this job spans hosts, but Weft was built without UCX's headers. Install them (libucx-dev, or "
       "conda-forge's ucx) and build Weft again");
}

bool NetworkLinks::user_allows(const std::string& /*device*/, bool /*rdma*/) { return true; }

}  // namespace weft
