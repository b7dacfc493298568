#include "launcher/agent/usage_history.h"

namespace weft::launcher {
namespace {

constexpr size_t kRecentSeconds = 6;
constexpr size_t kSecondsKept = 60;

}  // namespace

std::vector<UsageHistory::Row> UsageHistory::read_rows(control::CallPage& page, Totals& totals) {
  std::vector<Row> rows;
  totals.in_calls.at(static_cast<size_t>(Side::host)) += page.waited_for_transfers;
  for (const Side side : {Side::host, Side::cuda}) {
    for (const control::Tally& tally : (side == Side::host ? page.host_tallies : page.cuda_tallies).rows()) {
      const Row key{side, tally.kind, tally.algorithm.str()};
      const auto same = std::ranges::find_if(rows, [&](const Row& row) { return row.is_like(key); });
      Row& row = same != rows.end() ? *same : rows.emplace_back(key);
      const uint64_t calls = tally.calls;
      const uint64_t bytes = tally.bytes;
      const uint64_t time = tally.time;
      row.calls += calls;
      row.bytes += bytes;
      if (!tally.is_timed) continue;
      row.timed_bytes += bytes;
      row.time += time;
      totals.in_calls.at(static_cast<size_t>(side)) += time;
      if (!joins_all(tally.kind)) continue;
      totals.joined.at(static_cast<size_t>(side)) += time;
      totals.joined_calls += calls;
    }
  }
  return rows;
}

void UsageHistory::sample(control::CallPage& page) {
  rows_.push_front(read_rows(page, totals_.emplace_front(Totals{now_ns()})));
  if (rows_.size() > kRecentSeconds) rows_.pop_back();
  if (totals_.size() > kSecondsKept + 1) totals_.pop_back();
}

std::vector<Period> UsageHistory::thirds_of(size_t seconds, double ns_per_tick) const {
  std::vector<Period> periods;
  const auto between = [&](const std::array<uint64_t, 2>& start, const std::array<uint64_t, 2>& end) {
    return static_cast<int64_t>(static_cast<double>(end[0] - start[0]) * ns_per_tick) +
           static_cast<int64_t>(end[1] - start[1]);
  };
  for (size_t age = 0; age < seconds && totals_.size() > seconds; age += seconds / 3) {
    const Totals& end = totals_[age];
    const Totals& start = totals_[age + seconds / 3];
    periods.push_back({end.at_ns - start.at_ns, between(start.in_calls, end.in_calls),
                       between(start.joined, end.joined), end.joined_calls - start.joined_calls});
  }
  return periods;
}

void UsageHistory::report(control::CallPage& page, double ns_per_tick, Member& member) const {
  Totals unused;
  for (const Row& row : read_rows(page, unused)) {
    const double ns_per_unit = row.side == Side::host ? ns_per_tick : 1;
    // A rate is that of the last few seconds, or of all time if they have had no such call.
    Row before = row;
    before.timed_bytes = before.time = 0;
    for (const Row& old : rows_.empty() ? std::span<const Row>() : rows_.back()) {
      if (old.is_like(row) && old.time < row.time) before = old;
    }
    const double seconds = static_cast<double>(row.time - before.time) * ns_per_unit / 1e9;
    const double bus_bytes =
        static_cast<double>(row.timed_bytes - before.timed_bytes) * bus_factor(row.kind, member.size);
    member.usage.push_back({row.side, std::string(name_of(row.kind)), row.algorithm, row.calls, row.bytes,
                            static_cast<int64_t>(static_cast<double>(row.time) * ns_per_unit),
                            seconds > 0 ? bus_bytes / seconds : 0});
  }
  member.moments = thirds_of(kRecentSeconds, ns_per_tick);
  member.minute = thirds_of(kSecondsKept, ns_per_tick);
}

}  // namespace weft::launcher
