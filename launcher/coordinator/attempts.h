// What a shrink and a restore have in common.
#pragma once

#include "launcher/coordinator/exchanges.h"
#include "launcher/verdict/job_view.h"

namespace weft::launcher {

// Whether the verdict has found the rank stopped or late, so that waiting for it would repeat the wait that
// has just failed. A rank that only erred is asked like any other.
bool is_unresponsive(const Group& group, const Member& member);

// The attempts of one communicator's ranks to form another.
class Attempts {
 public:
  Attempts(Exchanges& exchanges, uint64_t communicator)
      : exchanges_(exchanges), communicator_(communicator) {}

  // Ends this attempt with the answers that are there, from those processes, and opens the next unless it is
  // over.
  control::Survivors conclude(const std::vector<int>& processes, bool has_losses);
  // False if the request belongs to another attempt.
  bool take(int process, const control::Shrink& request);
  void note_loss(int rank, int process);

  std::map<int, control::Shrink> answers;  // to the current one, by rank
  // One of them has waited its time. Its agent says so: the ranks may be suspended while this process runs.
  bool is_overdue = false;
  bool is_over = false;
  int count = 0;

 private:
  Exchanges& exchanges_;
  uint64_t communicator_;
  uint64_t scope_ = 0;
  int count_without_loss_ = 0;
};

}  // namespace weft::launcher
