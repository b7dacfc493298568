// How ranks that know nothing of each other exchange their addresses.
#pragma once

#include <weft/weft.h>

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "control/settings.h"
#include "support/deadline.h"
#include "support/error.h"

namespace weft {

class AgentLink;

class Bootstrap {
 public:
  Bootstrap(int rank, int size) : rank_(rank), size_(size) {}
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Collective: every rank's entry, in rank order. Entries are not empty and, unless a launcher carries them,
  // equally long. A timeout lists the ranks that did not come. It can be repeated, also through a later
  // Bootstrap of the same launcher: each rank's nth exchange meets the others' nth.
  virtual std::vector<std::string> exchange(const std::string& entry, Seconds timeout) = 0;

  // Set if the entries travel through the agents.
  virtual AgentLink* agent() const { return nullptr; }

  // Once this is set, from any thread, start-up gives up. It may be null.
  using AbortFlag = std::shared_ptr<const std::atomic<bool>>;
  void set_abort_flag(AbortFlag flag) { abort_flag_ = std::move(flag); }
  const AbortFlag& abort_flag() const { return abort_flag_; }
  void throw_if_aborted() const {
    if (abort_flag_ && *abort_flag_) fail(ErrorCode::aborted, "this rank called weft_abort");
  }

  // Tells the coordinator which processes, by rank, are forming the communicator.
  void announce(AgentLink& link, uint64_t communicator, std::vector<int> processes);
  // For a start-up that has failed. The peer that this rank saw leave may only have given up on another, and
  // the coordinator knows which went first.
  Failure explain(const Failure& seen) const;

 private:
  AbortFlag abort_flag_;
  int rank_;
  int size_;
  AgentLink* announced_to_ = nullptr;
  uint64_t communicator_ = 0;
};

// From the rank, size and functions in the options.
std::unique_ptr<Bootstrap> caller_bootstrap(const weft_options& options);
// Through the agents and the coordinator.
std::unique_ptr<Bootstrap> agent_bootstrap(AgentLink& link, uint64_t scope, int rank, int size);
// Under MPICH's mpiexec, or srun --mpi=pmi2.
std::unique_ptr<Bootstrap> pmi_bootstrap(int fd, int rank, int size);
// Under torchrun. `attempt` tells this start of the job from earlier ones.
std::unique_ptr<Bootstrap> torch_store_bootstrap(const std::string& address, const std::string& attempt,
                                                 int rank, int size, Seconds timeout);
// Under mpirun, or srun --mpi=pmix.
std::unique_ptr<Bootstrap> pmix_bootstrap();

// Whichever launcher started this process; without one, a single rank.
std::unique_ptr<Bootstrap> launcher_bootstrap(const Settings& settings);
bool is_under_weft_run(const Settings& settings);

// For an exchange through a store. `get` gives a rank's entry, or nothing if it is not there yet.
std::vector<std::string> poll_for_entries(int size, Seconds timeout,
                                          const std::function<std::string(int)>& get);

// For a waiting exchange, in which the ranks with empty entries are missing: warns when due, throws at the
// end.
void check_start_up_deadline(Deadline& deadline, std::span<const std::string> entries);

}  // namespace weft
