#include "runtime/host/moe/moe_runner.h"

namespace weft::host {

int MoeRunner::rank_of(moe::Place place) const {
  if (place >= 0 && moe::rank_of(place) < shape().ranks) return moe::rank_of(place);
  throw Failure(ErrorCode::routing,
                roster()[roster().rank].describe() + " has a routing that weft_moe_route has not filled",
                roster().rank);
}

size_t MoeRunner::own_row(moe::Place place, int source) const {
  if (std::cmp_less(moe::row_of(place), routing().rows)) return moe::row_of(place);
  fail(ErrorCode::routing, "{} and {} use different routings in {}", roster()[source].describe(),
       roster()[roster().rank].describe(), describe(id().collective));
}

}  // namespace weft::host
