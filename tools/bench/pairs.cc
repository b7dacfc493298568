#include "tools/bench/pairs.h"

#include <algorithm>
#include <array>

#include "tools/bench/measure.h"
#include "tools/check/survey/schedule.h"

namespace weft::bench {

std::vector<PairRate> measure_pairs(Communicator& comm, Bed& bed, int host, size_t bytes) {
  constexpr int kMostRanksForAllPairs = 32;
  constexpr int kCalls = 3;
  std::vector<int> hosts(comm.size());
  comm.all_gather(std::array{host}, hosts);
  Contender exchange = weft_contender("exchange", comm, bed, bytes, BufferKind::ordinary);
  const Workload workload({.count = bytes, .kind = CollectiveKind::all_reduce}, 0,
                          1);  // only sizes the buffers

  std::vector<PairRate> rates;
  for (const checking::Matching& matching : comm.size() <= kMostRanksForAllPairs
                                                ? checking::all_pairs(comm.size())
                                                : checking::sample_pairs(comm.size(), 0)) {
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
      rates.push_back({from, to, hosts[from] == hosts[to], rate});
    }
  }
  return rates;
}

}  // namespace weft::bench
