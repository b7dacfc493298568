#include "runtime/host/kernels/uneven_pairwise.h"

#include "runtime/host/simd/prefetch.h"
#include "support/units.h"

namespace weft::host {
namespace {

// Takes the first line of a cell.
struct Heading {
  uint64_t bytes;    // of the part for that peer
  uint64_t longest;  // of the sender's parts
};

template <class Byte>
std::span<Byte> slice_of(std::span<Byte> part, size_t slice, size_t share) {
  part = part.subspan(std::min(part.size(), slice * share));
  return part.first(std::min(part.size(), share));
}

}  // namespace

UnevenPairwise::UnevenPairwise(SharedTeam& team, const Call& call, std::span<const Transfer> parts)
    : team_(team), peers_(team.size()), share_(kHostUsualSliceBytes / team.size() / kLine * kLine) {
  size_t total = 0;
  for (const Transfer& part : parts) {
    Peer& peer = peers_[part.peer()];
    const std::span<std::byte> bytes(part.buffer, part.bytes());
    part.sends() ? void(peer.sent = bytes) : void(peer.received = bytes);
    longest_ = std::max(longest_, bytes.size());
    if (!part.sends() || call.collective.kind == CollectiveKind::all_to_all_v) total += bytes.size();
  }
  stream_output_ = total >= kHostStreamingFrom;
  for (int peer = team.after(team.rank()); peer != team.rank(); peer = team.after(peer)) {
    const Heading heading{peers_[peer].sent.size(), longest_};
    std::memcpy(team.cell(team.rank(), 0, peer), &heading, sizeof heading);
  }
  turn_cells();
  team.mailboxes.announce(call, {});
}

Progress UnevenPairwise::advance() {
  if (slices_ == 0) {
    if (const Progress progress = read_headings(); progress != Progress::done) return progress;
  }
  if (turns_ >= kCellSets && !team_.filled_cells.all_have_next()) return Progress::stalled;
  turn_cells();
  if (turns_ < slices_ + kCellSets) return Progress::moved;
  if (stream_output_) finish_streaming();
  return Progress::done;
}

Progress UnevenPairwise::read_headings() {
  const Progress meeting = is_disputed_ ? Progress::stalled : team_.mailboxes.meet();
  if (meeting != Progress::done) return meeting;
  const int me = team_.rank();
  for (int peer = team_.after(me); peer != me; peer = team_.after(peer)) {
    prefetch_to_write(team_.cell(peer, 0, me));
    prefetch_to_write(team_.cell(peer, 0, me) + kLine);
  }
  for (int peer = team_.after(me); peer != me; peer = team_.after(peer)) {
    Heading heading{};
    std::memcpy(&heading, team_.cell(peer, 0, me), sizeof heading);
    longest_ = std::max(longest_, heading.longest);
    if (const size_t expected = peers_[peer].received.size(); heading.bytes != expected)
      disputes_.push_back({peer, heading.bytes, expected});
    team_.filled_cells.note_published(peer, team_.filled_cells.consumed() + 1);
  }
  is_disputed_ = !disputes_.empty();
  if (is_disputed_) return Progress::stalled;
  slices_ = std::max<size_t>(divide_up(longest_, share_), 1);
  if (slices_ == 1) turns_ = kCellSets;
  return Progress::done;
}

void UnevenPairwise::turn_cells() {
  const int me = team_.rank();
  const bool empties = turns_ >= kCellSets;
  const auto received = [&](int peer) {
    return empties ? slice_of(peers_[peer].received, turns_ - kCellSets, share_) : std::span<std::byte>();
  };
  if (empties) {
    team_.filled_cells.skip();
    team_.swap_cells(turns_);
  }
  const auto turn_of = [&](int peer) -> CellTurn {
    return {team_.cell(me, turns_, peer) + kLine, received(peer),
            slice_of(peers_[peer].sent, turns_, share_)};
  };
  empty_and_fill(team_.turns(turn_of), stream_output_);
  if (turns_ == 0 || turns_ < slices_) team_.filled_cells.publish();
  if (const std::span<std::byte> own = received(me); !own.empty())
    copy_out(own.data(), slice_of(peers_[me].sent, turns_ - kCellSets, share_).data(), own.size(),
             stream_output_);
  ++turns_;
}

}  // namespace weft::host
