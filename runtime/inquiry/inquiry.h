#pragma once

#include <array>
#include <map>
#include <mutex>

#include "runtime/engine/mesh.h"
#include "runtime/inquiry/audit.h"
#include "runtime/inquiry/notice.h"
#include "runtime/inquiry/roll_call.h"
#include "runtime/inquiry/transfer_audit.h"

namespace weft {

// Finds the rank at fault where the status page cannot, as it sees only one host's calls.
//
// A rank that has waited a while asks the peer it waits for. The answer has that peer's own signature of the
// call and, if it waits too, its suspect; so the chain of waits leads everyone to one rank. The first verdict
// spreads to every host.
class Inquiry {
 public:
  struct Wait {
    enum class In {
      link,
      nccl,
      replay,  // the same in a graph, where the sequence number counts replays
    };

    CallId call;
    int peer = 0;
    In in = In::link;
    bool is_only_peer = true;        // otherwise the transfers may as well be waiting for another
    std::optional<Seconds> timeout;  // for set_device_wait; if unset, the communicator's present one
    bool operator==(const Wait&) const = default;
  };

  Inquiry(Health& health, Mesh& mesh);

  // These four are for any thread.
  CallLog& log(Channel channel) {
    return channel == Channel::host_calls     ? host_log_
           : channel == Channel::cuda_replays ? replay_log_
                                              : cuda_log_;
  }
  // Of CUDA sends and receives or, for the channel of calls, of the parts of all_to_all_v.
  TransferAudit& transfer_audit(Channel channel) {
    return carries_calls(channel) ? part_audit_ : transfer_audit_;
  }
  void set_replays_begun(uint64_t count) { replays_begun_ = count; }
  // A wait inside NCCL, which no Operation stands for.
  void set_device_wait(const std::optional<Wait>& wait);

  // Answers the peers, and throws a verdict once there is one.
  void serve();
  // Throws a verdict if the peer has gone or the deadline has passed.
  void examine(const Wait& wait, Deadline& stall);
  // The caller stays stalled, and serve() throws the verdict.
  void report_mismatch(const CallId& mine, int peer, CallId theirs);
  // The same for an all_to_all_v in which only the count of `peer`'s part differs. Once for each peer.
  void report_dispute(const CallId& call, int peer, uint64_t sent, uint64_t expected);

  void spread_verdict();
  void say_farewell();

 private:
  // What is known of one peer on one channel. Times are running_time()'s.
  struct Lead {
    std::optional<Clock::duration> unanswered_since;
    std::optional<Notice> answer;
    Clock::duration next_question{};
    std::optional<Clock::duration> gone_since;
  };
  struct Suspicion {
    Suspect suspect;
    Clock::duration at{};
  };
  // Two ranks cannot tell whose count is wrong, so for a while every rank collects what the others find.
  struct Disputes {
    CallId call;
    Deadline patience;
    std::vector<Dispute> heard;
  };

  void hear_dispute(const CallId& call, const Dispute& dispute);
  void send(int peer, const Notice& notice, std::string_view tail = {});
  void read(int peer, const Notice& notice, std::string_view tail);
  void hear_answer(int peer, const Notice& answer);
  Notice answer_to(const CallId& call);
  void run_audits();
  void run_audit(Audit& audit);
  void send_transfers_for_audit();
  void audit_transfers();
  void examine_device_wait();
  void check_presence(const Wait& wait, Lead& lead) const;
  bool has_come_to(const Wait& wait, const Notice& answer) const;
  Suspect suspect_of(const Wait& wait, const Lead& lead) const;
  Failure verdict_on(const Wait& wait, const Suspect& suspect, Seconds waited);

  Health& health_;
  const Roster& roster_;
  Mesh& mesh_;
  CallLog host_log_;
  CallLog cuda_log_;
  CallLog replay_log_;
  Audit call_audit_{cuda_log_, Channel::cuda_calls};
  Audit replay_audit_{replay_log_, Channel::cuda_replays};
  TransferAudit transfer_audit_;
  TransferAudit part_audit_;
  std::atomic<uint64_t> replays_begun_ = 0;
  std::map<std::pair<int, Channel>, Lead> leads_;
  std::map<Channel, Suspicion> suspicions_;
  std::optional<RollCall> roll_call_;
  std::optional<Disputes> disputes_;
  bool has_spread_ = false;

  std::mutex mutex_;
  std::optional<std::pair<Wait, Deadline>> device_wait_;
};

}  // namespace weft
