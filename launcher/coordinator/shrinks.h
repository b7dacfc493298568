#pragma once

#include <set>

#include "launcher/coordinator/attempts.h"
#include "launcher/verdict/job_view.h"

namespace weft::launcher {

// Decides who goes on after a communicator's failure. There is one coordinator, so survivors cannot disagree.
//
// Once every rank has asked or is lost, those that asked are sent to join a new communicator. Each then says
// whether it has. If all have, that is settled; if one was lost meanwhile, the rest try again.
class Shrinks {
 public:
  Shrinks(JobView& job, const Roster& roster, Exchanges& exchanges)
      : job_(job), roster_(roster), exchanges_(exchanges) {}

  void add(int process, const control::Shrink& request);
  // After any change in the job, and now and then.
  void review();
  void forget(uint64_t communicator) { shrinks_.erase(communicator); }

  // It has formed a communicator in some other way, without those that its failed ones have lost.
  void note_going_on(int process);
  // The processes that the others have gone on without.
  const std::set<int>& left_behind() const { return left_behind_; }

 private:
  struct Shrink {
    std::vector<int> candidates;  // ranks, ascending
    Attempts attempts;
  };

  bool is_lost(const Group& group, int rank) const;
  void decide(Group& group, Shrink& shrink);

  JobView& job_;
  const Roster& roster_;
  Exchanges& exchanges_;
  std::map<uint64_t, Shrink> shrinks_;
  std::set<int> left_behind_;
  std::set<int> gone_on_;  // a rank that was late may be among them
};

}  // namespace weft::launcher
