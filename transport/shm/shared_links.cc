#include "transport/shm/shared_links.h"

#include <atomic>
#include <bit>
#include <cstdint>

#include "support/units.h"

namespace weft {
namespace {

// Two cache lines, because processors fetch them in pairs.
constexpr size_t kLineBytes = 128;

// One direction of a link: a count of released messages, then kDepth slots. A slot starts with a stamp, so a
// short message arrives in the cache line that the receiver polls, and short messages use only kDepth lines.
class Ring {
 public:
  struct Stamp {
    uint32_t number;  // from 1, so that fresh memory holds no message
    uint32_t bytes;
  };
  static_assert(sizeof(Stamp) == Link::kAlignment);

  static size_t bytes_for(size_t max_message_bytes) {
    return kLineBytes + Link::kDepth * slot_bytes(max_message_bytes);
  }

  Ring(std::byte* memory, size_t max_message_bytes)
      : memory_(memory), slot_bytes_(slot_bytes(max_message_bytes)) {}

  std::atomic_ref<uint32_t> released() const {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(memory_));
  }
  std::atomic_ref<uint64_t> stamp(uint32_t index) const {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(slot(index)));
  }
  std::byte* message(uint32_t index) const { return slot(index) + sizeof(Stamp); }

 private:
  static size_t slot_bytes(size_t max_message_bytes) {
    return round_up(sizeof(Stamp) + max_message_bytes, kLineBytes);
  }
  std::byte* slot(uint32_t index) const { return memory_ + kLineBytes + index % Link::kDepth * slot_bytes_; }

  std::byte* memory_;
  size_t slot_bytes_;
};

class SharedLink final : public Link {
 public:
  SharedLink(std::byte* out, std::byte* in, size_t max_message_bytes)
      : out_(out, max_message_bytes), in_(in, max_message_bytes), max_message_bytes_(max_message_bytes) {}

  std::byte* reserve(size_t bytes) override {
    check_size(bytes, max_message_bytes_);
    // The peer's count is a cache miss, so it is read only when the last reading has been used up.
    if (sent_ - known_released_ == kDepth) {
      known_released_ = out_.released().load(std::memory_order_acquire);
      if (sent_ - known_released_ == kDepth) return nullptr;
    }
    reserved_bytes_ = static_cast<uint32_t>(bytes);
    return out_.message(sent_);
  }

  void send() override {
    const Ring::Stamp stamp{.number = sent_ + 1, .bytes = reserved_bytes_};
    out_.stamp(sent_++).store(std::bit_cast<uint64_t>(stamp), std::memory_order_release);
  }

  std::span<const std::byte> peek() override {
    const auto stamp = std::bit_cast<Ring::Stamp>(in_.stamp(released_).load(std::memory_order_acquire));
    if (stamp.number != released_ + 1) return {};
    return {in_.message(released_), stamp.bytes};
  }

  void release() override { in_.released().store(++released_, std::memory_order_release); }

 private:
  Ring out_;
  Ring in_;
  size_t max_message_bytes_;
  uint32_t reserved_bytes_ = 0;
  uint32_t sent_ = 0;
  uint32_t known_released_ = 0;
  uint32_t released_ = 0;
};

}  // namespace

SharedLinks::SharedLinks(const Domain& domain, int channels, size_t max_message_bytes)
    : channels_(channels), window_(domain, Ring::bytes_for(max_message_bytes) * domain.size() * channels) {
  const auto ring = [&](int from, int to, int channel) {
    return window_.parts()[to] + Ring::bytes_for(max_message_bytes) * (channel * domain.size() + from);
  };
  for (int peer = 0; peer < domain.size(); ++peer) {
    for (int channel = 0; channel < channels; ++channel) {
      links_.push_back(std::make_unique<SharedLink>(ring(domain.local_rank(), peer, channel),
                                                    ring(peer, domain.local_rank(), channel),
                                                    max_message_bytes));
    }
  }
}

}  // namespace weft
