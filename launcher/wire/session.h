// One end of a conversation that outlives the gRPC streams that carry it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "proto/control.pb.h"
#include "support/deadline.h"

namespace weft::launcher {

using SharedFrame = std::shared_ptr<const v1::Frame>;

// Messages are numbered, and kept until the other end has confirmed them. A new stream repeats all that are
// kept, and the receiver drops those that it has had. So each arrives once, and in order.
class Session {
 public:
  using Write = std::function<void(SharedFrame frame)>;

  // Neither end leaves a frame without a word for much more than `period`.
  explicit Session(Seconds period) : period_(period), idle_period_(period) {}

  void attach(Write write);
  void detach() { write_ = nullptr; }

  void send(v1::Frame frame);
  // Whether the frame holds the next message.
  bool accept(const v1::Frame& frame);
  // Sends a heartbeat if one is due. It confirms messages, and gives TCP something to give up on.
  void beat();
  Seconds until_beat() const { return next_beat_.limit() - next_beat_.waited(); }
  // Spaces the heartbeats of both ends out while they have nothing to say. Only one end calls it.
  void set_idle_period(Seconds period);

  bool is_all_confirmed() const { return unconfirmed_.empty(); }
  // Since the last frame came, without the time in which none was due.
  Seconds silence() const;

 private:
  void write(SharedFrame frame);
  void confirm(bool is_answer);

  Seconds period_;
  Seconds idle_period_;
  bool sets_the_pace_ = false;
  bool owes_answer_ = false;
  Write write_;
  std::deque<SharedFrame> unconfirmed_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  Deadline heard_{kLongestTimeout};
  std::optional<Deadline> asked_;  // since the first frame that still lacks an answer
  Deadline next_beat_{Seconds(0)};
};

}  // namespace weft::launcher
