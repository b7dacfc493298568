// How ranks that know nothing of each other meet. Each gives rank 0 an entry and gets an answer of its own,
// so what passes through a launcher grows with the number of ranks, and not with its square.
#pragma once

#include <weft/weft.h>

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "control/messages.h"
#include "control/settings.h"
#include "support/deadline.h"
#include "support/error.h"

namespace weft {

class AgentLink;

class Bootstrap {
 public:
  using Answers = control::Answers;
  // From every rank's entry, in rank order.
  using Answerer = std::function<Answers(std::vector<std::string> entries)>;

  Bootstrap(int rank, int size) : rank_(rank), size_(size) {}
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Collective: returns this rank's answer. Entries are not empty. If `answer` throws, all ranks do. A
  // timeout lists the ranks that did not come. It can be repeated, also through a later Bootstrap of the same
  // launcher: each rank's nth exchange meets the others' nth.
  std::string exchange(const std::string& entry, Seconds timeout, const Answerer& answer);
  // Then every rank gets all the entries and runs the Answerer itself; otherwise only rank 0 does.
  virtual bool answers_everywhere() const { return false; }

  // Set if the entries travel through the agents.
  virtual AgentLink* agent() const { return nullptr; }

  // Once this is set, from any thread, start-up gives up. It may be null.
  using AbortFlag = std::shared_ptr<const std::atomic<bool>>;
  void set_abort_flag(AbortFlag flag) { abort_flag_ = std::move(flag); }
  const AbortFlag& abort_flag() const { return abort_flag_; }
  void throw_if_aborted() const {
    if (abort_flag_ && *abort_flag_) fail(ErrorCode::aborted, "this rank called weft_abort");
  }

  // Tells the coordinator which processes, by rank, are forming the communicator. Any one of the ranks that
  // know them may be the rank that dies, and all would make the traffic grow as the size squared.
  static constexpr int kAnnouncers = 8;
  void announce(AgentLink& link, uint64_t communicator, std::vector<int> processes);
  // For a start-up that has failed. The peer that this rank saw leave may only have given up on another, and
  // the coordinator knows which went first.
  Failure explain(const Failure& seen) const;

 private:
  // Among several ranks. `answer` does not throw.
  virtual std::string carry(const std::string& entry, Seconds timeout, const Answerer& answer) = 0;

  AbortFlag abort_flag_;
  int rank_;
  int size_;
  AgentLink* announced_to_ = nullptr;
  uint64_t communicator_ = 0;
};

// For ranks that have an all-gather already.
class AllGatherBootstrap : public Bootstrap {
 public:
  using Bootstrap::Bootstrap;
  bool answers_everywhere() const final { return true; }

 private:
  virtual std::vector<std::string> all_gather(const std::string& entry) = 0;
  std::string carry(const std::string& entry, Seconds /*timeout*/, const Answerer& answer) final {
    return answer(all_gather(entry)).of(rank());
  }
};

// From the rank, size and functions in the options.
std::unique_ptr<Bootstrap> caller_bootstrap(const weft_options& options);
// Through the agents and the coordinator.
std::unique_ptr<Bootstrap> agent_bootstrap(AgentLink& link, uint64_t scope, int rank, int size);
// Under MPICH's mpiexec, or srun --mpi=pmi2.
std::unique_ptr<Bootstrap> pmi_bootstrap(int fd, int rank, int size);
// Under torchrun. `run` tells this job from others that share its store.
std::unique_ptr<Bootstrap> torch_store_bootstrap(const std::string& address, const std::string& run, int rank,
                                                 int size, Seconds timeout);
// Under mpirun, or srun --mpi=pmix.
std::unique_ptr<Bootstrap> pmix_bootstrap();

// Whichever launcher started this process; without one, a single rank.
std::unique_ptr<Bootstrap> launcher_bootstrap(const Settings& settings);
bool is_under_weft_run(const Settings& settings);

// The ranks that an exchange waits for.
struct Absentees {
  void add(int rank) {
    if (first.size() < control::kMostRanksNamed) first.push_back(rank);
    ++count;
  }

  std::vector<int> first;
  int count = 0;  // 0 if they are unknown
  std::string remark;

  WEFT_FIELDS(Absentees, first, count, remark)
};

// For a waiting exchange: warns when due, and throws at the end.
void check_start_up_deadline(Deadline& deadline, const Absentees& absent, int size);

}  // namespace weft
