#include "runtime/host/one_shot.h"

#include <cstring>

#include "runtime/host/simd/prefetch.h"

namespace weft::host {

OneShot::OneShot(SharedTeam& team, const Call& call) : team_(team), call_(call) {
  const Collective& collective = call.collective;
  const bool sends = collective.kind != CollectiveKind::broadcast || collective.root == team.rank();
  team.announce(call, {call.in, sends ? collective.input_bytes(team.size()) : 0});
}

Progress OneShot::advance() {
  const Progress meeting = team_.meet();
  const Collective& collective = call_.collective;
  const size_t bytes = collective.bytes();
  if (meeting != Progress::done || bytes == 0) return meeting;

  if (reduces(collective.kind)) {
    const size_t offset = collective.kind == CollectiveKind::reduce_scatter ? team_.rank() * bytes : 0;
    prefetch(offset, bytes);
    fold(offset, bytes);
  } else if (collective.kind == CollectiveKind::all_gather) {
    for (int copied = 0, rank = team_.rank(); copied < team_.size(); ++copied) {
      rank = team_.after(rank);  // so that not all read from one core at once
      std::byte* const to = call_.out + rank * bytes;
      const std::byte* const from = rank == team_.rank() ? call_.in : team_.mailbox(rank).payload;
      if (from != to) std::memcpy(to, from, bytes);
    }
  } else if (collective.root != team_.rank()) {
    std::memcpy(call_.out, team_.mailbox(collective.root).payload, bytes);
  }
  return Progress::done;
}

// A short fold waits for one miss after another. A long one keeps enough of them in flight by itself.
void OneShot::prefetch(size_t offset, size_t bytes) const {
  if (bytes * team_.size() > 128 * kLine) return;
  for (size_t at = std::max(offset, Mailbox::kInlineBytes); at < offset + bytes; at += kLine) {
    for (int peer = team_.after(team_.rank()); peer != team_.rank(); peer = team_.after(peer))
      prefetch_to_read(team_.mailbox(peer).payload + at);
  }
}

// Mailboxes may be read past their data, so the last elements too take one vector, not a scalar loop.
void OneShot::fold(size_t offset, size_t bytes) {
  const auto from = [&](size_t at, const std::byte* mine) {
    return [=, this](int rank) { return rank == team_.rank() ? mine : team_.mailbox(rank).payload + at; };
  };
  const size_t whole = bytes / kWidestVector * kWidestVector;
  if (whole > 0) team_.fold(from(offset, call_.in + offset), call_.out, whole);
  if (whole == bytes) return;
  alignas(kWidestVector) std::byte last[kWidestVector]{};
  std::memcpy(last, call_.in + offset + whole, bytes - whole);
  team_.fold(from(offset + whole, last), last, kWidestVector);
  std::memcpy(call_.out + whole, last, bytes - whole);
}

}  // namespace weft::host
