#include "tools/check/judge/blame.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "topology/model/disjoint_sets.h"

namespace weft::checking {
namespace {

using Part = Suspect::Part;
using Members = std::vector<const Evidence*>;

constexpr size_t kWitnesses = 3;  // paths measured alone, to confirm a part
// A path that is this much slower than the rest of a part has a second fault.
constexpr double kSameCause = 0.6;
// How likely it may be that scattered slow paths cover some host's by chance.
constexpr double kChance = 0.05;

struct Candidate {
  Suspect suspect;
  Members members;
};

bool is_slow(const Evidence* evidence) { return evidence->share < kSlow; }
bool is_healthy(const Evidence* evidence) { return evidence->share >= kHealthy; }
bool is_retested(const Evidence* evidence) { return evidence->retests > 0; }

// Hosts that are fast among themselves, in both directions.
std::vector<int> infer_groups(std::span<const Evidence> evidence, size_t hosts) {
  std::set<Path> fast;
  for (const Evidence& one : evidence) {
    if (!is_slow(&one)) fast.insert(one.path);
  }
  DisjointSets sets(hosts);
  for (const Path& path : fast) {
    if (fast.contains(path.reversed())) sets.join(path.from, path.to);
  }
  std::vector<int> groups(hosts);
  for (size_t host = 0; host < hosts; ++host) groups[host] = sets.find(static_cast<int>(host));
  return groups;
}

void add_uplinks(std::span<const Evidence> evidence, std::span<const int> leaves,
                 std::vector<Candidate>& all) {
  const bool known = std::ranges::any_of(leaves, [](int leaf) { return leaf != kUnknownLeaf; });
  const std::vector<int> group_of =
      known ? std::vector(leaves.begin(), leaves.end()) : infer_groups(evidence, leaves.size());
  struct Group {
    std::vector<int> hosts;
    Members inside, out, in;
  };
  std::map<int, Group> groups;
  for (int host = 0; host < std::ssize(group_of); ++host) groups[group_of[host]].hosts.push_back(host);
  // A host that is fast with nobody tells nothing of leaves.
  std::erase_if(groups, [&](const auto& entry) {
    return known ? entry.first == kUnknownLeaf : entry.second.hosts.size() < 2;
  });
  for (const Evidence& one : evidence) {
    const auto from = groups.find(group_of[one.path.from]);
    const auto to = groups.find(group_of[one.path.to]);
    if (from == groups.end() || to == groups.end()) continue;
    (from == to ? from->second.inside : from->second.out).push_back(&one);
    if (from != to) to->second.in.push_back(&one);
  }
  const auto size_of = [](const auto& entry) { return entry.second.hosts.size(); };
  bool is_ambiguous = false;
  if (groups.size() == 2) {
    // Their uplinks carry the same paths. But a large inferred group is likely many leaves, which all agree.
    groups.erase(std::ranges::max_element(groups, {}, size_of));
    is_ambiguous = known || 3 * size_of(*groups.begin()) > leaves.size();
  }
  for (const auto& [id, group] : groups) {
    // Hosts that are slow among themselves too have faults of their own.
    const bool is_sound = 2 * std::ranges::count_if(group.inside, is_slow) <= std::ssize(group.inside);
    const bool is_the_rest = !known && 2 * group.hosts.size() > leaves.size();
    if (group.hosts.size() < 2 || !is_sound || is_the_rest) continue;
    for (const bool sends : {true, false})
      all.push_back({{Part::uplink, group.hosts, known ? id : kUnknownLeaf, sends, is_ambiguous},
                     sends ? group.out : group.in});
  }
}

// The smallest first. An end's place is twice its host, plus one for receiving.
std::vector<Candidate> list_candidates(std::span<const Evidence> evidence, std::span<const int> leaves) {
  std::vector<Candidate> all;
  for (int host = 0; host < std::ssize(leaves); ++host) {
    for (const bool sends : {true, false})
      all.push_back({{.part = Part::end, .hosts = {host}, .sends = sends}});
  }
  Members everything;
  for (const Evidence& one : evidence) {
    all[2 * one.path.from].members.push_back(&one);
    all[2 * one.path.to + 1].members.push_back(&one);
    everything.push_back(&one);
  }
  add_uplinks(evidence, leaves, all);
  if (everything.size() > 2) all.push_back({{.part = Part::rail}, everything});
  for (Candidate& candidate : all)
    std::ranges::stable_sort(candidate.members, std::greater(), &Evidence::share);
  return all;
}

// A bottleneck caps its paths, and other faults lower some of them, so its level is near their top.
void find_level(Candidate& candidate) {
  Members best = candidate.members;
  if (std::ranges::any_of(best, is_retested)) std::erase_if(best, std::not_fn(is_retested));
  const Evidence& typical = *best[(best.size() - 1) / 3];
  candidate.suspect.share = typical.share;
  candidate.suspect.witness = typical.path;
  candidate.suspect.paths = static_cast<int>(candidate.members.size());
}

bool explains(const Candidate& candidate, const Evidence* evidence) {
  const bool may_be_congested = evidence->retests == 0 && evidence->share > 0;
  return may_be_congested || evidence->share >= kSameCause * candidate.suspect.share;
}

// Those that are likeliest to clear the part, to as many different hosts as can be.
void want_witnesses(Candidate& candidate, std::vector<Path>& wanted) {
  const Members& members = candidate.members;
  const size_t needed = std::min(kWitnesses, members.size());
  size_t have = std::ranges::count_if(members, is_retested);
  candidate.suspect.is_confirmed = have >= needed;
  std::set<int> seen;
  std::set<Path> chosen;
  for (const bool only_new_hosts : {true, false}) {
    for (const Evidence* one : members) {
      if (have >= needed) return;
      const bool is_new = !seen.contains(one->path.from) && !seen.contains(one->path.to);
      if (is_retested(one) || (only_new_hosts && !is_new) || !chosen.insert(one->path).second) continue;
      seen.insert({one->path.from, one->path.to});
      wanted.push_back(one->path);
      ++have;
    }
  }
}

// An end may have failed after its other paths were measured. One of them that is still fast settles it.
void want_cross_check(const Candidate& end, std::vector<Path>& wanted) {
  const auto is_cleared = [](const Evidence* one) { return is_retested(one) && is_healthy(one); };
  if (std::ranges::any_of(end.members, is_cleared)) return;
  const auto next = std::ranges::find_if_not(end.members, is_retested);
  if (next != end.members.end()) wanted.push_back((*next)->path);
}

// Greedily, the part that explains the most of `open`, until none explains two.
std::vector<Candidate> cover(std::vector<Candidate> candidates, std::set<const Evidence*>& open) {
  std::erase_if(candidates, [](Candidate& candidate) {
    if (candidate.members.empty() || is_healthy(candidate.members.front())) return true;
    find_level(candidate);
    return candidate.suspect.share >= kSlow;
  });
  const auto gain = [&](const Candidate& candidate) {
    return std::ranges::count_if(candidate.members, [&](const Evidence* one) {
      return open.contains(one) && explains(candidate, one);
    });
  };
  std::vector<Candidate> chosen;
  for (;;) {
    const auto best = std::ranges::max_element(candidates, {}, gain);
    if (best == candidates.end() || gain(*best) < 2) return chosen;
    for (const Evidence* one : best->members) {
      if (explains(*best, one)) open.erase(one);
    }
    chosen.push_back(*best);
  }
}

}  // namespace

Blame blame(std::span<const Evidence> evidence, std::span<const int> leaves) {
  std::set<const Evidence*> open;
  for (const Evidence& one : evidence) {
    if (is_slow(&one)) open.insert(&one);
  }
  if (open.empty()) return {};
  const size_t not_slow = evidence.size() - open.size();
  const std::vector<Candidate> candidates = list_candidates(evidence, leaves);
  std::vector<Candidate> parts = cover(candidates, open);
  const double scatter = static_cast<double>(open.size()) / static_cast<double>(open.size() + not_slow + 1);

  Blame result;
  for (Candidate& part : parts) {
    want_witnesses(part, result.wanted);
    const double by_chance = 2.0 * static_cast<double>(leaves.size()) * std::pow(scatter, part.suspect.paths);
    if (part.suspect.part == Part::end && by_chance > kChance) part.suspect.is_confirmed = false;
    result.suspects.push_back(part.suspect);
  }
  Members links(open.begin(), open.end());
  std::ranges::stable_sort(links, {},
                           [](const Evidence* one) { return std::pair(-one->retests, one->share); });
  for (const Evidence* link : links) {
    const bool is_confirmed = link->retests >= kCertain;  // it has no other paths to vouch for it
    result.suspects.push_back({.hosts = {link->path.from, link->path.to},
                               .share = link->share,
                               .witness = link->path,
                               .paths = 1,
                               .is_confirmed = is_confirmed});
    if (!is_confirmed) {
      result.wanted.push_back(link->path);
      continue;
    }
    want_cross_check(candidates[2 * link->path.from], result.wanted);
    want_cross_check(candidates[2 * link->path.to + 1], result.wanted);
  }
  std::set<Path> listed;
  std::erase_if(result.wanted, [&](const Path& path) { return !listed.insert(path).second; });
  return result;
}

}  // namespace weft::checking
