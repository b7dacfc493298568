// Makes a failed communicator of the whole job whole again. It goes as a shrink does, but each rank that is
// lost is replaced, and an attempt waits for the replacement.
#pragma once

#include <functional>

#include "launcher/coordinator/attempts.h"

namespace weft::launcher {

class Restores {
 public:
  // Sees to it that this generation of the rank has been or is being started, and is called until it has.
  // Throws if it cannot be.
  using Replacer = std::function<void(const Replace& order)>;

  // Without a replacer, every request is refused.
  Restores(JobView& job, const Roster& roster, Exchanges& exchanges, int processes, Replacer replace)
      : job_(job),
        roster_(roster),
        exchanges_(exchanges),
        processes_(processes),
        replace_(std::move(replace)) {}

  void add(int process, const control::Shrink& request);
  // After any change in the job, and now and then.
  void review();
  void forget(uint64_t communicator);

 private:
  struct Replacement {
    int generation;
    Deadline arrival;
    bool has_asked = false;
  };

  struct Restore {
    uint64_t communicator;
    Attempts attempts;
    std::map<int, Replacement> replacements;  // by rank
    bool has_losses = false;                  // in this attempt
  };

  std::string objection_to(const control::Shrink& request) const;
  bool is_lost(const Restore& restore, int rank, const std::set<int>& unresponsive) const;
  std::set<int> unresponsive_processes() const;
  void replace_the_lost(Restore& restore);
  void decide(Restore& restore);
  void refuse(int rank, uint64_t communicator, const std::string& why) const;

  JobView& job_;
  const Roster& roster_;
  Exchanges& exchanges_;
  int processes_;
  Replacer replace_;
  std::optional<Restore> under_way_;
  std::map<uint64_t, std::string> refusals_;  // of those that have ended; empty if it has settled
};

}  // namespace weft::launcher
