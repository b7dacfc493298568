// One end of a conversation that outlives the gRPC streams that carry it.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "proto/control.pb.h"
#include "support/deadline.h"

namespace weft::launcher {

using SharedFrame = std::shared_ptr<const v1::Frame>;

// Messages are numbered, and kept until the other end has confirmed them. A new stream repeats all that are
// kept, and the receiver drops those that it has had. So each arrives once, and in order.
class Session {
 public:
  using Write = std::function<void(SharedFrame frame)>;

  void attach(Write write);
  void detach() { write_ = nullptr; }

  void send(v1::Frame frame);
  // Whether the frame holds the next message.
  bool accept(const v1::Frame& frame);
  // Sends a heartbeat if one is due. It confirms messages, and gives TCP something to give up on.
  void beat(Seconds period);

  bool is_all_confirmed() const { return unconfirmed_.empty(); }
  // Since the last frame came.
  Seconds silence() const { return heard_.waited(); }

 private:
  void confirm();

  Write write_;
  std::deque<SharedFrame> unconfirmed_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  Deadline heard_{kLongestTimeout};
  Deadline next_beat_{Seconds(0)};
};

}  // namespace weft::launcher
