#include "tools/bench/rank_threads.h"

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "support/error.h"
#include "support/log.h"

namespace weft::bench {
namespace {

// Where the threads of a process meet, to start their communicator and to leave their failures.
class Rendezvous {
 public:
  Rendezvous(Communicator& processes, int threads) : processes_(processes), threads_(threads) {}

  // The last thread to come exchanges the entries of all with the other processes. False after a failure.
  bool all_gather(int thread, const void* mine, void* all, size_t bytes) {
    std::unique_lock lock(mutex_);
    local_.resize(threads_ * bytes);
    std::memcpy(local_.data() + thread * bytes, mine, bytes);
    const int round = arrivals_++ / threads_;
    if (arrivals_ % threads_ == 0) {
      gathered_.resize(local_.size() * processes_.size());
      processes_.all_gather(local_, gathered_);
      ++finished_rounds_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return finished_rounds_ > round || failure_; });
    if (failure_) return false;
    std::memcpy(all, gathered_.data(), gathered_.size());
    return true;
  }

  // In a catch block. Later failures only follow from the first.
  void record_failure() {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    changed_.notify_all();
  }

  void record_end() {
    const std::scoped_lock lock(mutex_);
    ++ended_;
    changed_.notify_all();
  }

  // A thread may wait inside NCCL for one that has failed, and only the end of the process stops that.
  void await_ends(int started) {
    constexpr std::chrono::seconds kGrace{10};
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ended_ == started || failure_; });
    if (changed_.wait_for(lock, kGrace, [&] { return ended_ == started; })) return;
    try {
      throw_if_failed();
    } catch (const std::exception& error) {
      log_line(std::string("error: ") + error.what());
    }
    std::_Exit(EXIT_FAILURE);
  }

  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Communicator& processes_;
  int threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrivals_ = 0;
  int finished_rounds_ = 0;
  int ended_ = 0;
  std::vector<std::byte> local_;
  std::vector<std::byte> gathered_;
  std::exception_ptr failure_;
};

struct RankThread {
  Rendezvous& rendezvous;
  int index;

  static int all_gather(void* context, const void* mine, void* all, size_t bytes) {
    const RankThread& self = *static_cast<RankThread*>(context);
    try {
      return self.rendezvous.all_gather(self.index, mine, all, bytes) ? 0 : -1;
    } catch (...) {
      self.rendezvous.record_failure();
      return -1;
    }
  }
};

}  // namespace

void run_rank_threads(Communicator& processes, int threads, const std::function<void(Communicator&)>& body) {
  std::array extremes{threads, -threads};
  processes.all_reduce(extremes, WEFT_MAX);
  if (extremes[0] != -extremes[1]) {
    fail(ErrorCode::invalid_argument, "-g is {} in one process and {} in another; it must be the same in all",
         -extremes[1], extremes[0]);
  }
  if (threads == 1) return body(processes);

  Rendezvous rendezvous(processes, threads);
  const auto run = [&](int index) {
    RankThread self{rendezvous, index};
    Communicator comm(
        nullptr);  // outlives the catch block, so that peers fail only after the cause is on record
    try {
      comm = Communicator({.name = "threads",
                           .rank = processes.rank() * threads + index,
                           .size = processes.size() * threads,
                           .context = &self,
                           .all_gather = RankThread::all_gather});
      body(comm);
    } catch (...) {
      rendezvous.record_failure();
    }
  };
  std::vector<std::jthread> ranks;
  try {
    for (int index = 0; index < threads; ++index) {
      ranks.emplace_back([&, index] {
        run(index);
        rendezvous.record_end();
      });
    }
  } catch (...) {
    rendezvous.record_failure();
  }
  rendezvous.await_ends(static_cast<int>(ranks.size()));
  ranks.clear();
  rendezvous.throw_if_failed();
}

}  // namespace weft::bench
