#include "runtime/monitor/spread.h"

#include "runtime/monitor/control_message.h"

namespace weft {
namespace {

// The others confirm once they have set up their own hosts.
constexpr Seconds kConfirmationLimit{5};

}  // namespace

std::set<int> ranks_to_tell(const Roster& roster) {
  const Grouping& hosts = roster.hosts;
  std::set<int> peers;
  for (int distance = 1; distance < hosts.groups(); distance *= 2) {
    const int host = (hosts.group_of(roster.rank) + distance) % hosts.groups();
    peers.insert(hosts.rank_at(host, hosts.local_rank_of(roster.rank) % hosts.size(host)));
  }
  return peers;
}

void tell_ranks(NetworkLinks& network, const std::set<int>& ranks, const Failure& failure) noexcept {
  try {
    const std::string message = encoded(ControlMessage(control::Verdict::of(0, failure)));
    for (const int peer : ranks) network.notify(peer, message);
    network.close(kConfirmationLimit);
  } catch (...) {  // NOLINT(bugprone-empty-catch): they then see only that this rank has gone
  }
}

}  // namespace weft
