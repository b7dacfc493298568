// Two ranks whose calls differ cannot tell which is the odd one, so they ask some others.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/monitor/verdict.h"

namespace weft {

class MismatchVote {
 public:
  MismatchVote(const Roster& roster, const CallId& mine, const Witness& other);

  const CallId& call() const { return call_; }
  void hear(const Witness& witness);
  // Those to ask now. A rank that has not come to the call yet is asked again.
  std::vector<int> due();
  // Empty until most agree, all have answered, or patience has run out.
  std::optional<Failure> verdict() const;

 private:
  const Roster& roster_;
  CallId call_;
  std::map<int, std::optional<Collective>> polled_;
  Deadline patience_;
  Clock::time_point next_round_;
};

}  // namespace weft
