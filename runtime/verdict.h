// Names the rank at fault. Where nothing tells which of two sides is wrong, a verdict names both and has no
// culprit.
#pragma once

#include <span>
#include <string_view>

#include "runtime/call_id.h"
#include "runtime/health.h"

namespace weft {

struct Witness {
  int rank;
  Collective called;
};

// Two ranks of an all_to_all_v differ on how many elements one sends the other.
struct Dispute {
  int32_t sender;
  int32_t receiver;
  uint64_t sent;
  uint64_t expected;
};

// The witnesses do not all agree. The odd ones are those outside the largest party.
Failure mismatch_verdict(const Roster& roster, const CallId& call, std::span<const Witness> witnesses);
// For a message from a call with another sequence number.
Failure out_of_step_verdict(const Roster& roster, const CallId& mine, int peer, const CallId& theirs);
// For a message of another count or type than its receiver expects.
Failure transfer_verdict(const Roster& roster, const CallId& call, int sender, const Collective& sent,
                         const Collective& expected);
// The culprit is the only rank that is a party to all of them, if there is one.
Failure dispute_verdict(const Roster& roster, const CallId& call, std::span<const Dispute> disputes);

// Whether a verdict is a mismatch of CUDA calls or transfers. Only its code and its words reach other ranks.
bool is_cuda_mismatch(const Failure& verdict);

Failure departure_verdict(const RankIdentity& peer, Presence how, const CallId& call,
                          std::string_view evidence = {});
// For a member of this host that is no longer present.
Failure departure_verdict(const Health& health, int member, const CallId& call);

// For a call that has waited so long. `absent` has the ranks that have not entered it.
Failure stall_verdict(const Health& health, const CallId& call, std::span<const int> absent, Seconds waited);
// For a rank on another host that answers no question.
Failure silence_verdict(const RankIdentity& peer, const CallId& call, Seconds waited);

// Says nothing while there is a coordinator, which warns once for the whole job.
void warn_of_stall(const Health& health, const Failure& verdict);

}  // namespace weft
