// Takes the place of pmix.cc where PMIx's headers are missing.
#include "runtime/bootstrap/bootstrap.h"
#include "support/error.h"

namespace weft {

std::unique_ptr<Bootstrap> pmix_bootstrap() {
  fail(ErrorCode::unsupported,
       "this job was started through PMIx, but Weft was built without it. Rebuild with PMIx's pkg-config "
       "file on "
       "PKG_CONFIG_PATH, or start the job with `weft run`");
}

}  // namespace weft
