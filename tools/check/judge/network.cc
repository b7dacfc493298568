// Turns each rail's suspects into findings: joins those with one cause, and words them.
#include <fmt/format.h>

#include <set>

#include "support/text.h"
#include "tools/check/judge/judge.h"

namespace weft::checking {
namespace {

using Part = Suspect::Part;

// More bad pairs than this on a rail, with no part in common, are one matter: the switches or their routes.
constexpr size_t kMostLinksNamed = 3;

struct Fault {
  Metric metric;
  Suspect suspect;
  std::vector<int> rails;
  bool both_ways = false;

  int rail() const { return rails.front(); }
  bool is_dead() const { return metric == Metric::bandwidth && suspect.share == 0; }
};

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
      Finding finding = describe(fault);
      if (fault.suspect.is_confirmed) {
        verdict_.findings.push_back(std::move(finding));
      } else {
        verdict_.doubts.push_back("not confirmed: " + finding.message);
      }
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
    verdict_.doubts.push_back(fmt::format(
        "{} stayed well below the ports' rate, but the check's processors or TCP may be the limit, which "
        "can hide a slow port; give each rank more cores, or raise --streams",
        join(names, ", ")));
  }

 private:
  void collect(Metric metric, int rail, std::vector<Fault>& all) {
    std::vector<Fault> parts;
    std::vector<Fault> links;
    int unconfirmed = 0;
    for (const Suspect& suspect : expectations_.blame_on(metric, rail).suspects) {
      if (is_carriers_fault(rail, suspect)) continue;
      if (suspect.part == Part::link && !suspect.is_confirmed) {
        ++unconfirmed;
        continue;
      }
      (suspect.part == Part::link ? links : parts).push_back({metric, suspect, {rail}});
      troubled_rails_.insert(rail);
      if (suspect.part != Part::link) blamed_.insert({rail, suspect.part, suspect.hosts});
    }
    if (unconfirmed > 0) {
      verdict_.doubts.push_back(
          fmt::format("{} of {} paths on {} fell short, with no part in common, and were not all measured "
                      "again; congestion is "
                      "the usual cause",
                      unconfirmed, measured_.rails[rail].pairs.size(), layout_.rails[rail].name));
    }
    std::set<std::set<int>> pairs;
    for (const Fault& link : links) pairs.insert(host_set(link));
    if (pairs.size() > kMostLinksNamed) {
      verdict_.findings.push_back(describe_scattered(links, pairs.size()));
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

  const Rail::End& end_of(int rail, int host) const { return layout_.rails[rail].ends[host]; }
  const std::string& name_of(int host) const { return layout_.hosts[host].name; }

  std::string devices_of(const Fault& fault) const {
    std::vector<std::string> names;
    for (const int rail : fault.rails) {
      const std::string own =
          fault.suspect.part == Part::end ? end_of(rail, fault.suspect.hosts.front()).device : "";
      names.push_back(own.empty() ? layout_.rails[rail].name : own);
    }
    return join(names, ",");
  }

  // Fills in the figures, and returns "carries 2.5 Gbit/s, where like pairs reach 10".
  std::string state_symptom(const Fault& fault, Finding& finding) const {
    const Path path = fault.suspect.witness;
    const double value = expectations_.measured(fault.metric, fault.rail(), path);
    const Expected expected = expectations_.of(fault.metric, fault.rail(), path);
    finding.measured = value;
    if (fault.metric == Metric::integrity) {
      finding.expected = 0;
      finding.unit = "bytes";
      return fmt::format("corrupts data: {:.0f} bytes arrived wrong", value);
    }
    finding.expected = expected.value;
    finding.unit = fault.metric == Metric::latency ? "us" : "Gbit/s";
    if (fault.is_dead())
      return fmt::format("carries nothing ({})", measured_.rails[fault.rail()].pairs.at(path).error);
    return fmt::format("{} {} {}{}, where {} {}",
                       fault.metric == Metric::latency ? "has a latency of" : "carries", rounded(value),
                       finding.unit, fault.metric == Metric::load ? " a pair under load" : "",
                       expected.source, rounded(expected.value));
  }

  std::string kind_of(const Fault& fault, std::string_view part) const {
    if (fault.metric == Metric::integrity) return "corrupt-data";
    if (fault.metric == Metric::latency) return "high-latency";
    return fmt::format("{}-{}", fault.is_dead() ? "dead" : "slow", part);
  }

  Finding describe(const Fault& fault) const {
    const Suspect& suspect = fault.suspect;
    const bool from_gpu = layout_.rails[fault.rail()].from_gpu;
    Finding finding{.hosts = suspect.hosts,
                    .device = devices_of(fault),
                    .direction = fault.both_ways || suspect.part == Part::rail ? "both"
                                 : suspect.sends || suspect.part == Part::link ? "send"
                                                                               : "receive"};
    const std::string symptom = state_symptom(fault, finding);
    const std::string way = fault.both_ways ? "in both directions"
                            : suspect.sends ? "when sending"
                                            : "when receiving";
    if (suspect.part == Part::end || suspect.part == Part::link) {
      std::set<int> ranks;
      for (const int rail : fault.rails) {
        for (const int host : suspect.hosts) ranks.insert(end_of(rail, host).rank);
      }
      finding.ranks.assign(ranks.begin(), ranks.end());
    }
    switch (suspect.part) {
      case Part::link:
        finding.kind = kind_of(fault, "link");
        finding.message =
            fmt::format("the path {} {} {} {} on {} {}; {}", fault.both_ways ? "between" : "from",
                        name_of(suspect.hosts[0]), fault.both_ways ? "and" : "to", name_of(suspect.hosts[1]),
                        finding.device, symptom,
                        layout_.host_count() == 2
                            ? "it takes a third host to tell which end is at fault"
                            : "no fault of either host explains it, so check the route between them");
        break;
      case Part::end: {
        const bool is_whole =
            fault.rails.size() > 1 &&
            std::ssize(fault.rails) == std::ranges::count(layout_.rails, from_gpu, &Rail::from_gpu);
        finding.kind = kind_of(fault, from_gpu ? "gpu-path" : is_whole ? "host" : "nic");
        finding.message =
            fmt::format("{} on {}, {}, {}; all {} of its paths agree. {}", finding.device,
                        name_of(suspect.hosts[0]), way, symptom, suspect.paths,
                        from_gpu   ? "Check GPUDirect RDMA, PCIe ACS and the NVLink fabric"
                        : is_whole ? "Every rail is affected, so check the host before its cables"
                                   : "Check its cable, switch port and PCIe link");
        break;
      }
      case Part::uplink: describe_uplink(fault, fmt::format("{}, {}", way, symptom), finding); break;
      case Part::rail:
        finding.kind = kind_of(fault, "rail");
        finding.message = fmt::format("every pair on {} {}. {}", finding.device, symptom,
                                      from_gpu ? "Check GPUDirect RDMA and NCCL's settings"
                                               : "Check the switches, and settings that all hosts share");
        break;
    }
    return finding;
  }

  void describe_uplink(const Fault& fault, const std::string& symptom, Finding& finding) const {
    const Suspect& suspect = fault.suspect;
    const bool is_named = suspect.leaf != kUnknownLeaf;
    finding.kind = kind_of(fault, "uplink");
    finding.message = fmt::format("the uplink of {}{} on {}, {}; these hosts are sound among themselves",
                                  is_named ? layout_.leaves[suspect.leaf] + ", above " : "the switch above ",
                                  host_names(layout_, suspect.hosts), finding.device, symptom);
    if (is_named) finding.device = layout_.leaves[suspect.leaf];
    if (!suspect.is_ambiguous) return;
    finding.message += ". The job spans only two switches, so it may as well be the other's uplink";
    finding.hosts.clear();
    finding.device = devices_of(fault);
  }

  Finding describe_scattered(const std::vector<Fault>& links, size_t pairs) const {
    const Fault& worst =
        *std::ranges::min_element(links, {}, [](const Fault& link) { return link.suspect.share; });
    Finding finding{.kind = worst.metric == Metric::integrity ? "corrupt-data" : "scattered-pairs",
                    .device = devices_of(worst)};
    const std::string symptom = state_symptom(worst, finding);
    finding.message = fmt::format(
        "{} pairs on {} fall short even alone, and no host or leaf explains them; check the spines and the "
        "routing. "
        "The worst, from {} to {}, {}",
        pairs, finding.device, name_of(worst.suspect.hosts[0]), name_of(worst.suspect.hosts[1]), symptom);
    return finding;
  }

  const Layout& layout_;
  const Measurements& measured_;
  Expectations expectations_;
  Verdict& verdict_;
  std::set<int> troubled_rails_;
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
  judge.doubt_unfilled_ports();
}

}  // namespace weft::checking
