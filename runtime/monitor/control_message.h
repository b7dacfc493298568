// What the ranks' hang detectors say to each other, and the way that it takes.
#pragma once

#include <set>

#include "control/messages.h"
#include "runtime/monitor/verdict.h"

namespace weft {

// The rank at the end of a chain of waits.
struct Suspect {
  int32_t rank = kNoCulprit;
  bool is_silent = false;  // otherwise it answers, but has not come as far as the others
  uint64_t entered = 0;

  explicit operator bool() const { return rank != kNoCulprit; }
};

// "Where are you? I wait in this call."
struct Question {
  CallId call;
};

struct Answer {
  CallId call;  // with the sender's own signature, if it has made that call
  bool has_made_call = false;
  Presence presence = Presence::present;
  uint64_t entered = 0;
  uint64_t replays_begun = 0;  // of graphs with a collective that is more than one kernel
  Suspect suspect;             // the sender's, if it waits too
};

// The sender's latest CUDA calls or replays, for a SignatureCheck.
struct Signatures {
  Channel channel = Channel::cuda_calls;
  uint64_t first = 0;
  std::vector<Collective> calls;

  WEFT_FIELDS(Signatures, channel, first, calls)
};

// The sender's latest CUDA transfers with the receiver, for a TransferCheck.
struct Transfers {
  Channel channel = Channel::cuda_transfers;
  std::vector<Collective> transfers;

  WEFT_FIELDS(Transfers, channel, transfers)
};

struct DisputeIn {
  CallId call;
  Dispute dispute;
};

using ControlMessage = std::variant<Question, Answer, control::Verdict, Signatures, Transfers, DisputeIn>;

// Of a peer that has not answered a question.
inline constexpr std::chrono::milliseconds kSilentAfter{600};
// A peer may have left because of a verdict that is still on its way here.
inline constexpr std::chrono::milliseconds kVerdictTravels{150};

// Control messages overtake the data that is queued on the links.
class ControlChannel {
 public:
  static constexpr size_t kMostCallsInAMessage = 240;

  struct Departure {
    Presence how;
    std::string evidence;  // of a remote peer's loss
  };

  virtual void send(int peer, const ControlMessage& message) = 0;
  // With its sender.
  virtual std::optional<std::pair<int, ControlMessage>> receive() = 0;
  // All that the peer sent can be read by the time this is known.
  virtual std::optional<Departure> departure(int peer) const = 0;
  // The remote peers that will notice this rank's end.
  virtual const std::set<int>& contacts() const = 0;

 protected:
  ~ControlChannel() = default;
};

}  // namespace weft
