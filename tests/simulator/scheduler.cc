// One thread of the process runs the resident blocks of all its GPUs, in a seeded order that changes each
// round.
#include "tests/simulator/scheduler.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <deque>
#include <list>
#include <random>
#include <thread>

#include "support/deadline.h"
#include "support/signals_blocked.h"
#include "support/units.h"
#include "tests/simulator/block.h"

namespace weft::simulator {
namespace {

using std::chrono_literals::operator""ms;

constexpr int kThreadsPerMultiprocessor = 1024;
constexpr int kIdleRoundsAwake = 16;

class Scheduler {
 public:
  Scheduler() {
    const SignalsBlocked blocked;
    std::thread([this] { run(); }).detach();
  }

  void add(const TaskPointer& task) {
    ++unfinished[task->gpu];
    if (task->waits_for == 0) make_ready(task);
  }

  std::mutex mutex;
  std::condition_variable done;
  std::array<int, kMostGpus> unfinished{};

 private:
  void make_ready(const TaskPointer& task) {
    ready_.push_back(task);
    work_.notify_one();
  }

  void finish(const TaskPointer& task) {
    task->is_done = true;
    task->work.body = nullptr;
    task->previous.reset();
    for (const TaskPointer& follower : std::exchange(task->followers, {})) {
      if (--follower->waits_for == 0) make_ready(follower);
    }
  }

  void end(const TaskPointer& task) {
    if (task->overlap && !task->overlap->is_done) finish(task->overlap);
    finish(task);
    --unfinished[task->gpu];
    done.notify_all();
  }

  void start(const TaskPointer& task, std::unique_lock<std::mutex>& lock) {
    if (task->work.kind == Work::Kind::nothing || fatal_error != cudaSuccess) return end(task);
    if (task->work.kind == Work::Kind::kernel) return kernels_.push_back(task);
    const auto carry_out = [this, task] {
      task->work.body();
      const std::scoped_lock ending(mutex);
      end(task);
    };
    lock.unlock();
    task->work.kind == Work::Kind::copy ? carry_out() : std::thread(carry_out).detach();
    lock.lock();
  }

  static int room_for(const Task& kernel) { return static_cast<int>(round_up(kernel.work.threads, 32)); }

  // As on a GPU, a block stays until it ends, and one that finds no room waits.
  void admit_blocks() {
    const int capacity = Machine::get().multiprocessors * kThreadsPerMultiprocessor;
    for (const TaskPointer& kernel : kernels_) {
      int& resident = resident_threads_[kernel->gpu];
      for (; kernel->blocks_started < kernel->work.blocks && resident + room_for(*kernel) <= capacity;
           resident += room_for(*kernel))
        blocks_.push_back(std::make_unique<Block>(*kernel, kernel->blocks_started++));
    }
  }

  void retire_blocks() {
    std::erase_if(blocks_, [&](const std::unique_ptr<Block>& block) {
      if (!block->has_ended() && fatal_error == cudaSuccess) return false;
      resident_threads_[block->kernel().gpu] -= room_for(block->kernel());
      return ++block->kernel().blocks_ended, true;
    });
    kernels_.remove_if([&](const TaskPointer& kernel) {
      if (kernel->blocks_overlapping == kernel->work.blocks && !kernel->overlap->is_done)
        finish(kernel->overlap);
      if (kernel->previous && kernel->previous->is_done) kernel->previous.reset();
      if ((kernel->blocks_ended < kernel->work.blocks || kernel->previous) && fatal_error == cudaSuccess)
        return false;
      return end(kernel), true;
    });
  }

  // Returns whether any thread has done more than poll.
  bool run_round() {
    running.has_worked = false;
    std::ranges::shuffle(blocks_, random_);
    for (const std::unique_ptr<Block>& block : blocks_) {
      if (random_() % 8 != 0) block->run(random_);  // the others get ahead of one that is passed over
    }
    return running.has_worked;
  }

  void run() {
    ::pthread_setname_np(::pthread_self(), "simulated-gpus");
    std::unique_lock lock(mutex);
    Clock::time_point last_work = Clock::now();
    for (int idle_rounds = 0;; ++idle_rounds) {
      work_.wait(lock, [&] { return !ready_.empty() || !kernels_.empty(); });
      for (; !ready_.empty(); idle_rounds = 0) {
        const TaskPointer task = std::move(ready_.front());
        ready_.pop_front();
        start(task, lock);
      }
      admit_blocks();
      lock.unlock();
      if (run_round()) idle_rounds = 0;
      if (idle_rounds == 0) last_work = Clock::now();
      if (idle_rounds > 2) ::sched_yield();
      lock.lock();
      retire_blocks();
      // Many ranks share few cores, so those that only wait must leave them to the others.
      if (idle_rounds > kIdleRoundsAwake && ready_.empty())
        work_.wait_for(lock, std::min<Clock::duration>((Clock::now() - last_work) / 8, 4ms));
    }
  }

  std::condition_variable work_;
  std::deque<TaskPointer> ready_;
  std::list<TaskPointer> kernels_;  // in the order in which they became ready
  std::vector<std::unique_ptr<Block>> blocks_;
  std::array<int, kMostGpus> resident_threads_{};
  std::minstd_rand random_{Machine::get().seed};
};

// Never destroyed, as its thread runs until the process ends.
Scheduler& scheduler() {
  static auto* const made = new Scheduler;
  return *made;
}

}  // namespace

std::mutex& task_mutex() { return scheduler().mutex; }

TaskPointer submit(Work work, int gpu, std::span<const TaskPointer> after) {
  std::vector<TaskPointer> pending;
  for (const TaskPointer& earlier : after) {
    if (earlier && !earlier->is_done && std::ranges::count(pending, earlier) == 0) pending.push_back(earlier);
  }
  if (work.kind == Work::Kind::nothing && pending.size() < 2)
    return pending.empty() ? nullptr : pending.front();

  auto task = std::make_shared<Task>(Task{std::move(work), gpu});
  if (task->work.kind == Work::Kind::kernel) task->overlap = std::make_shared<Task>();
  if (task->work.starts_early && pending.size() == 1 && pending.front()->overlap) {
    task->previous = pending.front();
    pending = {task->previous->overlap};
    if (pending.front()->is_done) pending.clear();
  }
  for (const TaskPointer& earlier : pending) earlier->followers.push_back(task);
  task->waits_for = static_cast<int>(pending.size());
  scheduler().add(task);
  return task;
}

void await(std::unique_lock<std::mutex>& lock, const TaskPointer& task) {
  scheduler().done.wait(lock, [held = task] { return !held || held->is_done; });
}

void await_all(std::unique_lock<std::mutex>& lock, int gpu) {
  scheduler().done.wait(lock, [&] { return scheduler().unfinished[gpu] == 0; });
}

}  // namespace weft::simulator
