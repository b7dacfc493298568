#include "tools/check/judge/judge.h"

#include <fmt/format.h>

#include "topology/host_list.h"

namespace weft::checking {
namespace {

void judge_losses(const Layout& layout, const Measurements& measured, Verdict& verdict) {
  std::map<int, std::vector<int>> lost;
  for (const auto& [rank, account] : measured.lost) lost[host_of(layout, rank)].push_back(rank);
  if (layout.host_count() > 2 && std::ssize(lost) == layout.host_count() - 1 && !lost.contains(0)) {
    verdict.findings.push_back(
        {.kind = "lost-host",
         .ranks = layout.hosts[0].ranks,
         .hosts = {0},
         .message = fmt::format("{}, which leads the check, lost all the other hosts, so the "
                                "fault is likely its own network: {}",
                                layout.hosts[0].name, measured.lost.begin()->second)});
    return;
  }
  for (const auto& [host, ranks] : lost) {
    const bool is_whole = ranks.size() == layout.hosts[host].ranks.size();
    const std::string& name = layout.hosts[host].name;
    verdict.findings.push_back(
        {.kind = is_whole ? "lost-host" : "lost-rank",
         .ranks = ranks,
         .hosts = {host},
         .message = fmt::format("{} stopped answering: {}",
                                is_whole ? name : fmt::format("rank {} on {}", ranks.front(), name),
                                measured.lost.at(ranks.front()))});
  }
}

void doubt_outages(const Layout& layout, int rail, const RailResults& results, const Standards& standards,
                   Verdict& verdict) {
  // A path with the wrong MTU comes back for each short message.
  const auto drops_large = [](const auto& entry) { return entry.second.drops_large; };
  if (results.outages.empty() || std::ranges::any_of(results.pairs, drops_large)) return;
  std::vector<int> shared{results.outages.begin()->from, results.outages.begin()->to};
  for (const Path path : results.outages)
    std::erase_if(shared, [&](int host) { return host != path.from && host != path.to; });
  const std::string where =
      layout.rails[rail].name + (shared.empty() ? "" : " at " + host_names(layout, shared));
  verdict.doubts.push_back(
      {fmt::format("{} paths on {} were dead for some seconds, and came back; a link may be flapping",
                   results.outages.size(), where),
       standards.is_stated(), "outage on " + where});
}

}  // namespace

Verdict judge(const Layout& layout, const Measurements& measured, const Standards& standards) {
  Verdict verdict;
  judge_losses(layout, measured, verdict);
  judge_inventory(layout, measured, standards, verdict);
  judge_coverage(layout, standards, verdict);
  judge_network(layout, measured, standards, verdict);
  judge_figures(layout, measured, standards, verdict);
  judge_health(layout, measured, verdict);
  for (int rail = 0; rail < layout.rail_count(); ++rail)
    doubt_outages(layout, rail, measured.rails[rail], standards, verdict);
  if (measured.out_of_time)
    verdict.doubts.push_back(
        {"the time ran out before everything was measured; raise --budget", standards.is_stated()});
  return verdict;
}

std::string host_names(const Layout& layout, const std::vector<int>& hosts) {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const int host : hosts) names.push_back(layout.hosts[host].name);
  return brief_host_list(std::move(names));
}

std::string rounded(double value) {
  const int whole_digits = value > 0 ? static_cast<int>(std::floor(std::log10(value))) + 1 : 3;
  return fmt::format("{:.{}f}", value, std::clamp(3 - whole_digits, 0, 6));
}

}  // namespace weft::checking
