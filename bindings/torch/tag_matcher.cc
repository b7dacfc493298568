#include "tag_matcher.h"

#include <c10/util/ScopeExit.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "elements.h"
#include "polling.h"

namespace weft::pytorch {
namespace {

using namespace std::chrono_literals;

// A receive that is posted long ahead, as for a signal to stop, must not let a quick sender fill the memory.
// But the sender may need its message taken, so beyond this much a line only slows down: it rests for a
// second for each such amount. It does not rest while a thread waits for it.
constexpr double kEarlyBytesAtFullSpeed = 256 << 20;

constexpr auto kBusyPollingFor = 200us;
constexpr auto kLongestPause = 1ms;
// To wake the thread would cost each receive more than the receive itself.
constexpr auto kDormantAfter = 100ms;

// The longer that nothing has happened, the less a delay shows.
void pause_after(std::chrono::nanoseconds quiet) {
  std::this_thread::sleep_for(
      std::clamp<std::chrono::nanoseconds>(quiet / 16, kPollingPeriod, kLongestPause));
}

// As weft_test_for, which sleeps between its looks even when a message is about to come.
bool ends_within(const weft_request* request, std::chrono::milliseconds limit) {
  for (PollingTime time; time.elapsed() < kBusyPollingFor; std::this_thread::yield()) {
    if (weft_test_for(request, 0)) return true;
  }
  return weft_test_for(request, std::chrono::duration<double>(limit).count());
}

bool is_main_thread() {
  thread_local const bool is_main = ::gettid() == ::getpid();
  return is_main;
}

std::string describe_elements(const at::Tensor& tensor) {
  return std::to_string(tensor.numel()).append(" ").append(c10::getDtypeNames(tensor.scalar_type()).first);
}

// It follows "a receive of 3 int64" in a verdict.
std::string label_for_header(const TagMatcher::Receive& receive) {
  return "(the header of " + describe_elements(receive.message.tensor) +
         (receive.message.tag < kFirstOwnTag ? " with tag " + std::to_string(receive.message.tag) : "") +
         ") " + receive.call.label();
}

void end_receive(TagMatcher::Receive& receive, c10::function_ref<void()> last_step) {
  try {
    last_step();
  } catch (...) {
    receive.failure = std::current_exception();
  }
  receive.is_done = true;
}

// Of equal keys, the one that was added first.
template <class Map>
auto oldest(Map& map, const typename Map::key_type& key) {
  const auto found = map.lower_bound(key);
  return found != map.end() && found->first == key ? found : map.end();
}

}  // namespace

TagMatcher::TagMatcher(std::shared_ptr<Group> group, int rank, int size)
    : group_(std::move(group)), rank_(rank), size_(size) {}

TagMatcher::Line& TagMatcher::line_of(int peer) { return lines_.try_emplace(peer, Line{peer}).first->second; }

// Matching

// A receive that the peer's next message could be for, or null.
const TagMatcher::Receive* TagMatcher::wanted_from(int peer) const {
  for (const int source : {peer, peer == rank_ ? peer : kAnySource}) {
    const auto found = posted_.lower_bound({source, std::numeric_limits<int64_t>::min()});
    if (found != posted_.end() && found->first.first == source) return found->second;
  }
  return nullptr;
}

TagMatcher::Receive* TagMatcher::take_posted(int peer, int64_t tag) {
  auto found = oldest(posted_, {peer, tag});
  const auto from_any = peer == rank_ ? posted_.end() : oldest(posted_, {kAnySource, tag});
  if (from_any != posted_.end() &&
      (found == posted_.end() || from_any->second->number < found->second->number)) {
    found = from_any;
    last_source_ = peer;
  }
  if (found == posted_.end()) return nullptr;
  Receive* const receive = posted_.extract(found).mapped();
  receive->source = peer;
  return receive;
}

bool TagMatcher::take_early(Receive& receive) {
  const int64_t tag = receive.message.tag;
  auto found = oldest(early_, {tag, receive.source});
  if (receive.source == kAnySource) {
    for (auto first = early_.lower_bound({tag, 0}); first != early_.end() && first->first.first == tag;
         first = early_.upper_bound(first->first)) {
      if (first->first.second != rank_ &&
          (found == early_.end() || first->second.number < found->second.number))
        found = first;
    }
  }
  if (found == early_.end()) return false;
  const auto early = early_.extract(found);
  Line& line = line_of(receive.source = early.key().second);
  line.early_bytes -= early.mapped().tensor.nbytes();
  line.early_changed = Clock::now();
  deliver(receive, early.mapped().tensor);
  return true;
}

// Weft compares the two ends of a transfer only where it carries the tensor all the way.
void TagMatcher::deliver(Receive& receive, const at::Tensor& tensor) {
  end_receive(receive, [&] {
    const Span sent(tensor);
    const Span expected(receive.message.tensor);
    TORCH_CHECK_WITH(DistBackendError, sent.count == expected.count && sent.dtype == expected.dtype,
                     "mismatch in a receive with tag ", receive.message.tag, " ", receive.call.label(),
                     ": global rank ", group_->global_rank(receive.source), " sent ",
                     describe_elements(tensor), " elements, but this rank expects ",
                     describe_elements(receive.message.tensor),
                     " elements. Check the counts and types of these ranks");
    if (sent.count > 0) std::memcpy(expected.data, sent.data, tensor.nbytes());
  });
}

// Lines

// Starts the line's next transfer, if there is a use for one. Given the lock, it runs that to its end.
bool TagMatcher::begin(Line& line, bool is_awaited, Lock* blocking) {
  const Receive* const wanted = wanted_from(line.peer);
  if (wanted == nullptr) return false;
  try {
    const std::shared_ptr<weft_comm> comm = group_->hold();
    TORCH_CHECK_WITH(DistBackendError, comm,
                     "the receive was cancelled: its process group was destroyed before the message came");
    weft_transfer transfer = line.header.transfer(WEFT_RECV, line.peer);
    if (line.has_header) line.receive = take_posted(line.peer, line.header.tag);
    if (!line.has_header) {
      weft_set_call_label(label_for_header(*wanted).c_str());
    } else if (line.receive != nullptr) {
      transfer = Span(line.receive->message.tensor).transfer(WEFT_RECV, line.peer);
      weft_set_call_label(line.receive->call.label());
    } else {
      const std::chrono::duration<double> rest(line.early_bytes / kEarlyBytesAtFullSpeed - 1);
      if (!is_awaited && Clock::now() - line.early_changed < rest) return false;
      line.buffer =
          at::empty({line.header.elements}, at::dtype(static_cast<at::ScalarType>(line.header.type)));
      transfer = Span(line.buffer).transfer(WEFT_RECV, line.peer);
    }
    const auto unlabel = c10::make_scope_exit([] { weft_set_call_label(nullptr); });
    weft_status status = WEFT_OK;
    if (blocking != nullptr) {
      line.is_attended = true;
      blocking->unlock();
      status = weft_exchange(comm.get(), &transfer, 1, WEFT_HOST);
      blocking->lock();
      line.is_attended = false;
    } else {
      group_->with_timeout({}, [&] {
        line.request_timeout = group_->timeout();
        status = weft_exchange(comm.get(), &transfer, 1, weft_async(&line.request));
      });
    }
    if (line.request == nullptr) end(line, status);
  } catch (...) {
    fail(line, [](const Receive&) { throw; });
  }
  return true;
}

void TagMatcher::end(Line& line, weft_status status) {
  ++changes_;
  if (status != WEFT_OK)
    return fail(line, [&](const Receive& receive) { group_->check(status, &receive.call); });
  line.has_header = !line.has_header;
  if (line.has_header) return;
  if (line.receive != nullptr) return void(std::exchange(line.receive, nullptr)->is_done = true);
  at::Tensor tensor = std::exchange(line.buffer, {});
  // Its receive may have been posted meanwhile.
  if (Receive* const receive = take_posted(line.peer, line.header.tag)) return deliver(*receive, tensor);
  line.early_bytes += tensor.nbytes();
  line.early_changed = Clock::now();
  early_.emplace(std::pair(line.header.tag, line.peer), Early{changes_, std::move(tensor)});
}

void TagMatcher::fail(Line& line, c10::function_ref<void(const Receive&)> raise) {
  const auto fail_one = [&](Receive& receive) { end_receive(receive, [&] { raise(receive); }); };
  if (line.receive != nullptr) fail_one(*std::exchange(line.receive, nullptr));
  std::erase_if(posted_, [&](const Posted::value_type& entry) {
    const int source = entry.first.first;
    if (source != line.peer && source != kAnySource) return false;
    fail_one(*entry.second);
    return true;
  });
}

// Never blocks.
void TagMatcher::advance(Line& line, bool is_awaited) {
  if (line.is_attended) return;
  do {
    if (line.request == nullptr) continue;
    if (!weft_test_for(line.request, 0)) return;
    end(line, weft_wait(std::exchange(line.request, nullptr)));
  } while (begin(line, is_awaited));
}

// Whether a receive is left.
bool TagMatcher::advance_all(bool is_awaited) {
  bool is_busy = false;
  auto entry = lines_.upper_bound(last_source_);
  for (size_t left = lines_.size(); left > 0; --left, ++entry) {
    if (entry == lines_.end()) entry = lines_.begin();
    advance(entry->second, is_awaited);
    is_busy |= entry->second.receive != nullptr;
  }
  return is_busy || !posted_.empty();
}

// Waits for one transfer of the line. False if the limit has passed first.
bool TagMatcher::attend(Line& line, Limit limit, Lock& lock) {
  if (line.request == nullptr) begin(line, true, limit ? nullptr : &lock);
  if (line.request == nullptr) return true;
  line.is_attended = true;
  lock.unlock();
  const bool ends = !limit || ends_within(line.request, *limit);
  const weft_status status = ends ? weft_wait(line.request) : WEFT_OK;
  lock.lock();
  line.is_attended = false;
  if (!ends) return false;
  line.request = nullptr;
  end(line, status);
  return true;
}

// Receives

void TagMatcher::open() {
  group_->throw_if_failed();  // also in a forked child, where the mutex may be held for ever
  const std::scoped_lock lock(mutex_);
  group_->comm();
  if (!thread_.joinable())
    start_thread([&] { thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); }); });
}

void TagMatcher::post(Receive& receive) {
  const std::scoped_lock lock(mutex_);
  receive.number = ++changes_;
  receive.timeout = group_->timeout();
  // Weft's own deadline and verdict need a source.
  if (receive.source == kAnySource && size_ == 2) receive.source = 1 - rank_;
  if (take_early(receive)) return;
  posted_.emplace(std::pair(receive.source, receive.message.tag), &receive);
  if (receive.source != kAnySource) {
    advance(line_of(receive.source));
  } else {
    for (int peer = 0; std::ssize(lines_) < size_ && peer < size_; ++peer) line_of(peer);
    advance_all();
  }
  if (std::exchange(is_dormant_, false)) stirred_.notify_one();
}

bool TagMatcher::test(Receive& receive) {
  if (receive.is_done) return true;
  const std::scoped_lock lock(mutex_);
  if (receive.source == kAnySource) {
    advance_all();
  } else if (Line& line = line_of(receive.source); !line.is_attended) {
    weft_test(line.request);
    advance(line);
  }
  return receive.is_done;
}

bool TagMatcher::wait_for(Receive& receive, Limit limit) {
  if (receive.is_done) return true;
  // Only a wait without a limit must keep weft_destroy away. That cancels any other.
  const std::shared_ptr<weft_comm> comm = limit ? nullptr : group_->hold();
  const Clock::time_point start = Clock::now();
  Lock lock(mutex_);
  for (PollingTime polled; !receive.is_done;) {
    Line* const line = receive.source == kAnySource ? nullptr : &line_of(receive.source);
    if ((comm || limit) && line != nullptr && !line->is_attended) {
      Limit left = limit;
      if (left && !line->has_header)
        *left -= std::chrono::floor<std::chrono::milliseconds>(Clock::now() - start);
      if (!attend(*line, left, lock)) break;
      continue;
    }
    // To Weft these looks are no wait for any one peer, who may well have finished.
    advance_all(line == nullptr);
    if (receive.is_done ||
        (limit && std::chrono::floor<std::chrono::milliseconds>(polled.elapsed()) >= *limit))
      break;
    lock.unlock();
    polled.elapsed() < kBusyPollingFor ? std::this_thread::yield() : pause_after(polled.elapsed());
    lock.lock();
  }
  if (receive.source != kAnySource) advance(line_of(receive.source));
  return receive.is_done;
}

void TagMatcher::wait(Receive& receive) {
  if (receive.is_done) return;
  Lock lock(mutex_);
  // A line's transfers have the timeout of the moment at which each was started. And a program may
  // destroy the group while a thread of its own still listens, so that thread must not block inside Weft.
  const Line* const line = receive.source == kAnySource ? nullptr : &line_of(receive.source);
  const bool weft_keeps_time = line != nullptr && is_main_thread() && receive.timeout == group_->timeout() &&
                               (line->request == nullptr || receive.timeout == line->request_timeout);
  lock.unlock();
  if (wait_for(receive, weft_keeps_time ? Limit() : receive.timeout)) return;

  lock.lock();
  if (receive.source == kAnySource) look_for_lost_peers(lock);
  const bool is_withdrawn =
      std::erase_if(posted_, [&](const Posted::value_type& entry) { return entry.second == &receive; }) > 0;
  lock.unlock();
  if (!is_withdrawn) return void(wait_for(receive, std::nullopt));  // the tensor is on its way
  end_receive(receive, [&] {
    group_->throw_if_failed();
    group_->explain_wait(
        c10::str(receive.call.title(), " has reached its timeout of ", receive.timeout.count(),
                 " ms, and no message with tag ", receive.message.tag, " has come"),
        receive.call.label(), receive.source);
  });
}

// Weft finds that a peer has gone only while it is waited for, and then fails the group, even if that peer
// had finished. So a receive from any source waits for them all only once it has run out of time.
void TagMatcher::look_for_lost_peers(Lock& lock) {
  constexpr auto kLongEnough = 600ms;
  constexpr double kSecondsForEach = 1e-4;  // unlike weft_test, this keeps a short timeout from running out
  for (PollingTime time; time.elapsed() < kLongEnough && !group_->failure();) {
    for (const auto& [peer, line] : lines_) {
      if (!line.is_attended) weft_test_for(line.request, kSecondsForEach);
    }
    lock.unlock();
    std::this_thread::sleep_for(kLongestPause);
    lock.lock();
  }
}

void TagMatcher::serve(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "weft-receives");
  Clock::time_point changed = Clock::now();
  Clock::time_point moved;  // by this thread
  for (uint64_t seen = 0; !stop.stop_requested();) {
    Lock lock(mutex_);
    const uint64_t before = changes_;
    const bool is_busy = advance_all();
    const Clock::time_point now = Clock::now();
    if (changes_ != before) moved = now;
    if (std::exchange(seen, changes_) != changes_) changed = now;
    if (!is_busy && now - changed > kDormantAfter) {
      is_dormant_ = true;
      stirred_.wait(lock, stop, [&] { return !is_dormant_; });
      continue;
    }
    // A waiting thread moves its line faster alone.
    const bool is_alone =
        std::ranges::none_of(lines_, [](const auto& entry) { return entry.second.is_attended; });
    lock.unlock();
    is_busy && is_alone && now - moved < kBusyPollingFor ? std::this_thread::yield()
                                                         : pause_after(now - changed);
  }
}

void TagMatcher::flush() {
  const std::shared_ptr<weft_comm> comm = group_->hold();
  Lock lock(mutex_);
  for (uint64_t seen = 0; comm && advance_all() && std::exchange(seen, changes_) != changes_;) {
    for (auto& [peer, line] : lines_) {
      if (line.has_header && line.request != nullptr && !line.is_attended) attend(line, std::nullopt, lock);
    }
    // An empty exchange returns once Weft has looked at every transfer before it.
    lock.unlock();
    weft_exchange(comm.get(), nullptr, 0, WEFT_HOST);
    lock.lock();
  }
}

void TagMatcher::close() {
  Lock lock(mutex_);
  while (advance_all() ||
         std::ranges::any_of(lines_, [](const auto& entry) { return entry.second.request; })) {
    lock.unlock();
    std::this_thread::sleep_for(kPollingPeriod);
    lock.lock();
  }
  early_.clear();
  const std::jthread ending = std::move(thread_);
  lock.unlock();
}

}  // namespace weft::pytorch
