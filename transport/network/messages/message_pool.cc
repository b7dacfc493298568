#include "transport/network/messages/message_pool.h"

#include <unistd.h>

#include <algorithm>

namespace weft::network {
namespace {

// libibverbs may keep registered pages from a forked child, so nothing else must lie in them.
std::unique_ptr<Message> make_message(size_t capacity) {
  const size_t alignment =
      capacity < MessagePool::kRegisterFromBytes ? alignof(std::max_align_t) : ::getpagesize();
  auto message = std::make_unique<Message>();
  message->capacity = capacity;
  message->payload.reset(
      static_cast<std::byte*>(std::aligned_alloc(alignment, round_up(capacity, alignment))));
  if (!message->payload) throw std::bad_alloc();
  return message;
}

}  // namespace

size_t MessagePool::shelf_for(size_t bytes) {
  return std::ranges::lower_bound(kCapacities, bytes) - kCapacities.begin();
}

MessageRef MessagePool::take(const Header& header) {
  const size_t index = shelf_for(header.bytes);
  Shelf& shelf = shelves_.at(index);
  if (shelf.idle.empty()) {
    if (shelf.idle.capacity() <= shelf.count) shelf.idle.reserve(2 * shelf.count + 1);
    shelf.idle.push_back(make_message(kCapacities[index]));
    ++shelf.count;
    bytes_ += kCapacities[index];
  }
  Message& message = *shelf.idle.back().release();
  shelf.idle.pop_back();
  shelf.fewest = std::min(shelf.fewest, shelf.idle.size());
  message.header = header;
  message.body = message.payload.get() + header.label_bytes();
  message.has_payload_checksum = message.is_confirmed = message.was_offered = false;
  message.peer = nullptr;
  message.path = nullptr;
  message.pool = this;
  return MessageRef(message);
}

MessageRef MessagePool::take(MessageKind kind, std::string_view payload) {
  MessageRef message = take({.bytes = static_cast<uint32_t>(payload.size()), .kind = kind});
  std::ranges::copy(payload, reinterpret_cast<char*>(message->payload.get()));
  return message;
}

void MessagePool::give(Message& message) noexcept {
  shelves_[shelf_for(message.capacity)].idle.emplace_back(&message);
}

void MessagePool::trim() {
  for (Shelf& shelf : shelves_) {
    auto stale = shelf.idle.begin();
    for (; shelf.fewest > 0 && bytes_ > kReserveBytes; --shelf.fewest, --shelf.count)
      bytes_ -= (*stale++)->capacity;
    shelf.idle.erase(shelf.idle.begin(), stale);
    shelf.fewest = shelf.idle.size();
  }
}

}  // namespace weft::network
