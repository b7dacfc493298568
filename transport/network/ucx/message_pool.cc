#include "transport/network/ucx/message_pool.h"

#include <unistd.h>

#include <algorithm>

namespace weft::network {
namespace {

// libibverbs may keep registered pages from a forked child, so nothing else must lie in them.
Payload allocate(size_t capacity) {
  const size_t alignment = capacity < kRegisterFromBytes ? alignof(std::max_align_t) : ::getpagesize();
  Payload payload(static_cast<std::byte*>(std::aligned_alloc(alignment, round_up(capacity, alignment))));
  if (!payload) throw std::bad_alloc();
  return payload;
}

}  // namespace

size_t MessagePool::shelf_for(size_t bytes) {
  return std::ranges::lower_bound(kCapacities, bytes) - kCapacities.begin();
}

Message& MessagePool::take(size_t bytes, Messages& to) {
  const size_t index = shelf_for(bytes);
  Shelf& shelf = shelves_[index];
  if (shelf.idle.empty()) {
    const size_t capacity = kCapacities[index];
    shelf.idle.push_front({.capacity = capacity, .payload = allocate(capacity)});
    shelf.idle.front().self = shelf.idle.begin();
    bytes_ += capacity;
  }
  to.splice(to.end(), shelf.idle, shelf.idle.begin());
  shelf.fewest = std::min(shelf.fewest, shelf.idle.size());
  to.back().bytes = bytes;
  return to.back();
}

void MessagePool::give(Message& message, Messages& from) {
  Messages& idle = shelves_[shelf_for(message.capacity)].idle;
  idle.splice(idle.begin(), from, message.self);
}

void MessagePool::give_all(Messages& from) {
  while (!from.empty()) give(from.front(), from);
}

void MessagePool::trim() {
  for (Shelf& shelf : shelves_) {
    for (; shelf.fewest > 0 && bytes_ > kReserveBytes; --shelf.fewest) {
      bytes_ -= shelf.idle.back().capacity;
      shelf.idle.pop_back();
    }
    shelf.fewest = shelf.idle.size();
  }
}

}  // namespace weft::network
