#pragma once

#include <map>
#include <set>

#include "launcher/coordinator/roster.h"

namespace weft::launcher {

// The rendezvous: each rank gives an entry, rank 0 gets them all, and each gets rank 0's answer. A rank's nth
// exchange in a scope meets the others' nth.
class Exchanges {
 public:
  // The job's scope has that many processes.
  Exchanges(const Roster& roster, int processes);

  // Returns its number.
  uint64_t open_scope(const std::vector<int>& process_of_rank);
  void close_scope(uint64_t scope) { scopes_.erase(scope); }

  void add(int process, control::Entry entry);
  void hand_out(const control::Answers& answers);
  void answer(int process, const control::WhoIsMissing& question) const;

  // Fails every exchange that still needs the process. `how` completes "rank 3 ...".
  void give_up_on(uint64_t scope, int process, const std::string& how);
  // It has started another program.
  void expect_again(int process);
  // After a restore, in which a replacement may have missed some: the job's next exchange is the same for
  // all.
  void level_rounds();

 private:
  struct Table {
    std::vector<std::string> entries;  // empty once rank 0 has them
    std::set<int> absent;
    std::map<int, int> waiting;  // processes, by rank
  };
  struct Scope {
    std::map<int, int> rank_of_process;             // the lowest
    std::vector<int> rounds_joined;                 // by rank
    std::map<int, Table> tables;                    // by round
    std::vector<std::pair<int, std::string>> lost;  // ranks, and how; the later may be the first's victims
    std::set<int> is_lost;
  };

  static std::vector<int> take_waiting(Table& table);
  void fail_if_hopeless(uint64_t id, const Scope& scope, int round, Table& table) const;

  const Roster& roster_;
  std::map<uint64_t, Scope> scopes_;
  uint64_t next_scope_ = control::kJobScope;
};

}  // namespace weft::launcher
