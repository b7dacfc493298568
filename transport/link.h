// An ordered, bounded, non-blocking channel to one peer. Messages are written and read where they lie, so a
// fold can go from some links straight into others. One thread at a time may use a link.
#pragma once

#include <cstddef>
#include <span>

#include "support/error.h"

namespace weft {

class Link {
 public:
  // Messages start at multiples of this.
  static constexpr size_t kAlignment = 8;
  // A link with fewer unreleased messages than this has room for one more, whatever their sizes.
  static constexpr int kDepth = 8;

  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  // Room for the next message, or null while the link is full. Asking again for the same size changes
  // nothing; another size starts the message afresh.
  virtual std::byte* reserve(size_t bytes) = 0;
  // Sends what was reserved. A message is never empty.
  virtual void send() = 0;

  // The oldest message that has not been released, or an empty span if there is none yet.
  virtual std::span<const std::byte> peek() = 0;
  virtual void release() = 0;

 protected:
  static void check_size(size_t bytes, size_t limit) {
    if (bytes == 0 || bytes > limit)
      fail(ErrorCode::internal, "a message of {} bytes does not fit a link for 1 to {}", bytes, limit);
  }
};

}  // namespace weft
