// The checksums of a message, by the processor's CRC32C or carry-less multiplication.
#pragma once

#include "transport/network/messages/message.h"

namespace weft::network {

// Fills in the checksums of the header that `message` is about to be sent with.
void seal(Header& header, Message& message, bool with_payload);

bool is_intact(const Header& header);
// True too if it was sent without a checksum.
bool is_intact(const Message& message);

}  // namespace weft::network
