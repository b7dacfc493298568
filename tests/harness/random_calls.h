#pragma once

#include <cmath>
#include <random>
#include <span>

#include "collectives/collective.h"

namespace weft::testing {

inline constexpr CollectiveKind kEveryKind[] = {CollectiveKind::all_reduce,     CollectiveKind::all_gather,
                                                CollectiveKind::reduce_scatter, CollectiveKind::broadcast,
                                                CollectiveKind::reduce,         CollectiveKind::gather,
                                                CollectiveKind::scatter,        CollectiveKind::all_to_all};

// Its longer buffer has up to `most_bytes`, with every order of magnitude as likely. Some are empty.
inline Collective random_collective(std::mt19937& random, std::span<const CollectiveKind> kinds, int ranks,
                                    size_t most_bytes) {
  Collective call{.count = 1,
                  .kind = kinds[random() % kinds.size()],
                  .type = static_cast<DataType>(random() % kDataTypeCount)};
  const auto most = static_cast<double>(most_bytes) / static_cast<double>(call.whole_bytes(ranks));
  call.count = static_cast<size_t>(std::pow(most, std::uniform_real_distribution(-0.03, 1.0)(random)));
  if (has_root(call.kind)) call.root = static_cast<int>(random() % ranks);
  if (reduces(call.kind) && random() % 3 != 0) {
    call.op = static_cast<ReduceOp>(random() % kReduceOpCount);
    if (is_bitwise(call.op) && is_floating(call.type)) call.op = ReduceOp::average;
  }
  return call;
}

}  // namespace weft::testing
