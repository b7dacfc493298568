#pragma once

#include <deque>

#include "launcher/coordinator/judge.h"
#include "launcher/coordinator/outages.h"
#include "launcher/coordinator/restores.h"
#include "launcher/coordinator/shrinks.h"
#include "launcher/job_directory.h"
#include "launcher/wire/streams.h"

namespace weft::launcher {

// One a job: rendezvous, verdicts and membership. It has no thread; its owner feeds it what the Hub brings.
class Coordinator {
 public:
  struct Options {
    std::string command;
    int processes = 0;
    // Under `weft run`: a process dies with its agent, and is not finished until its status is known.
    bool supervised = false;
    // No other host can ask, so the job's directory gets a record now and then.
    bool loopback_only = false;
    Judge::Say say;
    std::function<void(const Process& process)> on_exit;  // once for each, if supervised
    // An agent has left or is given up, with the number of processes that it had reported.
    std::function<void(int agent, size_t processes, bool is_unreachable)> on_loss;
    Restores::Replacer replace;
  };

  Coordinator(Hub& hub, JobDirectory& directory, Options options);

  void handle(Hub::Arrival arrival);
  // After each batch of arrivals, and at least every kTick.
  void advance();
  static constexpr std::chrono::milliseconds kTick{100};

  // Says why calls stand still, saves the records, and then calls `next`.
  void note_termination(std::function<void()> next);
  // Leaves the records in the job's directory if there is something to explain, or if `failed`.
  void finish(bool failed);

  // An agent whose connection is closed after this will not be back.
  void note_end_of_starter() { starter_has_ended_ = true; }
  // The same for one that had a starter of its own.
  void note_end_of_starter(int agent) { orphans_.insert(agent); }

  // With those that are out of reach, but not given up.
  size_t agents() const { return agents_.size(); }
  // Without those whose connections were closed.
  size_t agents_likely_alive() const { return agents_.size() - outages_.count_closed(); }
  const JobView& job() const { return job_; }
  Judge& judge() { return judge_; }
  const std::set<int>& left_behind() const { return shrinks_.left_behind(); }

 private:
  using Task = std::function<void(const Diagnosis& diagnosis)>;
  struct Questions {
    int calls = 0;
    std::vector<Task> tasks;
  };
  struct Attendee {
    std::string host;
    bool is_leaving = false;
    std::set<std::pair<std::string, std::string>> nics;
  };

  void greet(int agent, const Hello& hello);
  void absorb(int agent, Report report);
  void absorb(Process process);
  void serve(int process, control::Request request);
  void miss(int agent, Outage outage);
  void review_outages();
  void lose(int agent, bool unreachable);
  void note_losses_in_start_up();
  void forget_if_closed(uint64_t communicator);

  // Runs the task once every agent has reported afresh, with that many calls from each ring.
  void survey(int calls, Task task = {});
  void conclude_survey();
  JobRecord record(const Diagnosis& diagnosis) const;
  void save(const Diagnosis& diagnosis);

  Hub& hub_;
  JobDirectory& directory_;
  Options options_;
  int64_t started_ns_ = now_ns();
  JobView job_;
  Roster roster_;
  Exchanges exchanges_;
  Shrinks shrinks_;
  Restores restores_;
  Judge judge_;
  Outages outages_;
  std::map<int, Attendee> agents_;
  bool starter_has_ended_ = false;
  std::set<int> orphans_;
  std::map<uint64_t, std::vector<int>> lineups_;  // of the communicators that some rank has yet to open
  std::deque<uint64_t> closed_failures_;

  Questions wanted_;
  Questions under_way_;
  uint64_t survey_number_ = 0;
  std::set<int> unanswered_;
  std::optional<Deadline> survey_deadline_;

  Deadline outage_pause_{Seconds(0)};
  Deadline stall_pause_{Seconds(0)};
  Deadline next_record_;
  bool stall_pending_ = false;
  size_t verdicts_saved_ = 0;
  std::optional<std::vector<Judgement>> waits_at_termination_;
};

}  // namespace weft::launcher
