// A communicator's ranks, and which of them share a host.
#pragma once

#include <vector>

#include "collectives/schedule/grouping.h"
#include "transport/memory/domain.h"

namespace weft {

struct Roster {
  int rank = 0;
  std::vector<RankIdentity> identities;
  Grouping hosts;
  std::string name;  // the communicator's; it may be empty

  int size() const { return hosts.ranks(); }
  // Its number in the job. Rank 0's socket has a random name, which every rank knows.
  uint64_t communicator() const { return std::hash<std::string>()(identities[0].socket); }
  bool is_one_host() const { return hosts.groups() == 1; }
  bool is_local(int peer) const { return hosts.group_of(peer) == hosts.group_of(rank); }
  const RankIdentity& operator[](int peer) const { return identities[peer]; }
};

}  // namespace weft
