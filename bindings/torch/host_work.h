#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <set>
#include <thread>
#include <tuple>

#include "call.h"
#include "group.h"
#include "tag_matcher.h"

namespace weft::pytorch {

class HostQueue;

// A call on CPU tensors. Whichever thread first finds it done, or waits for it, completes it.
class HostWork final : public c10d::Work {
 public:
  HostWork(int rank, std::shared_ptr<Group> group, Call call);

  // One of these two, once. The first blocks.
  void run();
  void start(const std::shared_ptr<HostQueue>& queue, const std::shared_ptr<TagMatcher>& matcher);

  bool isCompleted() override;
  bool wait(std::chrono::milliseconds timeout) override;
  void abort() override { group_->abort(); }
  int sourceRank() const override;
  Tensors result() override { return call_.results(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

  // Blocks, but keeps a failure to itself.
  void complete();
  bool completes_within(std::chrono::milliseconds timeout);
  // As isCompleted, for housekeeping: it does not count as waiting, and so starts no deadline.
  bool complete_if_done();
  // Whether it only receives, and no thread is waiting for it.
  bool is_idle_receive();
  // Works that use the same links and tags, and so have the same line, end in the order of their numbers.
  using Line = std::set<std::tuple<weft_direction, int, int64_t>>;
  Line line() const;
  uint64_t number() const { return number_; }
  bool has_receives() const { return !call_.receives().empty(); }
  bool has_transfers() const { return has_receives() || !call_.transfers().empty(); }
  bool is_settled() const { return is_settled_; }
  bool has_future() const { return future() != nullptr; }

 private:
  bool complete_if(c10::function_ref<int(const weft_request*)> is_done,
                   c10::function_ref<bool(TagMatcher::Receive&)> has_come, std::unique_lock<std::mutex> turn);
  void settle(std::unique_lock<std::mutex> turn);
  void fulfil(c10::ivalue::Future& future) const;
  c10::intrusive_ptr<c10::ivalue::Future> future() const;

  std::shared_ptr<Group> group_;
  std::weak_ptr<HostQueue> queue_;
  Call call_;
  uint64_t number_ = 0;
  std::mutex turn_;  // held while waiting for the requests
  std::vector<weft_request*> requests_;
  std::shared_ptr<TagMatcher> matcher_;  // if it has receives
  std::list<TagMatcher::Receive> receives_;
  // mutex_ orders the changes of these two.
  std::atomic<bool> is_settled_ = false;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

// Keeps a group's asynchronous works until they are complete, since the application may drop them, and has a
// thread complete those that it awaits only through their futures.
class HostQueue : public std::enable_shared_from_this<HostQueue> {
 public:
  void keep(c10::intrusive_ptr<HostWork> work);
  void complete_in_background(c10::intrusive_ptr<HostWork> work);
  // Lets go of the works that are done. With many outstanding, it looks only every so often.
  void sweep();
  bool has_only_idle_receives();
  // Before the group is closed, which cancels the receives whose messages have not come.
  void complete_all_but_receives();
  // After that: blocks until all are complete, and ends the thread.
  void drain();

 private:
  using Works = std::vector<c10::intrusive_ptr<HostWork>>;

  Works sweep_now();
  bool has_callbacks_to_run();
  void serve();

  std::mutex mutex_;
  std::condition_variable stirred_;
  Works kept_;
  size_t sweep_credit_ = 0;
  std::map<HostWork::Line, std::map<uint64_t, c10::intrusive_ptr<HostWork>>> awaited_;  // by line and number
  bool is_draining_ = false;
  std::thread thread_;
};

}  // namespace weft::pytorch
