#include "transport/network/credit_link.h"

#include "transport/network/lent_buffers.h"
#include "transport/network/local_endpoint.h"
#include "transport/network/remote_rank.h"

namespace weft::network {

std::byte* CreditLink::reserve(size_t bytes) {
  check_size(bytes, NetworkLinks::kMaxMessageBytes);
  const std::scoped_lock lock(local_.mutex);
  if (sent_ - heard_released_ + cost(bytes) > kWindow) return nullptr;
  if (!reserved_ || reserved_->header.bytes != bytes) {
    reserved_ = {};
    reserved_ = local_.pool.take(
        {.bytes = static_cast<uint32_t>(bytes), .kind = MessageKind::data, .channel = channel_});
  }
  return reserved_->payload.get();
}

void CreditLink::send() {
  const std::scoped_lock lock(local_.mutex);
  send_reserved();
}

void CreditLink::send_from(UserBuffers& buffers, std::span<const std::byte> body) {
  const std::scoped_lock lock(local_.mutex);
  if (body.size() != reserved_->header.body_bytes())
    fail(ErrorCode::internal, "a body of {} bytes does not fit its message", body.size());
  reserved_->borrow(*static_cast<LentBuffers&>(buffers).loan, const_cast<std::byte*>(body.data()));
  send_reserved();
}

void CreditLink::send_reserved() {
  reserved_->header.number = next_to_send_++;
  sent_ += cost(reserved_->header.bytes);
  rank_.send(std::move(reserved_));
}

void CreditLink::expect(UserBuffers& buffers, size_t ahead, std::span<std::byte> place) {
  const std::scoped_lock lock(local_.mutex);
  const uint32_t number = next_to_read_ + static_cast<uint32_t>(ahead);
  std::erase_if(landings_, [](const Landing& landing) { return landing.loan->is_over; });
  if (ahead >= inbox_.size() && std::ranges::count(landings_, number, &Landing::number) == 0)
    landings_.push_back({number, place, static_cast<LentBuffers&>(buffers).loan});
}

void CreditLink::place(Message& message, const Peer& from) {
  const auto landing = std::ranges::find(landings_, message.header.number, &Landing::number);
  if (landing == landings_.end() || landing->loan->is_over || landing->claimant ||
      landing->place.size() != message.header.body_bytes())
    return;
  // In a call made in place, what was sent from there may have to be sent again. This header may confirm it.
  const auto is_in_the_way = [&](const Message* other) {
    const bool is_confirmed =
        other->is_confirmed ||
        (other->peer == &from && !is_after(other->header.sequence, message.header.confirmed));
    return other->overlaps(landing->place) && !is_confirmed;
  };
  if (std::ranges::any_of(landing->loan->messages, is_in_the_way)) return;
  message.borrow(*landing->loan, landing->place.data());
  landing->claimant = MessageRef(message);
}

void CreditLink::accept(MessageRef message) {
  const Header& header = message->header;
  if (header.is_large()) {
    NetworkCounters& counters = local_.counters;
    (message->loan ? counters.received_in_place : counters.received_buffered) += header.body_bytes();
  }
  const auto landing = std::ranges::find(landings_, header.number, &Landing::number);
  MessageRef claimant;
  if (landing != landings_.end()) {
    claimant = std::move(landing->claimant);
    landings_.erase(landing);
  }
  if (claimant && claimant.get() != message.get()) claimant->repay();
  inbox_.push_back(std::move(message));
}

std::span<const std::byte> CreditLink::peek() {
  const std::scoped_lock lock(local_.mutex);
  if (inbox_.empty()) return {};
  return {inbox_.front()->payload.get(), inbox_.front()->header.bytes};
}

const std::byte* CreditLink::body() {
  const std::scoped_lock lock(local_.mutex);
  return inbox_.front()->body;
}

void CreditLink::release() {
  const std::scoped_lock lock(local_.mutex);
  ++next_to_read_;
  released_ += cost(inbox_.front()->header.bytes);
  inbox_.erase(inbox_.begin());
  if (owes_credit()) rank_.note_debt();  // not sent yet: an answer may come first, and carry it
}

}  // namespace weft::network
