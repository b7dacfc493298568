#pragma once

#include <vector>

#include "collectives/schedule/grouping.h"
#include "transport/local_group.h"

namespace weft {

// A communicator's ranks, and which of them share a host. A rank's place in its host is its index in the
// LocalGroup.
struct Roster {
  int rank = 0;
  std::vector<RankIdentity> identities;
  Grouping hosts;

  int size() const { return hosts.ranks(); }
  // Its number in the job. Rank 0's socket has a random name, which every rank knows.
  uint64_t communicator() const { return std::hash<std::string>()(identities[0].socket); }
  bool is_one_host() const { return hosts.groups() == 1; }
  bool is_local(int peer) const { return hosts.group_of(peer) == hosts.group_of(rank); }
  const RankIdentity& operator[](int peer) const { return identities[peer]; }
};

}  // namespace weft
