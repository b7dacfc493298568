// A link to a rank on another host. Beyond what every link does, it can send a message's body from the
// caller's own memory, and receive one there.
#pragma once

#include <optional>

#include "support/units.h"
#include "transport/link.h"

namespace weft {

// A call's buffers, for the time in which links may read and write them. Once it is destroyed, none does.
class UserBuffers {
 public:
  UserBuffers() = default;
  UserBuffers(const UserBuffers&) = delete;
  UserBuffers& operator=(const UserBuffers&) = delete;
  virtual ~UserBuffers() = default;

  // Comes before a write to `range`. The links copy what they may have to send again from there. Returns a
  // peer whose NIC has yet to read it; the write must then wait.
  virtual std::optional<int> reclaim(std::span<const std::byte> range) = 0;
  // The same for both buffers, at the end of a call that has succeeded.
  virtual std::optional<int> reclaim_all() = 0;
};

class NetworkLink : public Link {
 public:
  // A message's body is what follows its label.
  static constexpr size_t kLabelBytes = 32;
  // A shorter body is cheaper to copy than to keep track of.
  static constexpr size_t kLargeBytes = 32 * kKiB;

  // In place of send(), when only the label has been written.
  virtual void send_from(UserBuffers& buffers, std::span<const std::byte> body) = 0;
  // From now on, the body of the message that is `ahead` after the oldest unreleased one may be written to
  // `place`, if it has that size. One that has begun to arrive is not.
  virtual void expect(UserBuffers& buffers, size_t ahead, std::span<std::byte> place) = 0;
  // Where the body of the message that peek() shows really is.
  virtual const std::byte* body() = 0;
};

}  // namespace weft
