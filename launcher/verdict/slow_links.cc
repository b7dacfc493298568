#include "launcher/verdict/slow_links.h"

#include <algorithm>
#include <set>

#include "support/median.h"

namespace weft::launcher {
namespace {

constexpr double kSlowBelow = 0.5;
constexpr double kLeastQueueing = 0.1;

// A NIC that was slow from the start has proved little, so it is held to those of its name on other hosts.
std::map<std::string, double> usual_rates(const JobView& job) {
  std::map<std::string, std::vector<double>> proven;
  for (const auto& [key, nic] : job.nics) proven[nic.name].push_back(nic.proven_rate);
  std::map<std::string, double> usual;
  for (const auto& [name, rates] : proven) usual[name] = upper_median(rates);
  return usual;
}

// Either end may be full of other traffic, so all that the busier one has moved counts as this link's.
std::vector<SlowLink> find_slow_pairs(const JobView& job) {
  const std::map<std::string, double> usual = usual_rates(job);
  const auto expected_of = [&](const NicUsage& nic) { return std::max(nic.proven_rate, usual.at(nic.name)); };
  std::vector<SlowLink> slow;
  for (const auto& [key, nic] : job.nics) {
    for (const Backlog& backlog : nic.backlogs) {
      const auto other = job.nics.find({backlog.peer_host, backlog.peer_nic});
      if (other == job.nics.end() || !(backlog.share >= kLeastQueueing)) continue;
      const NicUsage& sender = backlog.is_inbound ? other->second : nic;
      const NicUsage& receiver = backlog.is_inbound ? nic : other->second;
      const SlowLink link{&sender, &receiver,
                          std::max(sender.send_rate, receiver.receive_rate) / backlog.share,
                          std::min(expected_of(sender), expected_of(receiver)), backlog.share};
      if (link.rate < kSlowBelow * link.proven_rate) slow.push_back(link);
    }
  }
  std::ranges::stable_sort(slow, std::greater(), &SlowLink::share);
  return slow;
}

}  // namespace

std::vector<SlowLink> find_slow_links(const JobView& job) {
  const std::vector<SlowLink> pairs = find_slow_pairs(job);
  std::map<const NicUsage*, std::set<const NicUsage*>> slow_with;
  for (const SlowLink& link : pairs) {
    slow_with[link.nic].insert(link.peer);
    slow_with[link.peer].insert(link.nic);
  }
  std::vector<SlowLink> named;
  std::set<std::set<const NicUsage*>> seen;
  for (SlowLink link : pairs) {
    if (slow_with[link.peer].size() > slow_with[link.nic].size()) std::swap(link.nic, link.peer);
    if (slow_with[link.nic].size() > 1) link.peer = nullptr;
    if (seen.insert({link.nic, link.peer}).second) named.push_back(link);
  }
  return named;
}

}  // namespace weft::launcher
