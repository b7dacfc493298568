#pragma once

#include "control/status_page.h"
#include "runtime/call_id.h"

namespace weft {

// The rank at the end of a chain of waits.
struct Suspect {
  int32_t rank = kNoCulprit;
  bool is_silent = false;  // otherwise it answers, but has not come as far as the others
  uint64_t entered = 0;

  explicit operator bool() const { return rank != kNoCulprit; }
};

// The head of every letter between two Inquiries.
struct Notice {
  enum class Kind : uint8_t {
    question,  // "where are you? I wait in this call"
    answer,
    verdict,         // its text follows
    audit,           // the signatures of CUDA calls follow, from this one on
    dispute,         // a Dispute in this call follows
    transfer_audit,  // the sender's latest CUDA transfers with the receiver follow
  };

  Kind kind = Kind::question;
  CallId call;

  // In an answer. If the sender has made that call, `call` has its own signature.
  bool has_made_call = false;
  Presence presence = Presence::present;
  uint64_t entered = 0;
  uint64_t replays_begun = 0;  // of graphs with a collective that is more than one kernel
  Suspect suspect;             // the sender's, if it waits too; in a verdict, the culprit

  ErrorCode code = ErrorCode::internal;
};

}  // namespace weft
