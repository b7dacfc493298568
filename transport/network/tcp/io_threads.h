// Threads that help a rank to read and write its sockets. TCP spends its time in the kernel, on the core that
// makes the call, and one core cannot fill a fast link.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

namespace weft::network {

class IoThreads {
 public:
  // With the caller's. The others start when they are first needed.
  explicit IoThreads(int threads) : wanted_(threads - 1) {}
  IoThreads(const IoThreads&) = delete;
  IoThreads& operator=(const IoThreads&) = delete;
  ~IoThreads();

  // Returns when task(0) to task(count - 1) have run, on this thread or another. They must not throw.
  void run(int count, const std::function<void(int)>& task);

 private:
  void help();
  bool run_one();

  int wanted_;
  const std::function<void(int)>* task_ = nullptr;
  std::atomic<int> unstarted_ = 0;  // negative to end the threads
  std::atomic<int> unfinished_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace weft::network
