// Drives a communicator's operations. Whichever thread has the turn advances them all: a blocked caller, the
// progress thread, or between calls the watchdog. Only that thread uses the PeerLinks and the HangDetector.
//
// A channel's operations run one after the other, except that host transfers run side by side. Of
// those, a round advances only the ones that are first in line, however many are outstanding.
#pragma once

#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <vector>

#include "runtime/monitor/hang_detector.h"
#include "runtime/progress/backoff.h"
#include "runtime/progress/operation.h"
#include "runtime/progress/peer_links.h"
#include "runtime/progress/transfer_waits.h"

namespace weft {

class Engine {
 public:
  Engine(Health& health, PeerLinks& links, HangDetector& detector, WaitPolicy policy);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Blocks, and throws the operation's failure.
  void run(Operation& operation);
  // A short call takes less time than to queue it. If nothing else is under way, this takes the turn and runs
  // `attempt(polls)`. One of the next two must follow then.
  bool take_idle_turn(const auto& attempt) {
    if (health_.failed() || !try_take_turn_in_order()) return false;
    try {
      if (admitted_ == 0) attempt(policy_.spin ? kPollsOfAnAttempt : 1);
    } catch (...) {
      end_turn();
      throw health_.record(current_failure());
    }
    return true;
  }
  // Without a fence, which would wait until the peers have given up the lines that the call has written. A
  // thread that has only just begun to wait for the turn may be missed, and then looks again soon.
  void end_idle_turn() {
    turn_taken_.store(false, std::memory_order_release);
    if (waiters_.load(std::memory_order_relaxed) != 0) wake_waiters();
    if (review_due_.load(std::memory_order_relaxed)) tend();
  }
  void run_with_turn(Operation& operation);
  // Returns at once. The first call starts the progress thread.
  // An MPI rank usually has one core, so with a progress hook the caller itself begins a short call. If that
  // can then rest, it wakes no thread, and a wait, a poll or the watchdog completes it.
  void start(std::shared_ptr<Operation> operation);
  void wait(Operation& operation);
  // Around one of the above, for host transfers.
  void time_wait(const auto& wait) {
    const uint64_t start = control::ticks();
    wait();
    health_.recorder().page().waited_for_transfers.fetch_add(control::ticks() - start,
                                                             std::memory_order_relaxed);
  }
  // Completes the asynchronous operations, but cancels receives that have not begun and that nobody waits
  // for.
  void drain();
  const std::shared_ptr<TransferWaits>& transfer_waits() const { return waits_; }
  // From another operation's advance(): these transfers are no longer queued.
  void resume(TransferOperation& transfers);

  // Gives a resting call a round. It may outlive the engine.
  class Poller {
   public:
    explicit Poller(Engine& engine) : engine_(&engine) {}
    void poll();

   private:
    friend class Engine;
    std::mutex mutex_;
    Engine* engine_;
  };
  // Null if no call ever rests.
  const std::shared_ptr<Poller>& poller() const { return poller_; }

  // The watchdog's round: answers peers, or has the thread with the turn do so.
  void tend();
  // Takes leave of the other hosts. Nothing can run afterwards.
  void close() noexcept;

 private:
  // Unlike a deque, it stops allocating once it has been as long as it gets.
  class Queue {
   public:
    Operation* front() const { return first_ < operations_.size() ? operations_[first_] : nullptr; }
    void push(Operation& operation) { operations_.push_back(&operation); }
    void pop() {
      if (2 * ++first_ < operations_.size()) return;
      operations_.erase(operations_.begin(),
                        operations_.begin() + static_cast<ptrdiff_t>(std::exchange(first_, 0)));
    }

   private:
    std::vector<Operation*> operations_;
    size_t first_ = 0;
  };

  static constexpr int kPollsOfAnAttempt = 128;

  bool try_take_turn() { return !turn_taken_.exchange(true); }
  // For a new operation, which must not overtake a posted one.
  bool try_take_turn_in_order() { return !has_posted_.load() && try_take_turn(); }
  bool take_turn_unless(const WaitPolicy& policy, const std::function<bool()>& needless);
  void end_turn();
  void wake_waiters();

  template <class Until>
  void drive(const WaitPolicy& policy, const Until& until);
  bool begin_here(std::shared_ptr<Operation>& operation);
  void advance_resting();
  void post(Operation& operation);
  void admit(Operation& operation);
  void admit_or_end_turn(Operation& operation);
  void admit_posted();
  bool advance_all();
  bool advance_queue(Queue& queue);
  bool advance_transfers();
  bool advance(Operation& operation);
  bool may_finish(const Operation& operation) const;
  void review();
  void review_transfers();
  void examine(Operation& operation);
  void cancel_idle_receives();
  void finish(Operation& operation);
  void fail_all(const Failure& failure);
  void end_all(const Failure& failure);
  void run_in_background(const std::stop_token& stop);

  Health& health_;
  PeerLinks& links_;
  HangDetector& detector_;
  WaitPolicy policy_;

  std::atomic<bool> turn_taken_ = false;
  std::array<Queue, kChannelCount> queues_;  // but for host transfers, which are in the next three
  std::vector<TransferOperation*> ready_;    // may have gaps after a failure
  std::unordered_set<TransferOperation*> queued_;
  std::vector<TransferOperation*> blocking_;  // those of both that run() waits for
  Deadline transfer_review_{Seconds(0)};
  size_t admitted_ = 0;
  Operation* resting_ = nullptr;
  bool closed_ = false;

  std::atomic<bool> review_due_ = false;
  std::atomic<bool> has_posted_ = false;
  std::atomic<bool> is_draining_ = false;
  std::atomic<int> waiters_ = 0;
  std::atomic<int> unattended_ = 0;  // asynchronous operations that have not finished

  std::shared_ptr<TransferWaits> waits_ = std::make_shared<TransferWaits>();
  std::shared_ptr<Poller> poller_;
  std::optional<Deadline> last_messages_;  // of a drain

  std::mutex mutex_;
  std::vector<Operation*> posted_;
  std::condition_variable turn_or_end_;
  std::condition_variable_any work_;
  std::jthread thread_;
};

}  // namespace weft
