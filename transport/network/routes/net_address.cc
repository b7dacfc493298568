#include "transport/network/routes/net_address.h"

#include <filesystem>

#include "support/checksum.h"
#include "support/random.h"
#include "support/text.h"

namespace weft::network {
namespace {

// It stands for the layout of messages too, and reads differently in the other byte order.
constexpr uint32_t kVersion = 0x574e0004;

}  // namespace

NetAddress NetAddress::of_this_host(const NetworkOptions& options) {
  const std::string stack = read_text_file("/proc/sys/kernel/random/boot_id") +
                            std::filesystem::read_symlink("/proc/self/ns/net").string();
  return {.host = options.host,
          .network_stack = std::hash<std::string>()(stack),
          .interfaces = ip_interfaces(options),
          .nonce = static_cast<uint32_t>(random_number())};
}

uint64_t NetAddress::id() const {
  Checksum sum;
  sum.add(network_stack);
  sum.add(uint64_t{port} << 32 | nonce);
  return sum.top_bits(64);
}

std::string RankAddress::encode() const { return encoded(kVersion) + encoded(*this); }

RankAddress RankAddress::decode(std::string_view bytes) {
  if (!bytes.starts_with(encoded(kVersion)))
    fail(ErrorCode::mismatch, "its network address is not from this version of Weft");
  return decoded<RankAddress>(bytes.substr(sizeof kVersion));
}

}  // namespace weft::network
