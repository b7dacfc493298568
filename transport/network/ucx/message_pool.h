// Buffers for all of a rank's peers, in a few sizes. The one used last is handed out first, still in
// cache.
#pragma once

#include "transport/network/message.h"

namespace weft::network {

class MessagePool {
 public:
  // Appends to `to` a message with room for `bytes`.
  Message& take(size_t bytes, Messages& to);
  void give(Message& message, Messages& from);
  void give_all(Messages& from);

  // Frees the buffers that have lain idle since the last call, down to a reserve.
  void trim();
  size_t bytes() const { return bytes_; }

 private:
  static constexpr std::array<size_t, 5> kCapacities{256, 2 * kKiB, 8 * kKiB + 32, 32 * kKiB + 32,
                                                     NetworkLinks::kMaxMessageBytes};
  static constexpr size_t kReserveBytes = 3 * kMiB;

  struct Shelf {
    Messages idle;
    size_t fewest = 0;  // since the last trim
  };
  static size_t shelf_for(size_t bytes);

  std::array<Shelf, kCapacities.size()> shelves_;
  size_t bytes_ = 0;
};

}  // namespace weft::network
