#pragma once

#include <sys/types.h>
#include <weft/weft.hpp>

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "support/deadline.h"

namespace weft::testing {

class Board;

enum class RanksAs { processes, threads };

struct JobShape {
  int ranks = 2;
  RanksAs as = RanksAs::processes;
  double timeout_seconds = 60;
  std::string algorithm;  // if the job makes collectives, some must follow it
  bool reproducible = false;
  int max_blocks = 0;
  bool agents = true;                    // for processes; without, the ranks find culprits by themselves
  std::vector<int> hosts;                // a pretend host for each rank; empty for one host
  std::vector<std::string> environment;  // NAME=VALUE, for processes
};

// What a rank's body is given.
class Rank {
 public:
  Rank(int index, const JobShape& shape, Board& board) : index_(index), shape_(shape), board_(board) {}

  int index() const { return index_; }
  int size() const { return shape_.ranks; }

  // For the job's next communicator, which starts through a store.
  weft_options options();
  Communicator connect() { return Communicator(options()); }

  // Ranks order their steps with these, apart from Weft.
  void post(const std::string& event) const;
  void await(const std::string& event) const;
  // Waits until every rank but `absent` has come to the same event.
  void meet(const std::string& event, int absent = -1) const;

 private:
  int index_;
  const JobShape& shape_;
  Board& board_;
  std::string name_;
  int communicators_ = 0;
};

// Runs a body on every rank. A failed expectation or an exception in any of them fails the test.
class Job {
 public:
  Job(JobShape shape, const std::function<void(Rank&)>& body);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  void await(const std::string& event, Seconds limit = Seconds(120)) const;
  void post(const std::string& event) const;
  // After SIGKILL, the rank need not succeed.
  void signal(int rank, int number);

 private:
  void run_rank(int index, const std::function<void(Rank&)>& body);

  JobShape shape_;
  Board* board_;
  std::vector<pid_t> pids_;
  std::vector<std::jthread> threads_;
};

inline void run_job(JobShape shape, const std::function<void(Rank&)>& body) {
  const Job job(std::move(shape), body);
}

// What `action` throws. If it does not, the test fails.
Error error_of(const std::function<void()>& action);

}  // namespace weft::testing
