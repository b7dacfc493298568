// What ranks tell rank 0 when they form a communicator, and what it answers. The answers are pure functions
// of the entries, and each is as long as one host needs.
#pragma once

#include <bitset>

#include "collectives/schedule/grouping.h"
#include "runtime/bootstrap/address_book.h"
#include "runtime/bootstrap/bootstrap.h"
#include "support/fixed_text.h"
#include "transport/memory/domain.h"

namespace weft {

inline constexpr int kMostRanksOnAHost = 8192;

// The first exchange: who is on which machine, and whether all agree on their settings.

struct Neighbour {
  int32_t rank = 0;
  int32_t pid = 0;
  FixedText<72> host;
  FixedText<48> socket;
  std::bitset<1024> cpus;

  RankIdentity identity() const { return {rank, pid, host.str(), socket.str()}; }
};

struct RankInfo {
  std::string version;
  Neighbour self;
  // Plans must be equal on every rank, and so must the settings that shape them.
  std::string algorithm;
  bool reproducible = false;
  int32_t cpu_quota = 0;  // 0: none
  int32_t spare_descriptors = 0;
  int32_t process = 0;   // its number in the job, where there are agents
  uint64_t machine = 0;  // two machines can have one name, and a machine's containers different ones
  uint64_t host_id = 0;
  std::optional<control::Verdict> failure;  // then only the host and the pid are filled in
  std::vector<std::string> warnings;        // for rank 0 to give, once for all
  // From rank 0.
  bool has_tuning_table = false;
  std::string secret;

  WEFT_FIELDS(RankInfo, version, self, algorithm, reproducible, cpu_quota, spare_descriptors, process,
              machine, host_id, failure, warnings, has_tuning_table, secret)
};

// For the ranks of one machine and WEFT_HOST_ID.
struct Welcome {
  uint64_t communicator = 0;
  std::string secret;
  bool has_tuning_table = false;
  int32_t shared_cores = 0;  // as in PlannerOptions
  int32_t cores_each = 0;    // on this machine; 0 if its ranks outnumber them
  std::vector<Neighbour> neighbours;
  std::vector<int> processes;  // by rank, if one of these is an announcer
  std::vector<std::string> warnings;

  WEFT_FIELDS(Welcome, communicator, secret, has_tuning_table, shared_cores, cores_each, neighbours,
              processes, warnings)
};

Bootstrap::Answers welcome_ranks(const std::vector<std::string>& entries);

// The second exchange, in a job that spans hosts: the addresses go to rank 0, and each host learns from which
// other it will get them.

struct NetworkEntry {
  int32_t leader = 0;  // the lowest rank of its host
  AddressBook::Entry entry;
  std::optional<control::Verdict> failure;

  WEFT_FIELDS(NetworkEntry, leader, entry, failure)
};

// What every rank needs in the end.
struct Directory {
  std::string distances_to_leaders;  // by rank, compressed
  AddressBook book;

  Grouping hosts() const;
  WEFT_FIELDS(Directory, distances_to_leaders, book)
};

// A host's place in the tree down which the Directory travels.
struct Relatives {
  struct Leader {
    int32_t rank = 0;
    AddressBook::Entry entry;

    RankIdentity identity() const { return {rank, entry.pid, entry.host}; }
    WEFT_FIELDS(Leader, rank, entry)
  };

  std::optional<Leader> parent;
  std::vector<Leader> children;
  int32_t depth = 0;

  WEFT_FIELDS(Relatives, parent, children, depth)
};

Bootstrap::Answers find_relatives(const std::vector<std::string>& entries, Directory& directory);

}  // namespace weft
