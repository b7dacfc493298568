// All that a rank needs, beside the call and the hosts, to work out its steps. Equal on every rank.
//
// The call is cut into slices. Each slice passes through a sequence of exchanges: inside the groups, between
// them, and inside again. Several slices are under way at once, each in another exchange.
#pragma once

#include <optional>

#include "collectives/collective.h"
#include "collectives/schedule/grouping.h"
#include "support/units.h"

namespace weft {

// How data moves between groups.
enum class Pattern : uint8_t {
  one_shot,     // each sends all it has to everyone who needs it
  all_pairs,    // each share goes straight to its owner, and from there to the others
  doubling,     // pairs at distance 1, 2, 4, ... exchange all they have
  halving,      // pairs exchange half of what they have left
  ring,         // shares travel from neighbour to neighbour
  tree,         // up and down the contract's tree, two of its levels at a time
  binary_tree,  // pipelined, to or from a root
  chain,        // likewise
};

// Who takes part in the pattern.
enum class Spread : uint8_t {
  flat,     // every rank
  leaders,  // one rank of each host, for all of its data
  rails,    // each rank of a host for one lane of the data, with the ranks of the same place elsewhere
};

// What the executor provides.
struct ScheduleLimits {
  int depth = 8;  // messages that a link holds; at least 4
  size_t local_message_bytes = 128 * kKiB;
  size_t remote_message_bytes = 128 * kKiB;
  size_t scratch_bytes = 2 * kMiB;
};

struct ScheduleRequest {
  Pattern pattern = Pattern::all_pairs;
  Spread spread = Spread::flat;
  // The result must be the contract's tree's. Hosts then give way to the subtrees that lie inside them.
  bool exact = false;
  // For messages that travel by NCCL. Steps come in rounds: folds, a group of sends and then receives that
  // are all under way at once, and more folds. Only the limit on scratch applies. For all-pairs reductions.
  bool in_rounds = false;
  // Of the messages between groups, in the all-pairs pattern. It rounds each value at most twice.
  Wire wire = Wire::plain;
};

struct Schedule : ScheduleRequest {
  bool wide = false;  // partial sums are fp32
  int block = 0;      // groups are runs of this many ranks; 0 if they are the hosts
  int lanes = 1;      // ranks of each group that carry the data between groups
  int shares = 1;     // into which the pattern cuts a lane's slice
  size_t share = 0;   // elements
  size_t slices = 1;
  size_t local_piece = 0;  // elements of a message inside a group
  size_t cross_piece = 0;  // and between groups
  int delay = 0;           // slices that start between sending a message to another group and waiting for it
  int lookahead = 0;       // pieces sent before waiting for the first

  // Scratch holds a slot for each slice under way, then spare room for single steps or rounds.
  int slots = 0;
  size_t slot_bytes = 0;
  size_t scratch_bytes = 0;

  size_t lane_count() const { return share * shares; }
  Grouping groups(const Grouping& hosts) const {
    return block > 0 ? Grouping::blocks(hosts.ranks(), block) : hosts;
  }
  // How many of those lie in a host with this many ranks.
  int groups_among(int ranks) const { return block > 0 ? (ranks + block - 1) / block : 1; }
};

// Empty if the pattern cannot serve this call on these hosts within the limits. An empty call of any kind
// gets a barrier's schedule, so that its signatures still meet.
std::optional<Schedule> make_schedule(const ScheduleRequest& request, const Collective& collective,
                                      const Grouping& hosts, const ScheduleLimits& limits);

}  // namespace weft
