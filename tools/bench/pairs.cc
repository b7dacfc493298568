#include "tools/bench/pairs.h"

#include <algorithm>
#include <array>
#include <set>

#include "tools/bench/measure.h"
#include "tools/check/survey/schedule.h"

namespace weft::bench {
namespace {

constexpr int kMostRanksForAllPairs = 32;

// A pair on different rails borrows one of them, and would halve the rate of a pair that has it too. So a
// host takes part in only one pair of a round.
std::vector<checking::Matching> plan_rounds(const std::vector<int>& hosts) {
  const auto ranks = static_cast<int>(hosts.size());
  std::vector<checking::Matching> rounds;
  for (checking::Matching& rest :
       ranks <= kMostRanksForAllPairs ? checking::all_pairs(ranks) : checking::sample_pairs(ranks, 0)) {
    while (!rest.empty()) {
      std::set<int> busy;
      checking::Matching& round = rounds.emplace_back();
      for (const checking::Path pair : std::exchange(rest, {})) {
        const int from = hosts[pair.from];
        const int to = hosts[pair.to];
        const bool must_wait = busy.contains(from) || busy.contains(to);
        (must_wait ? rest : round).push_back(pair);
        if (!must_wait) busy.insert({from, to});
      }
    }
  }
  return rounds;
}

PairRate::Kind kind_of(const std::vector<int>& hosts, int rank, int peer) {
  const auto local_rank = [&](int one) { return std::count(hosts.begin(), hosts.begin() + one, hosts[one]); };
  if (hosts[rank] == hosts[peer]) return PairRate::Kind::same_host;
  return local_rank(rank) == local_rank(peer) ? PairRate::Kind::same_rail : PairRate::Kind::across_rails;
}

}  // namespace

std::vector<PairRate> measure_pairs(Communicator& comm, Bed& bed, int host, size_t bytes) {
  constexpr int kCalls = 3;
  std::vector<int> hosts(comm.size());
  comm.all_gather(std::array{host}, hosts);
  Contender exchange = weft_contender("exchange", comm, bed, bytes, BufferKind::ordinary);
  const Workload workload({.count = bytes, .kind = CollectiveKind::all_reduce}, 0,
                          1);  // only sizes the buffers

  std::vector<PairRate> rates;
  for (const checking::Matching& matching : plan_rounds(hosts)) {
    int peer = -1;
    for (const auto [from, to] : matching) peer = from == comm.rank() ? to : to == comm.rank() ? from : peer;
    exchange.call = [&](const Workload&, const std::byte* in, std::byte* out, void* stream) {
      if (peer >= 0)
        comm.exchange(
            std::array{weft_transfer{WEFT_SEND, peer, const_cast<std::byte*>(in), bytes, WEFT_UINT8},
                       weft_transfer{WEFT_RECV, peer, out, bytes, WEFT_UINT8}},
            stream);
    };
    std::vector<double> samples;
    const Bed::Round round = bed.make_round(exchange, workload, 1);
    for (int call = 0; call < kCalls; ++call) round(samples);
    std::vector<double> times_us(comm.size());
    comm.all_gather(std::array{std::ranges::min(samples)}, times_us);
    for (const auto [from, to] : matching) {
      const double rate = static_cast<double>(bytes) / std::max(times_us[from], times_us[to]) / 1e3;
      rates.push_back({from, to, kind_of(hosts, from, to), rate});
    }
  }
  return rates;
}

}  // namespace weft::bench
