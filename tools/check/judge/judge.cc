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

}  // namespace

Verdict judge(const Layout& layout, const Measurements& measured, const Standards& standards) {
  Verdict verdict;
  judge_losses(layout, measured, verdict);
  judge_inventory(layout, measured, standards, verdict);
  judge_network(layout, measured, standards, verdict);
  judge_figures(layout, measured, standards, verdict);
  judge_health(layout, measured, verdict);
  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    const std::string& name = layout.rails[rail].name;
    // A path with the wrong MTU comes back for each short message.
    const auto drops_large = [](const auto& entry) { return entry.second.drops_large; };
    if (const int outages = measured.rails[rail].outages;
        outages > 0 && std::ranges::none_of(measured.rails[rail].pairs, drops_large))
      verdict.doubts.push_back(
          {fmt::format("{} paths on {} were dead for some seconds, and came back; a link may be flapping",
                       outages, name),
           standards.is_stated(), "outage on " + name});
  }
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
