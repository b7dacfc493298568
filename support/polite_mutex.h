// A mutex whose try_lock() gives way to those who wait. A thread that polls under a plain one would take it
// back each time, before a waiter had woken.
#pragma once

#include <atomic>
#include <mutex>

namespace weft {

class PoliteMutex {
 public:
  void lock() {
    if (try_lock()) return;
    ++waiters_;
    mutex_.lock();
    --waiters_;
  }
  bool try_lock() { return waiters_.load(std::memory_order_relaxed) == 0 && mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<int> waiters_ = 0;
};

}  // namespace weft
