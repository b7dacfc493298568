// What one rank can tell of a failure by itself, worded as the coordinator would word it.
#pragma once

#include <span>

#include "collectives/moe/layout.h"
#include "control/finding.h"
#include "runtime/call/call_id.h"
#include "runtime/monitor/health.h"

namespace weft {

struct Witness {
  int rank;
  Collective called;
};

// How long the verdict on a mismatch waits for more ranks to come to that call.
inline constexpr Seconds kPatienceWithWitnesses{1};

// The two ends of a transfer differ in its count or type.
struct Dispute {
  int32_t sender;
  int32_t receiver;
  Collective sent;
  Collective expected;
};

// The witnesses do not all agree.
Failure mismatch_verdict(const Roster& roster, const CallId& call, std::span<const Witness> witnesses);
// For a message from a call with another sequence number or history.
Failure out_of_step_verdict(const Roster& roster, const CallId& mine, int peer, const CallId& theirs);
// `call` is the transfer, or the all_to_all_v that they are parts of.
Failure dispute_verdict(const Roster& roster, const CallId& call, std::span<const Dispute> disputes);
// `evidence` is the network's, for a peer on another host.
Failure departure_verdict(const Roster& roster, int peer, Presence how, const CallId& call,
                          std::string_view evidence = {});
// For a rank of this host that is no longer present.
Failure departure_verdict(const Health& health, int local_rank, const CallId& call);
// For a call that has waited so long. `absent` has the ranks that have not entered it.
Failure stall_verdict(const Health& health, const CallId& call, std::vector<int> absent, Seconds waited);
// For a rank on another host that answers no question.
Failure silence_verdict(const Roster& roster, int peer, const CallId& call, Seconds waited);
// Every rank finds the same faults in a routing.
Failure routing_verdict(const Roster& roster, const moe::Fault& fault, Failure::About about);

// This rank's input has a NaN or an infinity at that index.
Failure not_finite_verdict(const Roster& roster, const CallId& call, size_t index);

// Says nothing while there is a coordinator, which warns once for the whole job.
void warn_of_stall(const Health& health, const Failure& verdict);

}  // namespace weft
