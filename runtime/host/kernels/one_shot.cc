#include "runtime/host/kernels/one_shot.h"

#include <cstring>

#include "runtime/host/simd/prefetch.h"

namespace weft::host {

Progress OneShot::advance() {
  if (!has_announced_) {
    if (const Progress room = announce(); room != Progress::done) return room;
  }
  const Progress meeting = meet();
  const Collective& collective = call_.collective;
  const size_t bytes = bytes_;
  if (meeting != Progress::done || bytes == 0 || !collective.has_output(team_.rank())) return meeting;

  const size_t offset = input_has_parts(collective.kind) ? team_.rank() * bytes : 0;
  if (root_sends(collective.kind)) {
    copy_part(collective.root, offset, call_.out);
  } else if (prefetch(offset, bytes); reduces(collective.kind)) {
    fold(offset, bytes);
  } else {
    for (int copied = 0, rank = team_.rank(); copied < team_.size(); ++copied) {
      copy_part(rank, offset, call_.out + rank * bytes);
      rank = team_.after(rank);  // so that not all read from one core at once
    }
  }
  return Progress::done;
}

Progress OneShot::announce() {
  const Collective& collective = call_.collective;
  const size_t bytes = input_has_parts(collective.kind) ? bytes_ * team_.size() : bytes_;
  const bool is_rooted = has_root(collective.kind);
  const Progress room = team_.mailboxes.make_room(bytes, !is_rooted);
  if (room != Progress::done) return room;
  const bool sends = !is_rooted || root_sends(collective.kind) == (collective.root == team_.rank());
  team_.mailboxes.announce(call_, {call_.in, sends ? bytes : 0});
  has_announced_ = true;
  return Progress::done;
}

inline Progress OneShot::meet() {
  const Collective& collective = call_.collective;
  if (!has_root(collective.kind)) return team_.mailboxes.meet();
  if (root_sends(collective.kind) == (collective.root == team_.rank())) return Progress::done;
  return root_sends(collective.kind) ? team_.mailboxes.meet(collective.root) : team_.mailboxes.meet();
}

inline void OneShot::copy_part(int rank, size_t offset, std::byte* to) const {
  const std::byte* const from = (rank == team_.rank() ? call_.in : team_.mailboxes.payload(rank)) + offset;
  if (from != to) bytes_ <= kLine ? copy_short(to, from, bytes_) : void(std::memcpy(to, from, bytes_));
}

// A short fold or copy waits for one miss after another. A long one keeps enough of them in flight by itself.
inline void OneShot::prefetch(size_t offset, size_t bytes) const {
  if (call_.collective.input_bytes(team_.size()) <= Mailbox::kMostBytes || bytes * team_.size() > 128 * kLine)
    return;
  for (size_t at = offset; at < offset + bytes + kLine - 1; at += kLine) {
    for (int peer = team_.after(team_.rank()); peer != team_.rank(); peer = team_.after(peer))
      prefetch_to_read(team_.mailboxes.payload(peer) + std::min(at, offset + bytes - 1));
  }
}

// Payloads may be read past their data, so the last elements too take one vector, not a scalar loop.
inline void OneShot::fold(size_t offset, size_t bytes) {
  const auto from = [&](size_t at, const std::byte* mine) {
    return [=, this](int rank) { return rank == team_.rank() ? mine : team_.mailboxes.payload(rank) + at; };
  };
  const size_t whole = bytes / kWidestVector * kWidestVector;
  if (whole > 0) team_.fold(from(offset, call_.in + offset), call_.out, whole);
  if (whole == bytes) return;
  alignas(kWidestVector) std::byte last[kWidestVector]{};
  copy_short(last, call_.in + offset + whole, bytes - whole);
  team_.fold(from(offset + whole, last), last, kWidestVector);
  copy_short(call_.out + whole, last, bytes - whole);
}

}  // namespace weft::host
