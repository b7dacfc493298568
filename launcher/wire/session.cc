#include "launcher/wire/session.h"

#include <algorithm>

namespace weft::launcher {
namespace {

// Bounds what a busy sender has to keep between two heartbeats.
constexpr uint64_t kConfirmEvery = 64;

}  // namespace

void Session::attach(Write write) {
  write_ = std::move(write);
  heard_ = Deadline(kLongestTimeout);
  next_beat_ = Deadline(Seconds(0));
  for (const SharedFrame& frame : unconfirmed_) write_(frame);
}

void Session::send(v1::Frame frame) {
  frame.set_number(++sent_);
  unconfirmed_.push_back(std::make_shared<v1::Frame>(std::move(frame)));
  if (write_) write_(unconfirmed_.back());
}

bool Session::accept(const v1::Frame& frame) {
  heard_ = Deadline(kLongestTimeout);
  if (next_beat_.limit() > Seconds(2)) next_beat_ = Deadline(Seconds(0));
  while (!unconfirmed_.empty() && unconfirmed_.front()->number() <= frame.received())
    unconfirmed_.pop_front();
  const bool is_next = frame.number() == received_ + 1;
  received_ += is_next;
  if (frame.last() || (is_next && received_ % kConfirmEvery == 0)) confirm();
  return is_next;
}

void Session::beat(Seconds period) {
  if (!next_beat_.expired()) return;
  // A suspended process reads nothing. Once its socket were full, TCP would take its host for unreachable.
  next_beat_ = Deadline(std::max(period, silence() / 16));
  confirm();
}

void Session::confirm() {
  if (!write_) return;
  auto frame = std::make_shared<v1::Frame>();
  frame->set_received(received_);
  write_(std::move(frame));
}

}  // namespace weft::launcher
