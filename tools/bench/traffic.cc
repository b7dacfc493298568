#include "tools/bench/traffic.h"

#include <numeric>

namespace weft::bench {
namespace {

size_t uneven_count(const Collective& call, int from, int to, int ranks) {
  // Rows of a tensor start at such boundaries, and nccl-tests keeps to them too.
  constexpr size_t kAlignment = 16;
  const auto sum_up_to = [](size_t weight) { return weight * (weight + 1) / 2; };
  const size_t total = sum_up_to(ranks);
  const size_t grain = call.bytes() >= kAlignment * total ? kAlignment / size_of(call.type) : 1;
  const auto end_of = [&](int weight) {
    const size_t share = sum_up_to(weight);
    const size_t end = call.count / total * share + call.count % total * share / total;
    return weight == ranks ? end : end / grain * grain;
  };
  // A rank keeps the part of middle length, as bus bandwidth assumes that it keeps an nth.
  const int weight = (to - from + ranks + (ranks - 1) / 2) % ranks + 1;
  return end_of(weight) - end_of(weight - 1);
}

template <class CountOf>
Parts lay_out(int ranks, const CountOf& count_of_peer) {
  Parts parts{std::vector<size_t>(ranks), std::vector<size_t>(ranks)};
  for (int peer = 0; peer < ranks; ++peer) parts.counts[peer] = count_of_peer(peer);
  std::exclusive_scan(parts.counts.begin(), parts.counts.end(), parts.offsets.begin(), size_t{0});
  return parts;
}

}  // namespace

size_t count_between(const Collective& call, int from, int to, int ranks) {
  if (call.kind == CollectiveKind::all_to_all_v) return uneven_count(call, from, to, ranks);
  if (call.kind == kSendRecv) return to == next_in_ring(from, ranks) ? call.count : 0;
  return call.has_input(from) && call.has_output(to) ? call.count : 0;
}

Parts Parts::sent_by(int rank, const Collective& call, int ranks) {
  return lay_out(ranks, [&](int peer) { return count_between(call, rank, peer, ranks); });
}

Parts Parts::received_by(int rank, const Collective& call, int ranks) {
  return lay_out(ranks, [&](int peer) { return count_between(call, peer, rank, ranks); });
}

}  // namespace weft::bench
