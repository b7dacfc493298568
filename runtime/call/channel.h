// Each has its own links and its own order.
#pragma once

#include <cstdint>

namespace weft {

enum class Channel : uint8_t {
  host_calls,
  host_transfers,
  cuda_calls,
  cuda_transfers,
  cuda_replays,  // has no links: it only numbers replays, whose signature is a checksum in `root`
};
inline constexpr int kChannelCount = 4;

constexpr bool carries_calls(Channel channel) {
  return channel == Channel::host_calls || channel == Channel::cuda_calls || channel == Channel::cuda_replays;
}

}  // namespace weft
