// With each peer, both ends first say `meet`. The receiver then times round trips, says `go`, and times the
// data up to its `end`. The timed bytes are neither copied nor read: they leave from a pattern that is lent
// to the NIC, and are dropped where they arrive. The receiver says `timed` at the end. Samples follow it,
// whose every byte is compared, up to the `last`, to which the receiver says `done`.
#include "tools/check/probe/wire.h"

#include <algorithm>
#include <list>

#include "tools/check/probe/cpu_watch.h"
#include "tools/check/probe/pattern.h"

namespace weft::checking {
namespace {

// A link holds ten messages. Short ones drain soon from a slow link, and TCP moves them faster. Over RDMA, a
// stream goes on with long ones, to keep enough bytes in flight.
constexpr size_t kShortPayload = 128 * kKiB;
constexpr size_t kLongPayload = NetworkLinks::kMaxMessageBytes - NetworkLink::kLabelBytes;
constexpr uint64_t kShortMessages = 128;
constexpr double kQueuedMessages = 2;  // that a link can be trusted to move while a thread has no core
constexpr size_t kPatternShifts = 509;
constexpr int kMostTrips = 30;
constexpr int kFewestTrips = 2;
constexpr Seconds kTripsTime{0.03};
constexpr double kWarmUp = 0.25;  // of a stream's time
constexpr double kSamples = 0.2;  // the same
constexpr std::chrono::microseconds kSpin{40};
constexpr std::chrono::microseconds kNap{2000};

// Signals have a channel of their own, so that they do not wait for room behind data.
enum class Word : uint32_t { meet, go, timed, done, data, ping, pong, end, last };
constexpr int kSignals = 0;
constexpr int kData = 1;

struct Label {
  uint32_t round;
  Word word;
  uint32_t is_sample;  // its body is to be compared
  uint32_t number;     // of a body, which chooses its pattern
  float delay_us;      // for how long the sender has been without a core since its last ping or pong
};
static_assert(sizeof(Label) <= NetworkLink::kLabelBytes);

std::span<const std::byte> pattern() {
  static const std::vector<std::byte> words = [] {
    std::vector<std::byte> bytes(kLongPayload + 8 * kPatternShifts);
    fill_pattern(bytes, 1);
    return bytes;
  }();
  return words;
}

std::span<const std::byte> payload(uint32_t round, uint64_t message, size_t bytes) {
  return pattern().subspan((message + 31 * round) % kPatternShifts * 8, bytes);
}

// One direction of a stream, as this thread saw it.
struct Span {
  Clock::time_point start = Clock::now();
  CpuWatch::Mark mark;
  uint64_t messages = 0;

  void account(const CpuWatch& watch, Measured& measured) const {
    const Seconds each = Seconds(Clock::now() - start) / std::max<uint64_t>(messages, 1);
    watch.account(mark, kQueuedMessages * each, measured);
  }
};

// The part of a round that concerns one peer.
class Meeting {
 public:
  Meeting(NetworkLinks& links, UserBuffers& pattern, const CpuWatch& watch, uint32_t round, const Task& task)
      : signals_(links.link(task.peer, kSignals)),
        data_(links.link(task.peer, kData)),
        pattern_(pattern),
        watch_(watch),
        round_(round),
        task_(task),
        is_rdma_(links.has_rdma()) {
    put(signals_, Word::meet);
  }

  void join(const Task& task, Outcome& outcome) { (task.sends ? sending_ : receiving_) = &outcome; }
  int peer() const { return task_.peer; }
  bool is_over() const { return sending_ == nullptr && receiving_ == nullptr; }

  void fail(const std::string& error) {
    for (Outcome** side : {&sending_, &receiving_}) {
      if (*side != nullptr) std::exchange(*side, nullptr)->error = error;
    }
  }

  // True if anything happened.
  bool advance(Seconds patience) {
    const bool heard = take(signals_);
    const bool read = has_met_ && take(data_);
    const bool moved = write() || heard || read;
    if (moved) {
      last_sign_ = Clock::now();
    } else if (Clock::now() - last_sign_ > patience) {
      if (sending_ != nullptr) watch_.account(out_.mark, Seconds(0), *sending_);
      if (receiving_ != nullptr)
        receiving_->drops_large =
            task_.probe == Probe::stream && trips_ >= kFewestTrips && has_said_go_ && bytes_ == 0;
      fail(fmt::format("{} for {:.0f} s", has_met_ ? "it stalled" : "no answer", patience.count()));
    }
    return moved;
  }

 private:
  Span new_span() const { return {.mark = watch_.mark()}; }
  double delay_us_since(const Span& span) const {
    return (watch_.mark().delay - span.mark.delay).count() * 1e6;
  }

  bool put(NetworkLink& link, Word word, size_t bytes = 0, bool is_sample = false) {
    std::byte* const room = link.reserve(NetworkLink::kLabelBytes + bytes);
    if (room == nullptr) return false;
    const Label label{round_, word, uint32_t{is_sample}, sent_++, static_cast<float>(delay_us_since(out_))};
    std::memset(room, 0, NetworkLink::kLabelBytes);
    std::memcpy(room, &label, sizeof label);
    const std::span<const std::byte> body = payload(round_, label.number, bytes);
    if (bytes >= NetworkLink::kLargeBytes) return link.send_from(pattern_, body), true;
    std::ranges::copy(body, room + NetworkLink::kLabelBytes);
    link.send();
    return true;
  }

  // One message. Those of rounds that were given up are dropped.
  bool take(NetworkLink& link) {
    const std::span<const std::byte> message = link.peek();
    if (message.empty() || is_over()) return false;
    Label label{};
    std::memcpy(&label, message.data(), sizeof label);
    const std::span body(link.body(), message.size() - NetworkLink::kLabelBytes);
    if (label.round == round_ && label.is_sample != 0) {
      Outcome& outcome = receiving_ != nullptr ? *receiving_ : *sending_;
      outcome.wrong_bytes += count_wrong_bytes(body, payload(round_, label.number, body.size()));
    }
    link.release();
    if (label.round == round_) hear(label, body.size());
    return true;
  }

  void hear(const Label& label, size_t bytes) {
    const Clock::time_point now = Clock::now();
    switch (label.word) {
      case Word::meet:
        has_met_ = true;
        first_trip_ = now;
        out_ = new_span();
        if (task_.probe == Probe::greet) sending_ = receiving_ = nullptr;
        if (receiving_ != nullptr) next_trip(now);
        break;
      case Word::ping: start_burst(Word::pong); break;
      case Word::pong: {
        const double one_way_us = Seconds(now - in_.start).count() * 1e6 / 2;
        if (trips_ == 1 || one_way_us < receiving_->time_us) {
          receiving_->time_us = one_way_us;
          receiving_->cpu_delay_us = (delay_us_since(in_) + label.delay_us) / 2;
        }
        next_trip(now);
        break;
      }
      case Word::go: streaming_.emplace(Seconds(task_.seconds)); break;
      case Word::data:
        if (has_said_go_ && label.is_sample == 0) count(now, bytes);
        break;
      case Word::end: finish_timing(); break;
      case Word::timed: out_.account(watch_, *sending_); break;
      case Word::last:
        receiving_ = nullptr;
        put(signals_, Word::done);
        break;
      case Word::done: sending_ = nullptr; break;
    }
  }

  void start_burst(Word last) {
    burst_bytes_ = std::max<uint64_t>(task_.bytes, 8);
    burst_end_ = last;
    ++trips_;
  }

  void next_trip(Clock::time_point now) {
    in_ = new_span();
    if (task_.pings && (trips_ < kFewestTrips || (trips_ < kMostTrips && now - first_trip_ < kTripsTime)))
      return start_burst(Word::ping);
    has_said_go_ = task_.probe != Probe::echo;
    put(signals_, has_said_go_ ? Word::go : Word::done);
    if (!has_said_go_) receiving_ = nullptr;
  }

  // Only the first trip is compared, and the fastest counts.
  bool write_burst() {
    const size_t bytes = std::min(burst_bytes_, kShortPayload);
    if (!put(data_, bytes == burst_bytes_ ? burst_end_ : Word::data, bytes, trips_ == 1)) return false;
    burst_bytes_ -= bytes;
    if (burst_bytes_ == 0) out_ = new_span();
    return true;
  }

  bool write() {
    if (burst_bytes_ > 0) return write_burst();
    if (!streaming_) return false;
    if (!has_sent_data_ || !streaming_->expired()) {
      if (!put(data_, Word::data, is_rdma_ && out_.messages >= kShortMessages ? kLongPayload : kShortPayload,
               is_sampling_))
        return false;
      ++out_.messages;
      return has_sent_data_ = true;
    }
    if (!put(data_, is_sampling_ ? Word::last : Word::end)) return false;
    streaming_.reset();
    if (!std::exchange(is_sampling_, true)) streaming_.emplace(Seconds(kSamples * task_.seconds));
    has_sent_data_ = false;
    return true;
  }

  void count(Clock::time_point now, size_t bytes) {
    last_data_ = now;
    bytes_ += bytes;
    ++in_.messages;
    if (steady_start_) {
      steady_bytes_ += bytes;
    } else if (now - in_.start >= Seconds(kWarmUp * task_.seconds)) {
      steady_start_ = now;
    }
  }

  // Both spans can only flatter a slow link: the whole by the burst that a switch or shaper lets through at
  // first, and the steady one by data that waited for a receiver that was not running. So the lower rate is
  // the truer.
  void finish_timing() {
    const auto rate_since = [&](Clock::time_point start, uint64_t bytes) {
      return static_cast<double>(bytes) / Seconds(last_data_ - start).count() / 1e9;
    };
    double rate = rate_since(in_.start, bytes_);
    if (steady_start_ && steady_bytes_ > 0) rate = std::min(rate, rate_since(*steady_start_, steady_bytes_));
    receiving_->gbyte_per_s = rate;
    in_.account(watch_, *receiving_);
    put(signals_, Word::timed);
  }

  NetworkLink& signals_;
  NetworkLink& data_;
  UserBuffers& pattern_;
  const CpuWatch& watch_;
  uint32_t round_;
  const Task& task_;
  bool is_rdma_;
  Outcome* sending_ = nullptr;  // each until that side is over
  Outcome* receiving_ = nullptr;
  bool has_met_ = false;
  Clock::time_point last_sign_ = Clock::now();
  uint32_t sent_ = 0;

  size_t burst_bytes_ = 0;
  Word burst_end_ = Word::ping;
  std::optional<Deadline> streaming_;
  bool has_sent_data_ = false;
  bool is_sampling_ = false;
  Span out_;  // since the last ping or pong that it sent

  int trips_ = 0;
  Clock::time_point first_trip_;
  bool has_said_go_ = false;
  Span in_;  // a trip, and then the stream
  Clock::time_point last_data_;
  uint64_t bytes_ = 0;
  std::optional<Clock::time_point> steady_start_;  // after the warm-up
  uint64_t steady_bytes_ = 0;
};

}  // namespace

Wire::Wire(std::unique_ptr<NetworkLinks> links, Seconds patience)
    : links_(std::move(links)), pattern_(links_->lend(pattern(), {})), patience_(patience) {}

std::vector<Outcome> Wire::run(uint32_t round, std::span<const Task> tasks) {
  CpuWatch watch;
  std::vector<Outcome> outcomes(tasks.size());
  std::list<Meeting> meetings;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    const auto known = std::ranges::find(meetings, task.peer, &Meeting::peer);
    (known != meetings.end() ? *known : meetings.emplace_back(*links_, *pattern_, watch, round, task))
        .join(task, outcomes[index]);
  }

  for (Clock::time_point last_work = Clock::now(); !meetings.empty();) {
    bool moved = links_->progress();
    if (moved) watch.end_turn(true, Seconds(0));  // so that a stall counts before what it has delayed
    for (Meeting& meeting : meetings) moved |= meeting.advance(patience_);
    while (const std::optional<NetworkEvent> event = links_->next_event())
      ended_[event->peer] = event->text.empty() ? "it has left" : event->text;
    for (Meeting& meeting : meetings) {
      if (!moved && ended_.contains(meeting.peer())) meeting.fail(ended_[meeting.peer()]);
    }
    meetings.remove_if([](const Meeting& meeting) { return meeting.is_over(); });

    watch.end_turn(moved, Seconds(0));
    if (moved) {
      last_work = Clock::now();
    } else if (Clock::now() - last_work > kSpin) {
      links_->wait(kNap);
      watch.end_turn(false, kNap);
    }
  }
  for (const Deadline linger(Seconds(0.02)); !links_->drained() && !linger.expired();) links_->wait(kNap);
  return outcomes;
}

}  // namespace weft::checking
