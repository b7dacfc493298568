#include "bindings/nccl/group.h"

#include <algorithm>
#include <future>
#include <span>
#include <utility>
#include <vector>

#include "bindings/nccl/errors.h"

namespace weft::nccl_front {
namespace {

bool is_for_weft(const Call& call) { return call.route == Route::weft; }

// All at once, as one thread may hold several ranks. A new thread is also outside the caller's graph capture.
void start_communicators(std::span<Call> calls) {
  std::map<Communicator*, std::future<void>> starts;
  for (const Call& call : calls) {
    Communicator* const comm = call.comm.get();
    if (is_for_weft(call) && !comm->has_started() && !starts.contains(comm))
      starts[comm] = std::async(std::launch::async, &Communicator::start, comm);
  }
  for (auto& [comm, start] : starts) start.get();
  for (Call& call : calls) confirm(call);
}

using Registrations = std::map<std::shared_ptr<Communicator>, std::vector<Registration>>;

// On threads, for the same reasons.
void add_windows(const Registrations& registrations) {
  std::vector<std::future<void>> additions;
  for (const auto& [comm, windows] : registrations)
    additions.push_back(std::async(std::launch::async, &Communicator::add_windows, comm, std::span(windows)));
  for (std::future<void>& addition : additions) addition.get();
}

// Ranks may name a group's communicators in different orders, so their kernels are launched in an order that
// all share, as NCCL's are. Ranks of one communicator take turns, lest one fill its queue waiting for the
// next.
void launch_on_weft(std::span<const Call> calls) {
  std::vector<std::tuple<uint64_t, size_t, const Call*>> launches;
  std::map<Communicator*, size_t> turns;
  for (const Call& call : calls) {
    if (is_for_weft(call)) launches.emplace_back(call.comm->id(), turns[call.comm.get()]++, &call);
  }
  std::ranges::sort(launches);
  for (const auto& [id, turn, call] : launches) run_on_weft(*call);
}

// NCCL makes all the streams that a communicator has in a group wait for each other, before it and after it.
// While a group is in progress, its kernels are not in their streams yet.
void join_streams(std::span<const Call> calls, Result nccl = Result::success) {
  std::map<Communicator*, std::vector<Stream>> streams;
  for (const Call& call : calls) {
    if (is_for_weft(call)) streams[call.comm.get()];
  }
  for (const Call& call : calls) {
    const auto found = streams.find(call.comm.get());
    if (found != streams.end() && std::ranges::count(found->second, call.stream) == 0)
      found->second.push_back(call.stream);
  }
  for (const auto& [comm, all] : streams)
    nccl == Result::in_progress ? comm->join_when_ready(all) : comm->gpu().join(all);
}

// NCCL's own group is open for as long as this is, for the functions that the front end does not know.
class Group {
 public:
  void deepen() { ++depth_; }
  bool leave_nested() { return depth_-- > 0; }

  void hold(Call call) { calls_.push_back(std::move(call)); }
  void hold(const std::shared_ptr<Communicator>& comm, const Registration& window) {
    registrations_[comm].push_back(window);
  }
  void hold(std::shared_ptr<Communicator> comm, std::function<Result()> step) {
    registrations_.erase(comm);
    releases_.emplace_back(std::move(comm), std::move(step));
  }

  // As in NCCL, nothing is launched after an error.
  Result note(Result result) {
    if (!is_error(result_) && result != Result::success) result_ = result;
    return result;
  }

  Result end() {
    if (!is_error(result_) && std::ranges::any_of(calls_, is_for_weft)) {
      // Weft's own calls to NCCL must not fall into the program's group.
      note(real().group_end());
      if (!is_error(result_)) note(guarded([&] { return run_weft_calls(); }));
      note(real().group_start());
    }
    for (const Call& call : calls_) {
      if (!is_for_weft(call)) pass_on(call);
    }
    release();
    const Result ended = note(real().group_end());
    if (!is_error(result_)) join_streams(calls_, ended);
    if (!is_error(result_)) add_windows(registrations_);
    return result_;
  }

  Result simulate(void* estimate) {
    for (const Call& call : calls_) pass_on(call);
    release();
    note(real().group_simulate_end(estimate));
    return result_;
  }

 private:
  Result run_weft_calls() {
    if (result_ == Result::in_progress) {
      for (const Call& call : calls_) call.comm->wait_until_ready();
    }
    start_communicators(calls_);
    join_streams(calls_);
    launch_on_weft(calls_);
    return Result::success;
  }

  void pass_on(const Call& call) {
    if (!is_error(result_)) note(guarded([&] { return run_on_nccl(call); }));
  }

  void release() {
    for (const auto& [comm, step] : releases_) note(step());
  }

  int depth_ = 0;  // of the groups nested in this one
  Result result_ = Result::success;
  std::vector<Call> calls_;
  Registrations registrations_;
  std::vector<std::pair<std::shared_ptr<Communicator>, std::function<Result()>>> releases_;
};

// A plain pointer, so that static destructors can still use groups.
thread_local Group* open_group = nullptr;

// Null unless this ends the outermost group.
std::unique_ptr<Group> close_group() {
  if (open_group == nullptr || open_group->leave_nested()) return nullptr;
  return std::unique_ptr<Group>(std::exchange(open_group, nullptr));
}

}  // namespace

Result start_group() {
  const Result result = real().group_start();
  if (is_error(result)) return result;
  if (open_group != nullptr) {
    open_group->deepen();
  } else {
    open_group = new Group;
  }
  return result;
}

Result end_group() {
  const std::unique_ptr<Group> group = close_group();
  return group ? group->end() : real().group_end();
}

Result simulate_group(void* estimate) {
  const std::unique_ptr<Group> group = close_group();
  return group ? group->simulate(estimate) : real().group_simulate_end(estimate);
}

Result submit(Call call) {
  if (open_group != nullptr) {
    return open_group->note(guarded([&] {
      admit(call);
      if (call.route == Route::invalid) return run_on_nccl(call);
      open_group->hold(std::move(call));
      return Result::success;
    }));
  }
  admit(call);
  if (is_for_weft(call) && !call.comm->has_started()) start_communicators({&call, 1});
  if (!is_for_weft(call)) return run_on_nccl(call);
  run_on_weft(call);
  return Result::success;
}

Result submit_window(Comm handle, const Registration& window) {
  const std::shared_ptr<Communicator> comm = Communicator::of(handle);  // NCCL refuses this while it is busy
  const Result result =
      real().register_window(handle, window.buffer, window.bytes, window.handle, window.flags);
  if (!comm || is_error(result)) return result;
  open_group != nullptr ? open_group->hold(comm, window) : add_windows({{comm, {window}}});
  return result;
}

Result submit_release(std::shared_ptr<Communicator> comm, std::function<Result()> step) {
  if (open_group == nullptr) return step();
  open_group->hold(std::move(comm), std::move(step));
  return Result::success;
}

}  // namespace weft::nccl_front
