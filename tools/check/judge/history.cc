#include "tools/check/judge/history.h"

#include "support/text.h"

namespace weft::checking {
namespace {

// Each can explain those before it: a fault that starts in mid-pass may first show on one path only.
const std::vector<std::string_view> kParts{"link", "nic", "host"};

template <class Range>
bool includes(const Range& all, const Range& some) {
  return std::ranges::all_of(some, [&](const auto& one) { return std::ranges::count(all, one) > 0; });
}

bool is_a_rate(const Finding& finding) {
  return finding.kind.starts_with("slow-") || finding.kind.starts_with("dead-");
}

// Whether `a` says all that `b` does.
bool covers(const Finding& a, const Finding& b) {
  if (a.kind == "lost-host" && b.kind == "lost-rank") return a.hosts == b.hosts;
  if (a.kind == "throttled-gpu" && b.kind == "hot-gpu") return a.hosts == b.hosts && a.device == b.device;
  if (!includes(split(a.device, ","), split(b.device, ","))) return false;
  if (is_a_rate(a) && is_a_rate(b)) {
    if (a.kind.starts_with("slow-") && b.kind.starts_with("dead-")) return false;
    const auto part_of = [](const Finding& one) {
      return std::string_view(one.kind).substr(one.kind.find('-') + 1);
    };
    const auto own = std::ranges::find(kParts, part_of(a));
    const auto other = std::ranges::find(kParts, part_of(b));
    if (part_of(a) != part_of(b) && (own == kParts.end() || own < other)) return false;
    if (other == kParts.begin() && own != other) {
      const size_t end = a.direction == "send" ? 0 : 1;
      return a.direction == "both" || b.direction == "both" ? includes(b.hosts, a.hosts)
                                                            : b.hosts[end] == a.hosts.front();
    }
  } else if (a.kind != b.kind) {
    return false;
  }
  if (a.direction == "both") return std::ranges::is_permutation(a.hosts, b.hosts);
  return a.hosts == b.hosts && a.direction == b.direction;
}

// A rail or an uplink that fails in mid-pass spares the paths that were measured before, so that pass blames
// other parts. `early` is such a finding, which the next pass has not repeated.
bool is_onset_of(const Finding& early, const Finding& whole) {
  constexpr double kAlike = 0.7;
  if (!early.is_new || early.unit != "Gbit/s" || whole.unit != early.unit ||
      early.measured < kAlike * whole.measured.value_or(0))
    return false;
  // An uplink's device may be its leaf, and not its rail.
  if (whole.kind.ends_with("-rail"))
    return early.kind.ends_with("-uplink") || includes(split(whole.device, ","), split(early.device, ","));
  return whole.kind.ends_with("-uplink") &&
         (early.hosts.empty() || std::ranges::find_first_of(early.hosts, whole.hosts) != early.hosts.end());
}

}  // namespace

std::vector<Finding> add_findings(const std::vector<Finding>& pass, std::time_t now,
                                  std::vector<Finding>& all) {
  std::vector<Finding> news;
  std::set<Finding*> seen;
  for (Finding finding : pass) {
    finding.first_seen = finding.last_seen = now;
    finding.is_new = true;
    const auto known = std::ranges::find_if(all, [&](const Finding& old) { return covers(old, finding); });
    if (known == all.end()) {
      news.push_back(std::move(finding));
      continue;
    }
    if (finding.tally && finding.tally == known->tally) continue;
    known->last_seen = now;
    known->is_new = false;
    known->passes += static_cast<int>(seen.insert(&*known).second);
    if (finding.tally)
      std::tie(known->tally, known->measured, known->expected, known->message) =
          std::tie(finding.tally, finding.measured, finding.expected, finding.message);
  }
  for (Finding& finding : news) {
    std::erase_if(all, [&](const Finding& old) {
      if (!covers(finding, old) && !is_onset_of(old, finding)) return false;
      finding.first_seen = std::min(finding.first_seen, old.first_seen);
      finding.passes = std::max(finding.passes, old.passes + 1);
      return true;
    });
  }
  for (Finding& old : all) old.is_new = false;
  all.insert(all.end(), news.begin(), news.end());
  return news;
}

void add_events(const std::vector<Doubt>& pass, std::vector<Doubt>& all) {
  for (const Doubt& doubt : pass) {
    if (!doubt.event.empty() && std::ranges::count(all, doubt.event, &Doubt::event) == 0)
      all.push_back(doubt);
  }
}

void replace_doubts(const std::vector<Doubt>& pass, std::vector<Doubt>& all) {
  const auto is_passing = [](const Doubt& doubt) { return doubt.event.empty(); };
  std::erase_if(all, is_passing);
  add_events(pass, all);
  std::ranges::copy_if(pass, std::back_inserter(all), is_passing);
}

}  // namespace weft::checking
