#include "launcher/wire/session.h"

#include <algorithm>
#include <utility>

namespace weft::launcher {
namespace {

// Bounds what a busy sender has to keep between two heartbeats.
constexpr uint64_t kConfirmEvery = 64;

}  // namespace

void Session::attach(Write write) {
  write_ = std::move(write);
  heard_ = Deadline(kLongestTimeout);
  asked_.reset();
  next_beat_ = Deadline(Seconds(0));
  for (const SharedFrame& frame : unconfirmed_) this->write(frame);
}

void Session::send(v1::Frame frame) {
  frame.set_number(++sent_);
  write(unconfirmed_.emplace_back(std::make_shared<v1::Frame>(std::move(frame))));
}

bool Session::accept(const v1::Frame& frame) {
  heard_ = Deadline(kLongestTimeout);
  asked_.reset();
  if (frame.idle_period() > 0) idle_period_ = Seconds(frame.idle_period());
  if (next_beat_.limit() > period_ && !frame.is_answer()) {
    next_beat_ = Deadline(Seconds(0));
    owes_answer_ = true;
  }
  while (!unconfirmed_.empty() && unconfirmed_.front()->number() <= frame.received())
    unconfirmed_.pop_front();
  const bool is_next = frame.number() == received_ + 1;
  received_ += is_next;
  if (frame.last() || (is_next && received_ % kConfirmEvery == 0)) confirm(true);
  return is_next;
}

void Session::beat() {
  if (!next_beat_.expired()) return;
  // A suspended process reads nothing. Once its socket were full, TCP would take its host for unreachable.
  next_beat_ = Deadline(std::max(idle_period_, silence() / 16));
  confirm(std::exchange(owes_answer_, false));
}

void Session::set_idle_period(Seconds period) {
  idle_period_ = std::max(period_, period);
  sets_the_pace_ = true;
}

Seconds Session::silence() const {
  return std::min(heard_.waited(), period_ + (asked_ ? asked_->waited() : Seconds(0)));
}

void Session::write(SharedFrame frame) {
  if (!asked_ && !frame->is_answer()) asked_.emplace(kLongestTimeout);
  if (write_) write_(std::move(frame));
}

void Session::confirm(bool is_answer) {
  auto frame = std::make_shared<v1::Frame>();
  frame->set_received(received_);
  frame->set_is_answer(is_answer);
  if (sets_the_pace_) frame->set_idle_period(idle_period_.count());
  write(std::move(frame));
}

}  // namespace weft::launcher
