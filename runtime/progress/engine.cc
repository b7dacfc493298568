#include "runtime/progress/engine.h"

#include <pthread.h>

#include "support/log.h"
#include "support/signals_blocked.h"

namespace weft {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

// It shares its cores with the application, whose progress hook is not for other threads.
constexpr WaitPolicy kInBackground{.spin = false};

// Peers confirm a goodbye within a round of their watchdogs, once the last data has reached them.
constexpr Seconds kGoodbyeLimit{10};
constexpr Seconds kGoodbyeLimitAfterFailure{0.5};

constexpr int kRoundsOfAWatch = 64;

// Transfers that get their turn during a round join it, up to what a link holds.
constexpr size_t kMostResumedInARound = Link::kDepth;
// A program may poll thousands of transfers, and a stalled engine reviews every millisecond.
constexpr Seconds kTransferReviewPeriod{0.02};
// A caller with a longer limit of its own gives up before the deadline comes.
constexpr Seconds kBeyondPatience{1};

}  // namespace

Engine::Engine(Health& health, PeerLinks& links, HangDetector& detector, WaitPolicy policy)
    : health_(health), links_(links), detector_(detector), policy_(policy) {
  if (policy.progress != nullptr) poller_ = std::make_shared<Poller>(*this);
}

Engine::~Engine() {
  if (poller_) {
    const std::scoped_lock lock(poller_->mutex_);
    poller_->engine_ = nullptr;
  }
  close();
}

template <class Until>
void Engine::drive(const WaitPolicy& policy, const Until& until) {
  Backoff backoff(policy, health_.page(), links_.network());
  while (!until()) {
    try {
      if (has_posted_.load(std::memory_order_relaxed)) admit_posted();
      const bool moved = advance_all();
      if (moved) health_.page().wake_sleepers();
      if (until()) break;
      health_.throw_if_failed();
      if (moved) backoff.reset();
      const bool stalls = !moved && backoff.pause();
      if (stalls || review_due_.load(std::memory_order_relaxed)) review();
      if (stalls && is_draining_) cancel_idle_receives();
    } catch (...) {
      fail_all(health_.record(current_failure()));
    }
  }
  end_turn();
  // A stream of quick calls must not starve the peers' questions.
  if (review_due_.load(std::memory_order_relaxed)) tend();
}

void Engine::run(Operation& operation) {
  health_.throw_if_failed();
  if (try_take_turn_in_order()) return run_with_turn(operation);
  if (!operation.timeout_) operation.timeout_ = health_.timeout();
  post(operation);
  wait(operation);
}

void Engine::run_with_turn(Operation& operation) {
  if (!operation.timeout_) operation.timeout_ = health_.timeout();
  admit_or_end_turn(operation);
  drive(policy_, [&] { return operation.finished(); });
  operation.throw_if_failed();
}

void Engine::start(std::shared_ptr<Operation> operation) {
  health_.throw_if_failed();
  Operation& posted = *operation;
  if (!posted.timeout_) posted.timeout_ = health_.timeout();
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) {
    const SignalsBlocked blocked;
    thread_ = std::jthread([this](const std::stop_token& stop) { run_in_background(stop); });
  }
  if (posted.is_short_ && poller_ && unattended_ == 0) {
    lock.unlock();
    if (begin_here(operation)) return;
    lock.lock();
  }
  if (operation) {
    posted_.push_back(&posted);  // the last step that can fail
    posted.self_ = std::move(operation);
    ++unattended_;
    has_posted_ = true;
  }
  lock.unlock();
  health_.page().wake_sleepers();
  work_.notify_one();
}

// True if the operation needs no thread. If it has been admitted, `operation` is null afterwards.
bool Engine::begin_here(std::shared_ptr<Operation>& operation) {
  if (!try_take_turn_in_order()) return false;
  admit_or_end_turn(*operation);
  const std::shared_ptr<Operation> begun = std::exchange(operation, nullptr);
  begun->self_ = begun;
  ++unattended_;
  resting_ = begun.get();
  advance_resting();
  const bool needs_no_thread = begun->finished() || resting_ != nullptr;
  end_turn();
  return needs_no_thread;
}

void Engine::advance_resting() {
  try {
    health_.throw_if_failed();
    if (advance_queue(queues_[static_cast<size_t>(Channel::host_calls)])) health_.page().wake_sleepers();
    if (resting_ != nullptr && !resting_->rest()) resting_ = nullptr;
  } catch (...) {
    fail_all(health_.record(current_failure()));
  }
}

void Engine::Poller::poll() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || engine_ == nullptr || !engine_->try_take_turn()) return;
  if (engine_->resting_ != nullptr) engine_->advance_resting();
  engine_->end_turn();
}

void Engine::wait(Operation& operation) {
  const auto finished = [&] { return operation.finished(); };
  if (take_turn_unless(policy_, finished)) drive(policy_, finished);
  operation.throw_if_failed();
}

void Engine::drain() {
  is_draining_ = true;
  const auto idle = [&] { return unattended_ == 0; };
  if (take_turn_unless(policy_, idle)) drive(policy_, idle);
}

void Engine::run_in_background(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "weft-progress");
  const auto idle = [&] { return unattended_ == 0; };
  for (;;) {
    if (std::unique_lock lock(mutex_); !work_.wait(lock, stop, std::not_fn(idle))) return;
    if (take_turn_unless(kInBackground, idle)) drive(kInBackground, idle);
  }
}

void Engine::tend() {
  review_due_ = true;
  if (!try_take_turn()) return;
  if (resting_ != nullptr) advance_resting();
  try {
    for (int round = 0; round < kRoundsOfAWatch && !closed_ && links_.progress(); ++round) {
    }
    if (!closed_) review();
  } catch (...) {
    fail_all(health_.record(current_failure()));
  }
  end_turn();
}

void Engine::close() noexcept {
  try {
    const Deadline patience(
        kGoodbyeLimitAfterFailure);  // exit() may have been called by the thread with the turn
    if (!take_turn_unless(kInBackground, [&] { return patience.expired(); })) return;
    if (!std::exchange(closed_, true)) {
      detector_.say_farewell();
      const bool has_failed = health_.page().has_verdict() || health_.presence() == Presence::aborted;
      if (NetworkLinks* const network = links_.network())
        network->close(has_failed ? kGoodbyeLimitAfterFailure : std::min(health_.timeout(), kGoodbyeLimit));
    }
  } catch (...) {
    warn("could not take leave of the peers: {}", current_failure().what());
  }
  end_turn();
}

bool Engine::take_turn_unless(const WaitPolicy& policy, const std::function<bool()>& needless) {
  std::unique_lock lock(mutex_);
  ++waiters_;
  bool taken = false;
  for (bool is_first = true; !needless() && !(taken = try_take_turn()); is_first = false) {
    turn_or_end_.wait_for(lock, is_first || policy.progress != nullptr ? 100us : 50ms);  // see end_idle_turn
    if (policy.progress == nullptr) continue;
    lock.unlock();
    policy.progress(policy.progress_context);
    lock.lock();
  }
  --waiters_;
  return taken;
}

void Engine::end_turn() {
  turn_taken_ = false;
  wake_waiters();
}

void Engine::wake_waiters() {
  if (waiters_ == 0) return;
  const std::scoped_lock lock(mutex_);
  turn_or_end_.notify_all();
}

void Engine::post(Operation& operation) {
  {
    const std::scoped_lock lock(mutex_);
    posted_.push_back(&operation);
    has_posted_ = true;
  }
  health_.page().wake_sleepers();
}

// If it throws, the operation is in no queue.
void Engine::admit(Operation& operation) {
  if (operation.channel_ != Channel::host_transfers) {
    queues_[static_cast<size_t>(operation.channel_)].push(operation);
  } else {
    auto* const transfers = static_cast<TransferOperation*>(&operation);
    if (!operation.self_) blocking_.reserve(blocking_.size() + 1);
    ready_.push_back(transfers);
    if (!operation.self_) blocking_.push_back(transfers);
  }
  ++admitted_;
}

void Engine::admit_or_end_turn(Operation& operation) {
  try {
    admit(operation);
  } catch (...) {
    end_turn();
    throw;
  }
}

void Engine::resume(TransferOperation& transfers) {
  if (!queued_.contains(&transfers)) return;
  ready_.push_back(&transfers);
  queued_.erase(&transfers);
}

void Engine::admit_posted() {
  const std::scoped_lock lock(mutex_);
  for (Operation*& operation : posted_) {
    admit(*operation);
    operation = nullptr;  // for end_all, should the next one find no memory
  }
  posted_.clear();
  has_posted_ = false;
}

inline bool Engine::advance_queue(Queue& queue) {
  bool moved = false;
  while (Operation* const operation = queue.front()) {
    moved |= advance(*operation);
    if (!may_finish(*operation)) break;
    queue.pop();
    finish(*operation);
    moved = true;
  }
  return moved;
}

bool Engine::advance_all() {
  bool moved = false;
  for (Queue& queue : queues_) moved |= advance_queue(queue);
  if (!ready_.empty()) moved |= advance_transfers();
  return (admitted_ > 0 && links_.progress()) || moved;
}

bool Engine::advance_transfers() {
  bool moved = false;
  const size_t most = ready_.size() + kMostResumedInARound;
  for (size_t index = 0; index < std::min(ready_.size(), most); ++index) {
    TransferOperation& transfers = *ready_[index];
    transfers.has_advanced_ = true;
    moved |= advance(transfers);
    if (may_finish(transfers)) {
      ready_[index] = nullptr;
      std::erase(blocking_, &transfers);
      finish(transfers);
      moved = true;
    } else if (!transfers.done_ && transfers.is_queued()) {
      queued_.insert(&transfers);
      ready_[index] = nullptr;
    }
  }
  std::erase(ready_, nullptr);
  return moved;
}

inline bool Engine::advance(Operation& operation) {
  const Progress progress = operation.done_ ? Progress::stalled : operation.advance();
  if (progress == Progress::stalled) return false;
  operation.stall_.reset();
  operation.done_ = progress == Progress::done;
  return true;
}

// The last one sees the messages off, as nobody drives the network after it.
inline bool Engine::may_finish(const Operation& operation) const {
  return operation.done_ && (admitted_ > 1 || links_.drained());
}

void Engine::review() {
  review_due_.store(false, std::memory_order_relaxed);
  detector_.serve();
  if (health_.failed()) return;
  for (const Queue& queue : queues_) {
    if (Operation* const operation = queue.front()) examine(*operation);
  }
  if (transfer_review_.expired()) review_transfers();
}

void Engine::review_transfers() {
  transfer_review_ = Deadline(kTransferReviewPeriod);
  for (const TransferWaits::Wait& wait : waits_->look()) {
    TransferOperation& transfers = *wait.transfers;
    if (transfers.finished()) continue;
    if (wait.is_new || wait.is_over) transfers.stall_.reset();
    if (!transfers.has_advanced_) continue;
    if (wait.is_over) {
      transfers.end_wait();
    } else if (wait.is_renewed) {
      if (const Seconds least = wait.patience + kBeyondPatience;
          wait.patience > Seconds(0) && transfers.stall().limit() < least)
        transfers.stall_.emplace(least);
      examine(transfers);
    }
  }
  for (TransferOperation* const transfers : blocking_) examine(*transfers);
}

void Engine::examine(Operation& operation) {
  Deadline& stall = operation.stall();
  if (!operation.done_) return operation.examine(stall);
  if (!stall.expired()) return;
  fail(ErrorCode::timeout, "the network has not taken the last messages of {} for {:g} s (WEFT_TIMEOUT)",
       health_.me().describe(), stall.limit().count());
}

// Only when nothing else is left: a peer may need one of them to go on before it can do its part of the rest.
void Engine::cancel_idle_receives() {
  admit_posted();
  if (advance_all() || admitted_ == 0) return;
  bool is_needed =
      admitted_ > ready_.size() + queued_.size() || !blocking_.empty() || waits_->has_blocking_wait();
  for (TransferOperation* const transfers : ready_) {
    if (transfers->done_) examine(*transfers);
    is_needed |= transfers->done_ || transfers->examine_at_shutdown(transfers->stall());
  }
  if (is_needed || has_posted_) return;
  if (!last_messages_) last_messages_.emplace(health_.timeout());
  if (!links_.drained() && !last_messages_->expired()) return;
  end_all({ErrorCode::aborted,
           "the receive was cancelled: its communicator was destroyed before the message came"});
}

void Engine::finish(Operation& operation) {
  --admitted_;
  if (&operation == resting_) resting_ = nullptr;
  const std::shared_ptr<Operation> owner = std::move(operation.self_);
  operation.finished_ = true;  // from here on a blocked caller may destroy it
  if (owner) --unattended_;
  wake_waiters();
}

void Engine::fail_all(const Failure& failure) {
  // The caller may exit as soon as it hears of the failure, so the other hosts hear first.
  try {
    if (!closed_) detector_.spread_verdict();
    for (const Deadline patience(Seconds(0.2)); !closed_ && !links_.drained() && !patience.expired();) {
      if (!links_.progress()) links_.network()->wait(1ms);
    }
  } catch (...) {
    warn("could not pass on the failure: {}", current_failure().what());
  }
  end_all(failure);
}

// It allocates nothing, as memory may be what has run out.
void Engine::end_all(const Failure& failure) {
  const auto end = [&](Operation& operation) {
    operation.abandon();
    operation.failure_ = failure;
    finish(operation);
  };
  for (Queue& queue : queues_) {
    for (; queue.front() != nullptr; queue.pop()) end(*queue.front());
  }
  for (TransferOperation* const transfers : std::exchange(ready_, {})) {
    if (transfers != nullptr) end(*transfers);
  }
  for (TransferOperation* const transfers : std::exchange(queued_, {})) end(*transfers);
  blocking_.clear();
  std::unique_lock lock(mutex_);
  const std::vector<Operation*> posted = std::exchange(posted_, {});
  has_posted_ = false;
  lock.unlock();
  for (Operation* const operation : posted) {
    if (operation == nullptr) continue;
    ++admitted_;
    end(*operation);
  }
}

}  // namespace weft
