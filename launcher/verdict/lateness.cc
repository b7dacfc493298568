#include "launcher/verdict/lateness.h"

#include <algorithm>

#include "support/median.h"

namespace weft::launcher {
namespace {

constexpr double kLeastCost = 0.02;
// It must show in each, so one long wait, as for a checkpoint, names nobody.
constexpr size_t kThirds = 3;

using Window = std::vector<Period> Member::*;
using Shares = std::array<double, kThirds>;

bool is_judged(const JobView& job, const Member& member, Window window) {
  const auto has_calls = [](const Period& period) { return period.length_ns > 0 && period.joined_calls > 0; };
  return !member.destroyed && !job.process_of(member).is_gone() && (member.*window).size() == kThirds &&
         std::ranges::all_of(member.*window, has_calls);
}

double share_of(int64_t part_ns, const Period& period) {
  return static_cast<double>(part_ns) / static_cast<double>(std::max<int64_t>(period.length_ns, 1));
}

// By rank; empty unless all are making calls. A period may begin a call earlier on one host than on another,
// so the time of a call is taken, at the usual number of calls.
std::vector<Shares> joined_shares(const JobView& job, const Group& group, Window window) {
  const auto is_missing = [&](const auto& entry) { return !is_judged(job, entry.second, window); };
  if (std::ssize(group.members) != group.size || std::ranges::any_of(group.members, is_missing)) return {};
  std::vector<Shares> shares(group.size);
  for (size_t third = 0; third < kThirds; ++third) {
    std::vector<double> calls_per_ns;
    for (const auto& [rank, member] : group.members) {
      const Period& period = (member.*window)[third];
      calls_per_ns.push_back(share_of(static_cast<int64_t>(period.joined_calls), period));
    }
    const double usual = upper_median(calls_per_ns);
    for (const auto& [rank, member] : group.members) {
      const Period& period = (member.*window)[third];
      shares[rank][third] =
          usual * static_cast<double>(period.joined_ns) / static_cast<double>(period.joined_calls);
    }
  }
  return shares;
}

// How far each rank is below the usual share.
std::vector<Shares> shortfalls(std::vector<Shares> shares) {
  for (size_t third = 0; third < kThirds; ++third) {
    std::vector<double> all(shares.size());
    std::ranges::transform(shares, all.begin(), [&](const Shares& each) { return each[third]; });
    const double usual = upper_median(all);
    for (Shares& each : shares) each[third] = usual - each[third];
  }
  return shares;
}

void find_in(const JobView& job, Window window, std::vector<Lateness>& late) {
  std::map<uint64_t, std::vector<Shares>> by_group;
  std::map<int, Shares> in_all_calls;  // by process
  for (const auto& [id, group] : job.groups) {
    const std::vector<Shares>& shares = by_group[id] = joined_shares(job, group, window);
    for (const auto& [rank, member] : group.members) {
      for (size_t third = 0; third < kThirds && (member.*window).size() == kThirds && !member.destroyed;
           ++third) {
        const Period& period = (member.*window)[third];
        in_all_calls[member.process][third] +=
            share_of(period.in_calls_ns - period.joined_ns, period) +
            (shares.empty() ? share_of(period.joined_ns, period) : shares[rank][third]);
      }
    }
  }
  for (const auto& [id, shares] : by_group) {
    if (shares.empty()) continue;
    const Group& group = job.groups.at(id);
    std::vector<Shares> overall;
    overall.reserve(group.members.size());
    for (const auto& [rank, member] : group.members) overall.push_back(in_all_calls[member.process]);
    overall = shortfalls(std::move(overall));
    const std::vector<Shares> here = shortfalls(shares);
    for (const auto& [rank, member] : group.members) {
      const auto is_same = [&](const Lateness& other) {
        return other.communicator == member.communicator && other.rank == member.rank;
      };
      if (std::min(std::ranges::min(here[rank]), std::ranges::min(overall[rank])) < kLeastCost ||
          std::ranges::any_of(late, is_same))
        continue;
      Lateness& found = late.emplace_back(Lateness{id, rank});
      for (size_t third = 0; third < kThirds; ++third) {
        found.cost += here[rank][third] / kThirds;
        found.period += seconds_of((member.*window)[third].length_ns);
        found.calls += (member.*window)[third].joined_calls;
      }
      found.usual = found.cost * found.period / static_cast<double>(found.calls);
    }
  }
}

}  // namespace

// The longer window is for steps that take longer than a third of the shorter one.
std::vector<Lateness> find_late_ranks(const JobView& job) {
  std::vector<Lateness> late;
  for (const Window window : {&Member::moments, &Member::minute}) find_in(job, window, late);
  std::ranges::stable_sort(late, std::greater(), &Lateness::cost);
  return late;
}

}  // namespace weft::launcher
