#include "transport/network/net_address.h"

#include <filesystem>

#include "support/random.h"
#include "support/text.h"

namespace weft::network {
namespace {

// It stands for the layout of messages too, and reads differently in the other byte order.
constexpr uint32_t kVersion = 0x574e0003;

}  // namespace

NetAddress NetAddress::without_nics() {
  const std::string stack = read_text_file("/proc/sys/kernel/random/boot_id") +
                            std::filesystem::read_symlink("/proc/self/ns/net").string();
  return {.token = static_cast<uint32_t>(random_number()), .network_stack = std::hash<std::string>()(stack)};
}

std::string NetAddress::encode() const { return encoded(kVersion) + encoded(*this); }

NetAddress NetAddress::decode(std::string_view bytes) {
  if (!bytes.starts_with(encoded(kVersion)))
    fail(ErrorCode::mismatch, "its network address is not from this version of Weft");
  return decoded<NetAddress>(bytes.substr(sizeof kVersion));
}

}  // namespace weft::network
