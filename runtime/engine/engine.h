#pragma once

#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/engine/backoff.h"
#include "runtime/engine/operation.h"
#include "runtime/inquiry/inquiry.h"

namespace weft {

// Drives a communicator's operations. Whichever thread has the turn advances them all: a blocked caller, the
// progress thread, or between calls the watchdog. Only that thread uses the Mesh and the Inquiry.
//
// A channel's operations run one after the other, except that host transfers run side by side.
class Engine {
 public:
  Engine(Health& health, Mesh& mesh, Inquiry& inquiry, WaitPolicy policy);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { close(); }

  // Blocks, and throws the operation's failure.
  void run(Operation& operation);
  // Returns at once. The first call starts the progress thread.
  void start(std::shared_ptr<Operation> operation);
  void wait(Operation& operation);
  void wait_until_idle();

  // The watchdog's round: answers peers, or has the thread with the turn do so.
  void tend();
  // Takes leave of the other hosts. Nothing can run afterwards.
  void close() noexcept;

 private:
  bool try_take_turn() { return !turn_taken_.exchange(true); }
  bool take_turn_unless(const WaitPolicy& policy, const std::function<bool()>& needless);
  void end_turn();
  void wake_waiters();

  template <class Until>
  void drive(const WaitPolicy& policy, const Until& until);
  void post(Operation& operation);
  void admit(Operation& operation);
  void admit_posted();
  bool advance_all();
  void review();
  void finish(Operation& operation);
  void fail_all(const Failure& failure);
  void run_in_background(const std::stop_token& stop);

  Health& health_;
  Mesh& mesh_;
  Inquiry& inquiry_;
  WaitPolicy policy_;

  std::atomic<bool> turn_taken_ = false;
  std::array<std::vector<Operation*>, kChannelCount> queues_;
  size_t admitted_ = 0;
  bool closed_ = false;

  std::atomic<bool> review_due_ = false;
  std::atomic<bool> has_posted_ = false;
  std::atomic<int> waiters_ = 0;
  std::atomic<int> unattended_ = 0;  // asynchronous operations that have not finished

  std::mutex mutex_;
  std::vector<Operation*> posted_;
  std::condition_variable turn_or_end_;
  std::condition_variable_any work_;
  std::jthread thread_;
};

}  // namespace weft
