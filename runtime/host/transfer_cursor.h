// Carries one transfer over its link, in messages that each say how long the whole is.
#pragma once

#include "runtime/call/transfer.h"
#include "runtime/monitor/hang_detector.h"
#include "runtime/progress/peer_links.h"

namespace weft::host {

class TransferCursor {
 public:
  // `call` is the transfer itself, or the uneven collective that it is a part of.
  TransferCursor(const Roster& roster, PeerLinks& links, HangDetector& detector, const Transfer& transfer,
                 const CallId& call);

  const Transfer& transfer() const { return transfer_; }
  const CallId& call() const { return call_; }
  bool done() const { return has_moved_all() && !lent_; }
  size_t moved() const { return moved_; }

  // Moves the next message between the link and `data`, if it can. Both ends must give the same limit.
  bool move_message(std::byte* data, size_t limit);
  // Moves as much of the transfer's own buffer as the link takes or has. Over the network, a large one
  // travels from and to where it lies.
  bool advance();
  void examine(Deadline& stall) const { detector_.examine({call_, transfer_.peer()}, stall); }
  // After a failure: the network lets go of the buffer.
  void abandon() { lent_.reset(); }

 private:
  bool has_moved_all() const { return started_ && moved_ == transfer_.bytes(); }
  void expect_messages();
  bool accepts(const CallId& label);

  const Roster& roster_;
  PeerLinks& links_;
  HangDetector& detector_;
  Transfer transfer_;
  CallId call_;
  CallId label_;
  std::shared_ptr<UserBuffers> lent_;  // only a cursor that has not started is copied
  size_t moved_ = 0;
  size_t expected_ = 0;  // bytes whose places the link knows
  bool started_ = false;
  bool is_disputed_ = false;
};

}  // namespace weft::host
