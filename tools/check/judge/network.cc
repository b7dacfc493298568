// Turns each rail's suspects into findings: joins those with one cause, and tells faults from doubts.
#include <fmt/format.h>

#include <set>

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/check/judge/network_fault.h"

namespace weft::checking {
namespace {

using Part = Suspect::Part;

// More bad pairs than this on a rail, with no part in common, are one matter: the switches or their routes.
constexpr size_t kMostLinksNamed = 3;
constexpr std::string_view kCpuAdvice = "stop other work, give each rank more cores, or raise --streams";

std::set<int> host_set(const Fault& fault) {
  return {fault.suspect.hosts.begin(), fault.suspect.hosts.end()};
}

bool has_same_cause(const Fault& a, const Fault& b) {
  const auto [low, high] = std::minmax(a.suspect.share, b.suspect.share);
  const bool is_alike = a.metric != Metric::bandwidth || low >= 0.7 * high;
  return a.suspect.part == b.suspect.part && host_set(a) == host_set(b) && is_alike &&
         a.suspect.is_confirmed == b.suspect.is_confirmed;
}

// `absorb` says whether it has taken the second into the first.
template <class Absorb>
void merge_faults(std::vector<Fault>& faults, Absorb absorb) {
  std::vector<Fault> merged;
  for (const Fault& fault : faults) {
    const auto takes = [&](Fault& kept) { return has_same_cause(kept, fault) && absorb(kept, fault); };
    if (std::ranges::none_of(merged, takes)) merged.push_back(fault);
  }
  faults = std::move(merged);
}

class NetworkJudge {
 public:
  NetworkJudge(const Layout& layout, const Measurements& measured, const Standards& standards,
               Verdict& verdict)
      : layout_(layout), measured_(measured), expectations_(layout, measured, standards), verdict_(verdict) {}

  void judge(Metric metric, bool from_gpu) {
    std::vector<Fault> faults;
    for (int rail = 0; rail < layout_.rail_count(); ++rail) {
      const bool is_explained = metric == Metric::load && troubled_rails_.contains(rail);
      if (layout_.rails[rail].from_gpu == from_gpu && !is_explained) collect(metric, rail, faults);
    }
    merge_faults(faults, [](Fault& kept, const Fault& other) {
      const bool same_way = kept.both_ways == other.both_ways &&
                            (kept.both_ways || (kept.suspect.sends == other.suspect.sends &&
                                                kept.suspect.hosts == other.suspect.hosts));
      // Leaves of different rails are different switches.
      if (!same_way || kept.suspect.leaf != other.suspect.leaf) return false;
      kept.rails.push_back(other.rail());
      return true;
    });
    for (const Fault& fault : faults) {
      Finding finding = describe(layout_, measured_, expectations_, fault);
      if (fault.suspect.is_confirmed) {
        verdict_.findings.push_back(std::move(finding));
      } else if (expectations_.is_cpu_bound(metric, fault.rail(), fault.suspect.witness)) {
        // The finding's own advice would lead astray.
        const std::string symptom =
            finding.message.substr(0, std::min(finding.message.find("; "), finding.message.find(". ")));
        doubt(metric, fault.rails,
              fmt::format("the processors may be the cause: {}; {}", symptom, kCpuAdvice));
      } else {
        doubt(metric, fault.rails, "not confirmed: " + finding.message);
      }
    }
  }

  // For the rails on which nothing else has been said of it.
  void doubt_unmet_expectations() {
    for (int rail = 0; rail < layout_.rail_count(); ++rail) {
      const std::vector<Path> unmet = unmet_paths(rail);
      if (unmet.empty() || answered_rails_.contains(rail)) continue;
      const Readings& pairs = measured_.rails[rail].pairs;
      const Path worst = std::ranges::min(unmet, {}, [&](Path path) { return pairs.at(path).gbit_per_s; });
      const Expected stated = expectations_.stated(rail, worst);
      doubt(Metric::bandwidth, {rail},
            fmt::format(
                "{} of {} paths on {} fell short, down to {} Gbit/s where {} {}, but the processors may be "
                "the cause; {}",
                unmet.size(), pairs.size(), layout_.rails[rail].name, rounded(pairs.at(worst).gbit_per_s),
                stated.source, rounded(stated.value), kCpuAdvice));
    }
  }

  void doubt_unfilled_ports() {
    std::vector<std::string> names;
    for (int rail = 0; rail < layout_.rail_count(); ++rail) {
      const Readings& pairs = measured_.rails[rail].pairs;
      if (layout_.rails[rail].from_gpu || expectations_.can_fill(rail) || pairs.empty()) continue;
      if (expectations_.of(Metric::bandwidth, rail, pairs.begin()->first).value <
          kSlow * expectations_.port_rate(rail).value_or(0))
        names.push_back(layout_.rails[rail].name);
    }
    if (names.empty()) return;
    verdict_.doubts.push_back(
        {fmt::format("{} stayed well below the ports' rate, but the check's processors or TCP may "
                     "be the limit, which can hide a slow port; {}",
                     join(names, ", "), kCpuAdvice)});
  }

 private:
  // Those that fall short of a stated expectation, and have a NIC that has met it on no other path.
  std::vector<Path> unmet_paths(int rail) const {
    std::vector<Path> paths;
    std::set<int> proven_senders;
    std::set<int> proven_receivers;
    for (const auto& [path, reading] : measured_.rails[rail].pairs) {
      if (expectations_.is_lost(path.from) || expectations_.is_lost(path.to) ||
          expectations_.is_explained(rail, path))
        continue;
      if (reading.gbit_per_s < expectations_.stated(rail, path).limit()) {
        paths.push_back(path);
      } else {
        proven_senders.insert(path.from);
        proven_receivers.insert(path.to);
      }
    }
    std::erase_if(paths, [&](Path path) {
      return proven_senders.contains(path.from) && proven_receivers.contains(path.to);
    });
    return paths;
  }

  void doubt(Metric metric, const std::vector<int>& rails, std::string message) {
    const auto is_unmet = [&](int rail) { return !unmet_paths(rail).empty(); };
    const bool is_stated = metric == Metric::bandwidth && std::ranges::any_of(rails, is_unmet);
    if (is_stated) answered_rails_.insert(rails.begin(), rails.end());
    verdict_.doubts.push_back({std::move(message), is_stated});
  }

  void collect(Metric metric, int rail, std::vector<Fault>& all) {
    std::vector<Fault> parts;
    std::vector<Fault> links;
    int unconfirmed = 0;
    int cpu_bound = 0;
    for (const Suspect& suspect : expectations_.blame_on(metric, rail).suspects) {
      if (metric == Metric::bandwidth && suspect.is_confirmed) answered_rails_.insert(rail);
      if (is_carriers_fault(rail, suspect)) continue;
      if (suspect.part == Part::link && !suspect.is_confirmed) {
        ++unconfirmed;
        cpu_bound += static_cast<int>(expectations_.is_cpu_bound(metric, rail, suspect.witness));
        continue;
      }
      (suspect.part == Part::link ? links : parts).push_back({metric, suspect, {rail}});
      troubled_rails_.insert(rail);
      if (suspect.part != Part::link) blamed_.insert({rail, suspect.part, suspect.hosts});
    }
    if (unconfirmed > 0) {
      doubt(metric, {rail},
            fmt::format("{} of {} paths on {} {}, with no part in common; {}", unconfirmed,
                        measured_.rails[rail].pairs.size(), layout_.rails[rail].name,
                        metric == Metric::latency ? "had a high latency" : "fell short",
                        2 * cpu_bound >= unconfirmed
                            ? fmt::format("the processors may be the cause, so {}", kCpuAdvice)
                            : "not all were measured again, and congestion is the usual cause"));
    }
    std::set<std::set<int>> pairs;
    for (const Fault& link : links) pairs.insert(host_set(link));
    if (pairs.size() > kMostLinksNamed) {
      verdict_.findings.push_back(describe_scattered(layout_, measured_, expectations_, links, pairs.size()));
    } else {
      parts.insert(parts.end(), links.begin(), links.end());
    }
    merge_faults(parts, [](Fault& kept, const Fault&) { return kept.both_ways = true; });
    all.insert(all.end(), parts.begin(), parts.end());
  }

  // A GPU's traffic suffers from what its NIC has been blamed for already.
  bool is_carriers_fault(int rail, const Suspect& suspect) const {
    const std::optional<int> carrier = layout_.rails[rail].carrier;
    if (!carrier) return false;
    return suspect.part == Part::link ? troubled_rails_.contains(*carrier)
                                      : blamed_.contains({*carrier, suspect.part, suspect.hosts});
  }

  const Layout& layout_;
  const Measurements& measured_;
  Expectations expectations_;
  Verdict& verdict_;
  std::set<int> troubled_rails_;
  std::set<int> answered_rails_;  // a finding or a doubt tells of their unmet expectation
  std::set<std::tuple<int, Part, std::vector<int>>> blamed_;
};

}  // namespace

void judge_network(const Layout& layout, const Measurements& measured, const Standards& standards,
                   Verdict& verdict) {
  NetworkJudge judge(layout, measured, standards, verdict);
  for (const bool from_gpu : {false, true}) {
    for (const Metric metric : {Metric::integrity, Metric::bandwidth, Metric::latency, Metric::load})
      judge.judge(metric, from_gpu);
  }
  judge.doubt_unmet_expectations();
  judge.doubt_unfilled_ports();
}

}  // namespace weft::checking
