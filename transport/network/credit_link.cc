#include "transport/network/credit_link.h"

#include "transport/network/ucx/peer.h"

namespace weft::network {
namespace {

// For counters that wrap.
bool is_after(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) > 0; }

}  // namespace

std::byte* CreditLink::reserve(size_t bytes) {
  check_size(bytes, NetworkLinks::kMaxMessageBytes);
  if (sent_ - heard_released_ + cost(bytes) > kWindow) return nullptr;
  if (reserved_.empty() || reserved_.front().bytes != bytes) {
    pool_.give_all(reserved_);
    pool_.take(bytes, reserved_);
  }
  return reserved_.front().payload.get();
}

void CreditLink::send() {
  Message& message = reserved_.front();
  message.header = {.number = next_to_send_++, .kind = MessageKind::data, .channel = channel_};
  sent_ += cost(message.bytes);
  peer_.send(reserved_);
}

std::span<const std::byte> CreditLink::peek() {
  if (inbox_.empty() || inbox_.front().header.number != next_to_read_) return {};
  return {inbox_.front().payload.get(), inbox_.front().bytes};
}

void CreditLink::release() {
  ++next_to_read_;
  released_ += cost(inbox_.front().bytes);
  pool_.give(inbox_.front(), inbox_);
  if (owes_credit()) peer_.unsettle();  // not sent yet: an answer may come first, and carry it
}

void CreditLink::accept(Messages& messages) {
  auto place = inbox_.end();
  while (place != inbox_.begin() && is_after(std::prev(place)->header.number, messages.front().header.number))
    --place;
  inbox_.splice(place, messages, messages.begin());
}

void CreditLink::hear_released(uint32_t total) {
  if (is_after(total, heard_released_)) heard_released_ = total;
}

}  // namespace weft::network
