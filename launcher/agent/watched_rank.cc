#include "launcher/agent/watched_rank.h"

#include <algorithm>
#include <bit>

namespace weft::launcher {
namespace {

using control::CallRecord;
using control::kCallsShown;

// The counter is the same for all processes of a host. Its rate is measured over this process's life.
const uint64_t kFirstTicks = control::ticks();
const Clock::time_point kFirstTime = Clock::now();

class TickClock {
 public:
  int64_t to_ns(uint64_t ticks) const { return ticks == 0 ? 0 : now_ - age_ns(ticks); }
  int64_t age_ns(uint64_t ticks) const {
    return static_cast<int64_t>(static_cast<double>(static_cast<int64_t>(ticks_ - ticks)) * ns_per_tick_);
  }

  double ns_per_tick() const { return ns_per_tick_; }

 private:
  int64_t now_ = now_ns();
  uint64_t ticks_ = control::ticks();
  double ns_per_tick_ =
      Seconds(Clock::now() - kFirstTime).count() * 1e9 / static_cast<double>(ticks_ - kFirstTicks);
};

bool has_stalled(const CallRecord& call) { return call.stalled_since != Clock::time_point(); }

int64_t stalled_ns(const CallRecord& call) {
  return std::max<int64_t>(0, std::chrono::nanoseconds(Clock::now() - call.stalled_since).count());
}

bool is_unawaited(const CallRecord& call) {
  return call.peer >= 0 && call.completed == 0 && !has_stalled(call);
}

Progress progress_of(const std::vector<CallRecord>& calls, const TickClock& clock) {
  if (calls.empty()) return {};
  const CallRecord& last = calls.back();
  if (last.completed != 0) return {last.sequence, last.sequence, last.sequence};
  return {last.sequence, last.sequence, last.sequence - 1,
          has_stalled(last) ? stalled_ns(last) : std::max<int64_t>(0, clock.age_ns(last.entered))};
}

// Sends and receives are under way side by side, and count only while the rank waits for them.
Progress progress_of_pairs(const std::vector<CallRecord>& calls) {
  Progress progress;
  for (const CallRecord& call : calls) {
    if (call.completed == 0 && has_stalled(call))
      progress = {1, 1, 0, std::max(progress.waited_ns, stalled_ns(call))};
  }
  return progress;
}

}  // namespace

WatchedRank::WatchedRank(int process, const control::Open& open, const FileDescriptor& page)
    : page_(control::map_call_page(page)),
      member_{.communicator = open.communicator,
              .name = open.name,
              .size = open.size,
              .rank = open.rank,
              .process = process,
              .global_offset = open.global_rank - open.rank,
              .timeout_name = open.timeout_name} {}

Member WatchedRank::read(int calls) {
  const std::vector<CallRecord> host = page_->host.read(calls);
  std::vector<CallRecord> pairs = page_->pairs.read(kCallsShown);
  const auto recent = pairs.end() - std::min<ptrdiff_t>(calls, std::ssize(pairs));
  pairs.erase(
      std::remove_if(pairs.begin(), recent, [](const CallRecord& call) { return call.completed != 0; }),
      recent);
  const TickClock clock;
  Member member = member_;
  member.gpu = page_->gpu();
  member.aborted = page_->aborted;
  if (!page_->has_own_timeout) member.timeout_name.clear();
  history_.report(*page_, clock.ns_per_tick(), member);
  member.host = progress_of(host, clock);
  member.pairs = progress_of_pairs(pairs);
  member.cuda = cuda_progress();

  std::vector<CallRecord> cuda = page_->cuda.read(kCallsShown);
  std::erase_if(cuda, [&](const CallRecord& call) {
    const uint64_t next = member.cuda.completed + 1;
    return calls < std::ssize(cuda) && (call.sequence > next || call.sequence + calls <= next);
  });
  for (const std::vector<CallRecord>* ring : {&host, &std::as_const(cuda), &std::as_const(pairs)}) {
    for (const CallRecord& call : *ring) {
      const control::ShownCalls& shown = ring == &host   ? page_->host
                                         : ring == &cuda ? page_->cuda
                                                         : page_->pairs;
      member.calls.push_back({call.side, call.sequence, control::describe_call(call.collective), call.peer,
                              clock.to_ns(call.entered), clock.to_ns(call.completed), is_unawaited(call),
                              shown.label_of(call.number)});
    }
  }
  return member;
}

Progress WatchedRank::cuda_progress() {
  Progress progress{.completed = page_->cuda_completed};
  progress.started = std::max(page_->cuda_started.load(), progress.completed);
  // A graph's calls are not enqueued one by one.
  const std::vector<CallRecord> last = page_->cuda.read(1);
  progress.entered = std::max(last.empty() ? 0 : last.back().sequence, progress.started);
  const std::pair seen(progress.completed, progress.started > progress.completed);
  if (std::exchange(cuda_seen_, seen) != seen) cuda_moved_ = running_time();
  if (seen.second) progress.waited_ns = std::chrono::nanoseconds(running_time() - cuda_moved_).count();
  return progress;
}

bool WatchedRank::stall_is_due() {
  const TickClock clock;
  const Seconds waited = seconds_of(
      std::max({progress_of(page_->host.read(1), clock).waited_ns,
                progress_of_pairs(page_->pairs.read(kCallsShown)).waited_ns, cuda_progress().waited_ns}));
  if (waited < last_stall_) last_stall_ = {};
  const bool warning_due = last_stall_ < Deadline::kWarningAfter && waited >= Deadline::kWarningAfter;
  const Seconds pause = std::clamp(last_stall_, Seconds(1), Deadline::kWarningAfter);
  if (member_.failed_ns != 0 || page_->aborted || (!warning_due && waited < last_stall_ + pause))
    return false;
  last_stall_ = waited;
  return true;
}

void WatchedRank::note_verdict() {
  if (member_.failed_ns == 0) member_.failed_ns = now_ns();
}

int64_t WatchedRank::active_ns() const {
  const std::vector<CallRecord> calls = page_->host.read(2);
  const TickClock clock;
  int64_t latest = opened_ns_;
  for (const CallRecord& call : calls) latest = std::max(latest, clock.to_ns(call.completed));
  return latest;
}

}  // namespace weft::launcher
