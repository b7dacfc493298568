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
  if (!started_ && !lent_ && links_.is_large_and_remote(transfer_.peer(), transfer_.bytes()))
    lent_ = links_.network()->lend({}, {transfer_.buffer, transfer_.bytes()});
  if (lent_ && !transfer_.sends()) expect_messages();
  int messages = 0;
  while (!has_moved_all() && messages < Link::kDepth && move_message(transfer_.buffer + moved_, SIZE_MAX))
    ++messages;
  if (!lent_ || !has_moved_all() || lent_->reclaim_all()) return messages > 0;
  lent_.reset();
  return true;
}

// Further ahead than the sender can get before the next advance().
void TransferCursor::expect_messages() {
  const size_t piece = links_.payload_bytes(transfer_.peer());
  NetworkLink& link = links_.network_link(transfer_.peer(), call_.channel);
  for (; expected_ < std::min(transfer_.bytes(), moved_ + 3 * Link::kDepth * piece); expected_ += piece) {
    link.expect(*lent_, (expected_ - moved_) / piece,
                {transfer_.buffer + expected_, std::min(piece, transfer_.bytes() - expected_)});
  }
}

bool TransferCursor::move_message(std::byte* data, size_t limit) {
  const int peer = transfer_.peer();
  Link& link = links_.link(peer, call_.channel);
  const size_t bytes = std::min({transfer_.bytes() - moved_, links_.payload_bytes(peer), limit});
  auto* const in_place =
      lent_ && links_.is_large_and_remote(peer, bytes) ? &static_cast<NetworkLink&>(link) : nullptr;
  if (transfer_.sends()) {
    if (links_.departure(peer)) return false;  // the link would drop the message without a word
    std::byte* const message = link.reserve(sizeof label_ + bytes);
    if (message == nullptr) return false;
    std::memcpy(message, &label_, sizeof label_);
    if (in_place == nullptr) std::copy_n(data, bytes, message + sizeof label_);
    in_place ? in_place->send_from(*lent_, {data, bytes}) : link.send();
  } else {
    const std::span<const std::byte> message = link.peek();
    if (message.empty()) return false;
    CallId label;
    std::memcpy(&label, message.data(), sizeof label);
    if (!accepts(label)) return false;
    if (message.size() != sizeof label + bytes)
      fail(ErrorCode::mismatch, "{} and {} have different counts in {}", roster_[peer].describe(),
           roster_[roster_.rank].describe(), describe(call_.collective));
    const std::byte* const body = in_place ? in_place->body() : message.data() + sizeof label;
    if (body != data) std::copy_n(body, bytes, data);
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
  const bool is_this_call =
      label.sequence == label_.sequence && label.history == label_.history && sent.kind == expected.kind;
  if (is_this_call && sent.kind == CollectiveKind::send)
    throw dispute_verdict(roster_, call_, {{{transfer_.peer(), roster_.rank, sent, expected}}});
  if (!is_this_call || sent.kind != CollectiveKind::all_to_all_v || sent.type != expected.type) {
    detector_.mismatches().report(call_, transfer_.peer(), label);
  } else if (!std::exchange(is_disputed_, true)) {
    detector_.mismatches().report_dispute(call_, transfer_.peer(), sent, expected);
  }
  return false;
}

}  // namespace weft::host
