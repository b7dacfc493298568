#include "runtime/bootstrap/rendezvous/rendezvous.h"

#include "runtime/bootstrap/rendezvous/wire.h"
#include "support/socket/tcp.h"
#include "support/text.h"

namespace weft {

void Noticeboard::Record::add(const network::IpAddress& address) {
  const uint8_t length = address.is_v4() ? 4 : 16;
  if (used + 1U + length > packed.size()) return;
  packed[used++] = length;
  for (const uint8_t byte : std::span(address.bytes).last(length)) packed[used++] = byte;
}

std::string Noticeboard::Record::addresses() const {
  std::vector<std::string> texts;
  for (size_t at = 0; at < used; at += 1 + packed.at(at)) {
    network::IpAddress address = network::IpAddress::any_v4();
    const size_t length = packed.at(at) == 4 ? 4 : 16;
    for (size_t index = 0; index < length; ++index)
      address.bytes[16 - length + index] = packed.at(at + 1 + index);
    texts.push_back(format_address(address.text(), port));
  }
  return join(texts, ",");
}

std::unique_ptr<Bootstrap> rendezvous(std::unique_ptr<Noticeboard> board, int rank, int size) {
  if (rank == 0) return rendezvous_wire::make_root(std::move(board), size);
  return rendezvous_wire::make_guest(std::move(board), rank, size);
}

}  // namespace weft
