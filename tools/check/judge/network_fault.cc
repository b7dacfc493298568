#include "tools/check/judge/network_fault.h"

#include "support/text.h"
#include "tools/check/judge/judge.h"

namespace weft::checking {
namespace {

class Wording {
 public:
  using Part = Suspect::Part;

  Wording(const Layout& layout, const Measurements& measured, const Expectations& expectations)
      : layout_(layout), measured_(measured), expectations_(expectations) {}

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

  bool drops_large(const Fault& fault) const {
    return fault.is_dead() && measured_.rails[fault.rail()].pairs.at(fault.suspect.witness).drops_large;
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
    if (drops_large(fault)) {
      const std::optional<int> mtu = end_of(fault.rail(), path.from).mtu;
      return fmt::format(
          "carries short messages but no long ones, as when a switch port's MTU is below the hosts'{}",
          mtu ? fmt::format(" {}", *mtu) : "");
    }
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
    if (drops_large(fault)) return "mtu-mismatch";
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
                        drops_large(fault) ? "Check the MTU of its switch port"
                        : from_gpu         ? "Check GPUDirect RDMA, PCIe ACS and the NVLink fabric"
                        : is_whole         ? "Every rail is affected, so check the host before its cables"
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
    Finding finding{.kind = worst.metric == Metric::integrity ? "corrupt-data"
                            : drops_large(worst)              ? "mtu-mismatch"
                                                              : "scattered-pairs",
                    .device = devices_of(worst)};
    const std::string symptom = state_symptom(worst, finding);
    finding.message = fmt::format(
        "{} pairs on {} fall short even alone, and no host or leaf explains them; check the spines and the "
        "routing. "
        "The worst, from {} to {}, {}",
        pairs, finding.device, name_of(worst.suspect.hosts[0]), name_of(worst.suspect.hosts[1]), symptom);
    return finding;
  }

 private:
  const Layout& layout_;
  const Measurements& measured_;
  const Expectations& expectations_;
};

}  // namespace

Finding describe(const Layout& layout, const Measurements& measured, const Expectations& expectations,
                 const Fault& fault) {
  return Wording(layout, measured, expectations).describe(fault);
}

Finding describe_scattered(const Layout& layout, const Measurements& measured,
                           const Expectations& expectations, const std::vector<Fault>& links, size_t pairs) {
  return Wording(layout, measured, expectations).describe_scattered(links, pairs);
}

}  // namespace weft::checking
