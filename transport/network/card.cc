#include "transport/network/card.h"

#include <filesystem>
#include <random>

#include "support/local_socket.h"
#include "support/text.h"

namespace weft::network {
namespace {

// It stands for the layout of messages too, and reads differently in the other byte order.
constexpr uint32_t kVersion = 0x574e0002;

}  // namespace

Card Card::without_lanes() {
  const std::string stack = read_text_file("/proc/sys/kernel/random/boot_id") +
                            std::filesystem::read_symlink("/proc/self/ns/net").string();
  return {.token = std::random_device()(), .network_stack = std::hash<std::string>()(stack)};
}

std::string Card::encode() const {
  std::string bytes = to_bytes(kVersion) + to_bytes(token) + to_bytes(network_stack);
  bytes += to_bytes(static_cast<uint8_t>(lanes.size()));
  for (const Lane& lane : lanes) {
    bytes += to_bytes(lane.medium) + to_bytes(lane.megabits) + to_bytes(lane.address);
    bytes += to_bytes(static_cast<uint32_t>(lane.worker.size())) + lane.worker;
  }
  return bytes;
}

Card Card::decode(std::string_view bytes) {
  const auto take = [&](size_t count) {
    if (count > bytes.size()) fail(ErrorCode::mismatch, "its network address is cut short");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  const auto read = [&]<class T>(T& field) { field = from_bytes<T>(take(sizeof field)); };

  if (from_bytes<uint32_t>(take(sizeof kVersion)) != kVersion)
    fail(ErrorCode::mismatch, "its network address is not from this version of Weft");
  Card card;
  read(card.token);
  read(card.network_stack);
  card.lanes.resize(from_bytes<uint8_t>(take(1)));
  for (Lane& lane : card.lanes) {
    read(lane.medium);
    read(lane.megabits);
    read(lane.address);
    lane.worker = take(from_bytes<uint32_t>(take(sizeof(uint32_t))));
  }
  return card;
}

}  // namespace weft::network
