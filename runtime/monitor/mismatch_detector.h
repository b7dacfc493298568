// Finds out which ranks are the odd ones, once a message shows that two have made different calls. Where NCCL
// carries the data and no message would show it, the ranks stream their calls to each other.
//
// It is a part of the HangDetector, and is used by the thread that has the Engine's turn.
#pragma once

#include "runtime/monitor/mismatch_vote.h"
#include "runtime/monitor/signature_check.h"
#include "runtime/monitor/transfer_check.h"

namespace weft {

class MismatchDetector {
 public:
  MismatchDetector(const Roster& roster, const Recorder& recorder, ControlChannel& channel)
      : roster_(roster), recorder_(recorder), channel_(channel) {}

  // For any thread. Of CUDA sends and receives or, for the channel of calls, of the parts of all_to_all_v.
  TransferCheck& transfer_check(Channel channel) {
    return carries_calls(channel) ? part_check_ : transfer_check_;
  }

  // The caller stays stalled, and settle() throws the verdict.
  void report(const CallId& mine, int peer, CallId theirs);
  // The same for an all_to_all_v in which only the count of `peer`'s part differs. Once for each peer.
  void report_dispute(const CallId& call, int peer, const Collective& sent, const Collective& expected);

  void hear(int peer, const Answer& answer);
  void hear(const Signatures& batch);
  void hear(int peer, const Transfers& batch) {
    transfer_check(batch.channel).receive(peer, batch.transfers);
  }
  void hear_dispute(const CallId& call, const Dispute& dispute);

  // Streams this rank's latest CUDA calls, and compares them with the peers'.
  void compare();
  // Throws the verdict once enough is known.
  void settle();
  // Whether a mismatch is known, and its verdict is on the way.
  bool is_settling() const { return vote_ || disputes_ || look_back_; }

  // These two are for a rank that leaves, and so can wait for nothing more.
  std::optional<Failure> verdict_on_disputes() const;
  void send_last_calls();

 private:
  // Two ranks cannot tell whose count is wrong, so for a while every rank collects what the others find.
  struct Disputes {
    CallId call;
    Deadline patience;
    std::vector<Dispute> heard;
  };

  void look_back(const CallId& mine, int peer, const CallId& theirs);
  void settle_disputes();
  void check_signatures();
  void send_transfers_to_check();
  void check_transfers();

  const Roster& roster_;
  const Recorder& recorder_;
  ControlChannel& channel_;
  SignatureCheck call_check_{recorder_, Channel::cuda_calls};
  SignatureCheck replay_check_{recorder_, Channel::cuda_replays};
  TransferCheck transfer_check_;
  TransferCheck part_check_;
  std::optional<MismatchVote> vote_;
  std::optional<std::pair<Failure, Deadline>> look_back_;  // with the verdict if it finds nothing
  std::optional<Disputes> disputes_;
};

}  // namespace weft
