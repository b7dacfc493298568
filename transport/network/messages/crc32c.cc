#include "transport/network/messages/crc32c.h"

#include <isa-l/crc.h>

namespace weft::network {
namespace {

// ISA-L leaves the vector registers' upper halves in use, which slows all SSE code after it, the caller's
// too.
void clear_upper_halves() {
#ifdef __x86_64__
  // It spares the lower halves, where this file's code keeps its values.
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroupper");
#endif
}

uint32_t crc32c(const void* data, size_t bytes, uint32_t so_far = ~0U) {
  if (bytes == 0) return so_far;
  so_far =
      ::crc32_iscsi(static_cast<unsigned char*>(const_cast<void*>(data)), static_cast<int>(bytes), so_far);
  clear_upper_halves();
  return so_far;
}

uint32_t checksum_of(const Header& header) {
  return crc32c(&header.payload_checksum, sizeof header - sizeof header.header_checksum);
}

uint32_t checksum_of(const Message& message) {
  const Header& header = message.header;
  return crc32c(message.body, header.body_bytes(), crc32c(message.payload.get(), header.label_bytes()));
}

}  // namespace

void seal(Header& header, Message& message, bool with_payload) {
  if (with_payload && !std::exchange(message.has_payload_checksum, true))
    message.header.payload_checksum = checksum_of(message);
  header.payload_checksum = message.header.payload_checksum;
  header.has_checksums = with_payload;
  header.header_checksum = checksum_of(header);
}

bool is_intact(const Header& header) {
  return header.header_checksum == checksum_of(header) && header.bytes <= NetworkLinks::kMaxMessageBytes &&
         header.channel < NetworkLinks::kChannels;
}

bool is_intact(const Message& message) {
  return message.header.has_checksums == 0 || message.header.payload_checksum == checksum_of(message);
}

}  // namespace weft::network
