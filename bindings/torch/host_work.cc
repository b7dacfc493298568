#include "host_work.h"

#include <pthread.h>

#include <algorithm>

#include "polling.h"

namespace weft::pytorch {
namespace {

thread_local bool is_background_thread = false;
std::atomic<uint64_t> works_started = 0;

// What each call pays towards a sweep, so that many outstanding works cost linear time.
constexpr size_t kLooksPerCall = 16;

}  // namespace

HostWork::HostWork(int rank, std::shared_ptr<Group> group, Call call)
    : Work(rank, call.type(), call.title(), call.operands()),
      group_(std::move(group)),
      call_(std::move(call)) {
  call_.forget_inputs();
}

void HostWork::run() {
  call_.for_each_step([&](const Call::Step& step) { group_->check(step(group_->comm().get(), WEFT_HOST)); });
  call_.finish();
  is_settled_ = true;
  finish();
}

void HostWork::start(const std::shared_ptr<HostQueue>& queue, const std::shared_ptr<TagMatcher>& matcher) {
  queue_ = queue;
  if (has_receives()) (matcher_ = matcher)->open();
  try {
    group_->with_timeout(call_.timeout(), [&] {
      number_ = ++works_started;
      call_.for_each_step([&](const Call::Step& step) {
        weft_request* request = nullptr;
        group_->check(step(group_->comm().get(), weft_async(&request)));
        requests_.push_back(request);
      });
    });
  } catch (...) {
    for (weft_request* const request : requests_) weft_wait(request);  // they use the tensors
    throw;
  }
  for (const Message& message : call_.receives()) matcher->post(receives_.emplace_back(message, call_));
  queue->keep(c10::intrusive_ptr<HostWork>::reclaim_copy(this));
}

void HostWork::settle(std::unique_lock<std::mutex> turn) {
  std::exception_ptr failure;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  };
  for (TagMatcher::Receive& receive : receives_) {
    matcher_->wait(receive);
    if (!failure) failure = receive.failure;
  }
  for (weft_request* const request : std::exchange(requests_, {}))
    attempt([&] { group_->wait(request, call_); });
  if (!failure) attempt([&] { call_.finish(); });
  finish(failure);

  std::unique_lock lock(mutex_);
  is_settled_ = true;
  const c10::intrusive_ptr<c10::ivalue::Future> future = future_;
  lock.unlock();
  turn.unlock();
  if (future) fulfil(*future);  // runs the application's callbacks
}

void HostWork::fulfil(c10::ivalue::Future& future) const {
  const std::exception_ptr failure = exception();
  failure ? future.setError(failure) : future.markCompleted(call_.results());
}

void HostWork::complete() {
  if (std::unique_lock turn(turn_); !is_settled_) settle(std::move(turn));
}

bool HostWork::complete_if(c10::function_ref<int(const weft_request*)> is_done,
                           c10::function_ref<bool(TagMatcher::Receive&)> has_come,
                           std::unique_lock<std::mutex> turn) {
  if (turn && !is_settled_ && std::ranges::all_of(receives_, has_come) &&
      std::ranges::all_of(requests_, is_done))
    settle(std::move(turn));
  return is_settled_;
}

bool HostWork::isCompleted() {
  return complete_if([](const weft_request* request) { return weft_test(request); },
                     [&](TagMatcher::Receive& receive) { return matcher_->test(receive); },
                     {turn_, std::try_to_lock});
}

bool HostWork::complete_if_done() {
  return complete_if([](const weft_request* request) { return weft_test_for(request, 0); },
                     [](TagMatcher::Receive& receive) { return receive.is_done.load(); },
                     {turn_, std::try_to_lock});
}

// As on Gloo, a transfer may then wait longer than the group's timeout.
bool HostWork::completes_within(std::chrono::milliseconds timeout) {
  std::unique_lock turn(turn_, std::defer_lock);
  const double seconds = std::chrono::duration<double>(timeout).count();
  return comes_true([&] { return turn.try_lock(); }, timeout) &&
         complete_if([&](const weft_request* request) { return weft_test_for(request, seconds); },
                     [&](TagMatcher::Receive& receive) { return matcher_->test_for(receive, timeout); },
                     std::move(turn));
}

bool HostWork::is_idle_receive() {
  const std::unique_lock turn(turn_, std::try_to_lock);
  return turn && !call_.has_collectives() && call_.transfers().empty();
}

HostWork::Line HostWork::line() const {
  constexpr int kCollectives = -1;
  Line links;
  if (call_.has_collectives()) links.emplace(WEFT_SEND, kCollectives, 0);
  for (const weft_transfer& transfer : call_.transfers()) links.emplace(WEFT_SEND, transfer.peer, 0);
  for (const Message& message : call_.receives()) links.emplace(WEFT_RECV, message.peer, message.tag);
  return links;
}

int HostWork::sourceRank() const {
  TORCH_CHECK_VALUE(receives_.size() == 1 && receives_.front().is_done,
                    "only a single receive has a source, and only once it is complete");
  return receives_.front().source;
}

bool HostWork::wait(std::chrono::milliseconds timeout) {
  if (timeout != kNoTimeout && !completes_within(timeout))
    group_->give_up_waiting(call_.title(), call_.label(), timeout);
  complete();
  if (const auto promised = future()) promised->wait();  // another thread may be about to fulfil it
  if (const std::shared_ptr<HostQueue> queue = queue_.lock()) queue->sweep();
  if (const std::exception_ptr failure = exception()) std::rethrow_exception(failure);
  synchronize();
  return true;
}

c10::intrusive_ptr<c10::ivalue::Future> HostWork::future() const {
  const std::scoped_lock lock(mutex_);
  return future_;
}

c10::intrusive_ptr<c10::ivalue::Future> HostWork::getFuture() {
  // A callback that waits for a collective of its own, as PowerSGD's does, would be waiting for its own
  // thread.
  if (is_background_thread && !has_transfers()) complete();

  std::unique_lock lock(mutex_);
  if (future_) return future_;
  const auto future = future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  const bool is_late = is_settled_;
  lock.unlock();
  if (is_late) {
    fulfil(*future);
  } else if (const std::shared_ptr<HostQueue> queue = queue_.lock()) {
    start_thread([&] { queue->complete_in_background(c10::intrusive_ptr<HostWork>::reclaim_copy(this)); });
  }
  return future;
}

void HostQueue::keep(c10::intrusive_ptr<HostWork> work) {
  const std::scoped_lock lock(mutex_);
  kept_.push_back(std::move(work));
}

void HostQueue::complete_in_background(c10::intrusive_ptr<HostWork> work) {
  const std::scoped_lock lock(mutex_);
  if (is_draining_) return;
  if (!thread_.joinable()) thread_ = std::thread([self = shared_from_this()] { self->serve(); });
  awaited_[work->line()].emplace(work->number(), work);
  stirred_.notify_one();
}

void HostQueue::sweep() {
  std::unique_lock lock(mutex_);
  if (kept_.empty()) return;
  sweep_credit_ += kLooksPerCall;
  if (sweep_credit_ < kept_.size()) return;
  sweep_credit_ = 0;
  lock.unlock();
  sweep_now();
}

// Returns those that are left. Works are completed and released without the lock: both can run Python code.
HostQueue::Works HostQueue::sweep_now() {
  std::unique_lock lock(mutex_);
  const Works works = kept_;
  lock.unlock();
  for (const auto& work : works) {
    // Collectives end in order. A future's callbacks are for the background thread.
    const bool is_done = work->has_future() ? work->is_settled() : work->complete_if_done();
    if (!is_done && !work->has_transfers()) break;
  }
  const std::scoped_lock again(mutex_);
  std::erase_if(kept_, [](const auto& work) { return work->is_settled(); });
  return kept_;
}

bool HostQueue::has_only_idle_receives() {
  return std::ranges::all_of(sweep_now(), &HostWork::is_idle_receive, &Works::value_type::get);
}

void HostQueue::serve() {
  ::pthread_setname_np(::pthread_self(), "weft-futures");
  is_background_thread = true;
  for (;;) {
    std::unique_lock lock(mutex_);
    stirred_.wait(lock, [&] { return is_draining_ || !awaited_.empty(); });
    if (awaited_.empty()) return;
    Works firsts;
    for (const auto& [line, works] : awaited_) firsts.push_back(works.begin()->second);
    lock.unlock();
    // Lines move independently, so none of them may be waited for alone. Whether the application waits for a
    // future cannot be seen, so this polling counts as waiting.
    if (firsts.size() == 1 && !firsts.front()->has_transfers()) {
      firsts.front()->complete();
    } else if (std::ranges::count_if(firsts, &HostWork::isCompleted, &Works::value_type::get) == 0) {
      std::this_thread::sleep_for(kPollingPeriod);
    }
    const std::scoped_lock again(mutex_);
    for (const auto& work : firsts) {
      if (!work->is_settled()) continue;
      const auto line = awaited_.find(work->line());
      line->second.erase(work->number());
      if (line->second.empty()) awaited_.erase(line);
    }
  }
}

// Callbacks may start more meanwhile.
void HostQueue::complete_all_but_receives() {
  for (bool found = true; std::exchange(found, false);) {
    for (const auto& work : sweep_now()) {
      if (work->has_receives()) continue;
      work->complete();
      found = true;
    }
    if (found || !has_callbacks_to_run()) continue;
    found = true;
    std::this_thread::sleep_for(kPollingPeriod);
  }
}

// A work stays among the awaited until its callbacks have returned.
bool HostQueue::has_callbacks_to_run() {
  const std::scoped_lock lock(mutex_);
  return thread_.get_id() != std::this_thread::get_id() &&
         std::ranges::any_of(awaited_,
                             [](const auto& line) { return line.second.begin()->second->is_settled(); });
}

void HostQueue::drain() {
  std::unique_lock lock(mutex_);
  const Works works = std::exchange(kept_, {});
  is_draining_ = true;
  lock.unlock();
  for (const auto& work : works) {
    while (!work->complete_if_done()) std::this_thread::sleep_for(kPollingPeriod);
  }
  stirred_.notify_one();
  if (thread_.joinable()) thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

}  // namespace weft::pytorch
