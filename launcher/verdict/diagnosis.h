// Why calls stand still. Pure: it reads a view of the job, and neither clocks nor sockets.
#pragma once

#include "launcher/verdict/job_view.h"

namespace weft::launcher {

class Diagnosis {
 public:
  // The view must not change while this lives, except that groups may be given their failures.
  explicit Diagnosis(const JobView& job);

  // The communicator's oldest unfinished call on each side, and its unfinished sends and receives.
  const std::vector<Wait>& waits(uint64_t communicator) const;
  // Those of every communicator that have lasted `least`, the longest first.
  std::vector<Wait> long_waits(Seconds least) const;

  // Follows the wait from rank to rank, across communicators, to one root cause.
  Finding root_cause(const Wait& wait) const;

  // The same for the first of a rank's pending calls from which anybody is missing.
  std::optional<Finding> hold_up_of(const Member& member) const;
  // Set if no amount of patience can help: the ranks disagree, or one that is needed has gone.
  std::optional<Finding> certain_failure(uint64_t communicator) const;

  // Set if `witness` has lost touch with `peer`, on another host, although both run and wait in the
  // communicator.
  std::optional<Finding> broken_link(uint64_t communicator, int witness, int peer) const;

  // Set if a process has gone that had neither made a call on the communicator nor closed it.
  std::optional<Finding> loss_in_start_up(uint64_t communicator) const;

  // For a member that has gone or left. If a failure elsewhere made it go, that is the finding.
  Finding departure(const Member& member, const Wait& wait) const;

 private:
  class Search;

  // What the wait's own communicator shows. `absent` gets the members that are alive and elsewhere.
  std::optional<Finding> examine(const Wait& wait, std::vector<const Member*>& absent) const;
  const Finding* earlier_failure_of(int process) const;

  const JobView& job_;
  std::map<uint64_t, std::vector<Wait>> waits_;
  std::map<int, std::vector<const Member*>> memberships_;  // by process
};

// Keeps the weightier finding. Those of one cause in one call become one.
void keep_best(std::optional<Finding>& best, Finding found);

}  // namespace weft::launcher
