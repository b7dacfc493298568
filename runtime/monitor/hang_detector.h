// Finds the rank at fault where the status page cannot, as it sees only one host's calls.
//
// A rank that has waited a while asks the peer it waits for. The answer has that peer's own signature of the
// call and, if it waits too, its suspect; so the chain of waits leads everyone to one rank. The first verdict
// spreads to every host.
#pragma once

#include <map>
#include <mutex>

#include "runtime/monitor/control_message.h"
#include "runtime/monitor/liveness_check.h"
#include "runtime/monitor/mismatch_detector.h"

namespace weft {

class HangDetector {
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

  HangDetector(Health& health, ControlChannel& channel);

  // These four are for any thread.
  LivenessCheck& liveness() { return liveness_; }
  MismatchDetector& mismatches() { return mismatches_; }
  void set_replays_begun(uint64_t count) { replays_begun_ = count; }
  // A wait inside NCCL, which no Operation stands for.
  void set_device_wait(const std::optional<Wait>& wait);

  // Answers the peers, and throws a verdict once there is one.
  void serve();
  // Throws a verdict if the peer has gone or the deadline has passed.
  void examine(const Wait& wait, Deadline& stall);

  void spread_verdict();
  void say_farewell();

 private:
  // What is known of one peer on one channel. Times are running_time()'s.
  struct Lead {
    std::optional<Clock::duration> unanswered_since;
    std::optional<Answer> answer;
    Clock::duration next_question{};
    std::optional<Clock::duration> gone_since;
  };
  struct Suspicion {
    Suspect suspect;
    Clock::duration at{};
  };

  void read(int peer, const ControlMessage& message);
  void hear_answer(int peer, const Answer& answer);
  Answer answer_to(const CallId& call);
  void examine_device_wait();
  void check_presence(const Wait& wait, Lead& lead) const;
  bool has_come_to(const Wait& wait, const Answer& answer) const;
  Suspect suspect_of(const Wait& wait, const Lead& lead) const;
  Failure verdict_on(const Wait& wait, const Suspect& suspect, Seconds waited);

  Health& health_;
  const Roster& roster_;
  const Recorder& recorder_;
  ControlChannel& channel_;
  MismatchDetector mismatches_{roster_, recorder_, channel_};
  LivenessCheck liveness_;
  std::atomic<uint64_t> replays_begun_ = 0;
  std::map<std::pair<int, Channel>, Lead> leads_;
  std::map<Channel, Suspicion> suspicions_;
  bool has_spread_ = false;

  std::mutex mutex_;
  std::optional<std::pair<Wait, Deadline>> device_wait_;
};

}  // namespace weft
