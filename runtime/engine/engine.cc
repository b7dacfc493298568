#include "runtime/engine/engine.h"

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

}  // namespace

Engine::Engine(Health& health, Mesh& mesh, Inquiry& inquiry, WaitPolicy policy)
    : health_(health), mesh_(mesh), inquiry_(inquiry), policy_(policy) {}

template <class Until>
void Engine::drive(const WaitPolicy& policy, const Until& until) {
  Backoff backoff(policy, health_.page(), mesh_.network());
  while (!until()) {
    try {
      if (has_posted_.load(std::memory_order_relaxed)) admit_posted();
      const bool moved = advance_all();
      if (moved) health_.page().wake_sleepers();
      if (until()) break;
      health_.throw_if_failed();
      if (moved) backoff.reset();
      if ((!moved && backoff.pause()) || review_due_.load(std::memory_order_relaxed)) review();
    } catch (...) {
      fail_all(health_.record(current_failure()));
    }
  }
  if (review_due_.load(
          std::memory_order_relaxed)) {  // a stream of quick calls must not starve the peers' questions
    end_turn();
    return tend();
  }
  end_turn();
}

void Engine::run(Operation& operation) {
  health_.throw_if_failed();
  if (!operation.timeout_) operation.timeout_ = health_.timeout();
  if (has_posted_.load() || !try_take_turn()) {
    post(operation);
    return wait(operation);
  }
  admit(operation);
  drive(policy_, [&] { return operation.finished(); });
  operation.throw_if_failed();
}

void Engine::start(std::shared_ptr<Operation> operation) {
  health_.throw_if_failed();
  {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable()) {
      const SignalsBlocked blocked;
      thread_ = std::jthread([this](const std::stop_token& stop) { run_in_background(stop); });
    }
    ++unattended_;
  }
  Operation& posted = *operation;
  if (!posted.timeout_) posted.timeout_ = health_.timeout();
  posted.self_ = std::move(operation);
  post(posted);
  work_.notify_one();
}

void Engine::wait(Operation& operation) {
  const auto finished = [&] { return operation.finished(); };
  if (take_turn_unless(policy_, finished)) drive(policy_, finished);
  operation.throw_if_failed();
}

void Engine::wait_until_idle() {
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
  try {
    for (int round = 0; round < kRoundsOfAWatch && !closed_ && mesh_.progress(); ++round) {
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
      inquiry_.say_farewell();
      const bool has_failed = health_.page().has_verdict() || health_.presence() == Presence::aborted;
      if (NetworkLinks* const network = mesh_.network())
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
  while (!needless() && !(taken = try_take_turn())) {
    turn_or_end_.wait_for(lock, policy.progress != nullptr ? 100us : 50ms);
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

void Engine::admit(Operation& operation) {
  queues_[static_cast<size_t>(operation.channel_)].push_back(&operation);
  ++admitted_;
}

void Engine::admit_posted() {
  const std::scoped_lock lock(mutex_);
  for (Operation* const operation : posted_) admit(*operation);
  posted_.clear();
  has_posted_ = false;
}

bool Engine::advance_all() {
  bool moved = false;
  for (std::vector<Operation*>& queue : queues_) {
    for (size_t index = 0; index < queue.size();) {
      Operation& operation = *queue[index];
      const Progress progress = operation.done_ ? Progress::stalled : operation.advance();
      if (progress != Progress::stalled) {
        moved = true;
        operation.stall_.reset();
        operation.done_ = progress == Progress::done;
      }
      // The last one sees the messages off, as nobody drives the network after it.
      if (operation.done_ && (admitted_ > 1 || mesh_.drained())) {
        queue.erase(queue.begin() + static_cast<ptrdiff_t>(index));
        finish(operation);
        moved = true;
      } else if (operation.channel_ == Channel::host_transfers) {
        ++index;
      } else {
        break;
      }
    }
  }
  return (admitted_ > 0 && mesh_.progress()) || moved;
}

void Engine::review() {
  review_due_.store(false, std::memory_order_relaxed);
  inquiry_.serve();
  if (health_.failed()) return;
  for (const std::vector<Operation*>& queue : queues_) {
    for (Operation* const operation : queue) {
      Deadline& stall =
          operation->stall_ ? *operation->stall_ : operation->stall_.emplace(*operation->timeout_);
      if (!operation->done_) {
        operation->examine(stall);
      } else if (stall.expired()) {
        fail(ErrorCode::timeout,
             "the network has not taken the last messages of {} for {:g} s (WEFT_TIMEOUT)",
             health_.me().describe(), stall.limit().count());
      }
      if (operation->channel_ != Channel::host_transfers) break;
    }
  }
}

void Engine::finish(Operation& operation) {
  --admitted_;
  const std::shared_ptr<Operation> owner = std::move(operation.self_);
  operation.finished_ = true;  // from here on a blocked caller may destroy it
  if (owner) --unattended_;
  wake_waiters();
}

void Engine::fail_all(const Failure& failure) {
  // The caller may exit as soon as it hears of the failure, so the other hosts hear first.
  try {
    if (!closed_) inquiry_.spread_verdict();
    for (const Deadline patience(Seconds(0.2)); !closed_ && !mesh_.drained() && !patience.expired();) {
      if (!mesh_.progress()) mesh_.network()->wait(1ms);
    }
  } catch (...) {
    warn("could not pass on the failure: {}", current_failure().what());
  }
  admit_posted();
  for (std::vector<Operation*>& queue : queues_) {
    for (Operation* const operation : std::exchange(queue, {})) {
      operation->abandon();
      operation->failure_ = failure;
      finish(*operation);
    }
  }
}

}  // namespace weft
