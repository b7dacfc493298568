#include "transport/network/messages/message.h"

#include <cstring>

#include "transport/network/messages/message_pool.h"
#include "transport/network/messages/path.h"

namespace weft::network {

void Message::borrow(Loan& from, std::byte* place) {
  from.messages.push_back(this);
  loan = &from;
  body = place;
}

void Message::repay() {
  if (loan == nullptr) return;
  const MessageRef kept(*this);
  if (pinned_by != nullptr) pinned_by->close({});
  std::byte* const own = payload.get() + header.label_bytes();
  std::memcpy(own, std::exchange(body, own), header.body_bytes());
  forget_loan();
}

void Message::forget_loan() {
  if (loan != nullptr) std::erase(std::exchange(loan, nullptr)->messages, this);
}

void MessageRef::recycle(Message& message) noexcept {
  message.forget_loan();
  message.pool->give(message);
}

}  // namespace weft::network
