// The processes that start the supervisors: one for all hosts or, where hosts may be lost, one for each,
// since mpirun ends its whole job with any of its daemons.
#pragma once

#include <sys/types.h>

#include <map>

#include "launcher/job_state.h"
#include "launcher/run/starter.h"

namespace weft::launcher {

class Starters {
 public:
  struct End {
    std::string host;     // empty for the starter of all
    std::string account;  // "mpirun exited with status 1"
  };

  explicit Starters(Contact coordinator) : coordinator_(std::move(coordinator)) {}

  // An earlier one for that host is told to end, and forgotten. Only one can be given the standard input.
  void start(const std::string& host, const Starter& starter, bool gets_input);
  // Of this process's children that have ended, those that were starters and are not forgotten.
  std::vector<End> collect();
  bool are_running() const { return !running_.empty(); }
  void signal(int number) const;

 private:
  struct Running {
    std::string host;
    std::string program;
    bool is_forgotten = false;
  };

  Contact coordinator_;
  std::map<pid_t, Running> running_;
};

}  // namespace weft::launcher
