#include "runtime/host/transfer_cursor.h"

#include <cstring>

namespace weft::host {

TransferCursor::TransferCursor(const Roster& roster, PeerLinks& links, HangDetector& detector,
                               const Transfer& transfer, const CallId& call)
    : roster_(roster), links_(links), detector_(detector), transfer_(transfer), call_(call), label_(call) {
  if (call.collective.kind == CollectiveKind::all_gather_v) return;  // its signature covers every count
  label_.collective = {.count = transfer.collective.count,
                       .kind = carries_calls(call.channel) ? call.collective.kind : CollectiveKind::send,
                       .type = transfer.collective.type};
}

bool TransferCursor::advance() {
  int messages = 0;
  while (!done() && messages < Link::kDepth && move_message(transfer_.buffer + moved_, SIZE_MAX)) ++messages;
  return messages > 0;
}

bool TransferCursor::move_message(std::byte* data, size_t limit) {
  const int peer = transfer_.peer();
  Link& link = links_.link(peer, call_.channel);
  const size_t bytes = std::min({transfer_.bytes() - moved_, links_.payload_bytes(peer), limit});
  if (transfer_.sends()) {
    if (links_.departure(peer)) return false;  // the link would drop the message without a word
    std::byte* const message = link.reserve(sizeof label_ + bytes);
    if (message == nullptr) return false;
    std::memcpy(message, &label_, sizeof label_);
    std::copy_n(data, bytes, message + sizeof label_);
    link.send();
  } else {
    const std::span<const std::byte> message = link.peek();
    if (message.empty()) return false;
    CallId label;
    std::memcpy(&label, message.data(), sizeof label);
    if (!accepts(label)) return false;
    if (message.size() != sizeof label + bytes)
      fail(ErrorCode::mismatch, "{} and {} have different counts in {}", roster_[peer].describe(),
           roster_[roster_.rank].describe(), describe(call_.collective));
    std::copy_n(message.data() + sizeof label, bytes, data);
    link.release();
  }
  moved_ += bytes;
  started_ = true;
  return true;
}

bool TransferCursor::accepts(const CallId& label) {
  if (label == label_) return true;
  const Collective& sent = label.collective;
  const Collective& expected = label_.collective;
  const bool is_this_call = label.sequence == label_.sequence && sent.kind == expected.kind;
  if (is_this_call && sent.kind == CollectiveKind::send)
    throw dispute_verdict(roster_, call_, {{{transfer_.peer(), roster_.rank, sent, expected}}});
  if (!is_this_call || sent.kind != CollectiveKind::all_to_all_v || sent.type != expected.type) {
    detector_.report_mismatch(call_, transfer_.peer(), label);
  } else if (!std::exchange(is_disputed_, true)) {
    detector_.report_dispute(call_, transfer_.peer(), sent, expected);
  }
  return false;
}

}  // namespace weft::host
