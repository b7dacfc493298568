// A communicator's ranks, and which of them share a host.
#pragma once

#include <memory>

#include "collectives/schedule/grouping.h"
#include "runtime/bootstrap/address_book.h"
#include "transport/memory/domain.h"

namespace weft {

struct Roster {
  int rank = 0;
  Grouping hosts;
  std::vector<RankIdentity> local_ranks;
  std::shared_ptr<const AddressBook> book;  // null on one host
  uint64_t id = 0;
  std::string name;               // the communicator's; it may be empty
  std::vector<int> global_ranks;  // the program's own numbers, if it has any

  int size() const { return hosts.ranks(); }
  // Its number in the job, which is random.
  uint64_t communicator() const { return id; }
  bool is_one_host() const { return hosts.groups() == 1; }
  bool is_local(int peer) const { return hosts.group_of(peer) == hosts.group_of(rank); }
  const RankIdentity& me() const { return local_ranks[hosts.local_rank_of(rank)]; }
  int global_offset(int peer) const { return global_ranks.empty() ? 0 : global_ranks[peer] - peer; }
  RankIdentity operator[](int peer) const {
    if (is_local(peer)) return local_ranks[hosts.local_rank_of(peer)];
    AddressBook::Entry entry = (*book)[peer];
    return {peer, entry.pid, std::move(entry.host), {}, global_offset(peer)};
  }
};

}  // namespace weft
