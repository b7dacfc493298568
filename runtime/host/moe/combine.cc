// A rank asks each peer for its rows in the order in which it will add them, and adds them as they come.
#include <cstring>
#include <optional>

#include "runtime/host/moe/moe_runner.h"
#include "runtime/host/simd/rows.h"

namespace weft::host {
namespace {

class Combiner final : public MoeRunner {
 public:
  Combiner(const Context& context, const moe::Combine& combine)
      : MoeRunner(context),
        combine_(combine),
        entries_(routing().tokens * shape().top_k),
        sum_(combine.hidden) {
    std::vector<std::vector<moe::Place>> wanted(shape().ranks);
    for (const moe::Place place : std::span(routing().places, entries_)) {
      if (place != moe::kNowhere && rank_of(place) != roster().rank) wanted[rank_of(place)].push_back(place);
    }
    for (int peer = 0; peer < shape().ranks; ++peer) {
      const StreamEnd requests = end_at(peer, sizeof(moe::Place));
      const size_t count = wanted[peer].size();
      peers_.push_back({.wanted = std::move(wanted[peer]),
                        .asking = {requests, count},
                        .hearing = RecordReader(requests),
                        .fetching = RecordReader(end_at(peer, combine.row_bytes()))});
    }
  }

 private:
  // In each direction, the rows follow the requests on one link.
  struct Peer {
    std::vector<moe::Place> wanted;
    RecordWriter asking;
    RecordReader hearing;
    RecordReader fetching;
    std::vector<const std::byte*> owed;
    std::optional<RecordWriter> answering;
  };

  const std::byte* row_at(moe::Place place, int source) const {
    return combine_.rows + own_row(place, source) * combine_.row_bytes();
  }

  bool serve(int rank) {
    Peer& peer = peers_[rank];
    bool moved = peer.asking.write([&](size_t index, std::byte* record) {
      std::memcpy(record, &peer.wanted[index], sizeof(moe::Place));
    });
    moved |= peer.hearing.read([&](const std::byte* record) {
      peer.owed.push_back(row_at(*reinterpret_cast<const moe::Place*>(record), rank));
    });
    if (!peer.asking.is_done() || !peer.hearing.is_done()) return moved;
    if (!peer.answering) peer.answering.emplace(end_at(rank, combine_.row_bytes()), peer.owed.size());
    if (peer.wanted.empty()) moved |= peer.fetching.read([](const std::byte*) {});
    return peer.answering->write([&](size_t index, std::byte* record) {
      std::memcpy(record, peer.owed[index], combine_.row_bytes());
    }) || moved;
  }

  // False if its row has not come.
  bool add(int entry) {
    const moe::Place place = routing().places[entry];
    if (place == moe::kNowhere) return true;
    const int rank = moe::rank_of(place);
    Peer& peer = peers_[rank];
    const bool is_own = rank == roster().rank;
    const std::byte* const row = is_own                   ? row_at(place, rank)
                                 : peer.hearing.is_done() ? peer.fetching.peek()
                                                          : nullptr;
    if (row == nullptr) return await(rank), false;
    add_weighted(combine_.type, row, combine_.weights ? combine_.weights[entry] : 1, sum_);
    if (!is_own) peer.fetching.pop();
    return true;
  }

  size_t messages_fetched() const {
    size_t messages = 0;
    for (const Peer& peer : peers_) messages += peer.fetching.messages();
    return messages;
  }

  bool move() override {
    bool moved = false;
    for (int distance = 1; distance <= shape().ranks; ++distance)
      moved |= serve((roster().rank + distance) % shape().ranks);

    // In turns with the answers, so that the peers' links do not run dry.
    const size_t before = next_entry_ + messages_fetched();
    const int last = static_cast<int>(std::min<int64_t>(entries_, int64_t{next_entry_} + kEntriesInATurn));
    while (next_entry_ < last && add(next_entry_)) {
      if (++next_entry_ % shape().top_k != 0) continue;
      const size_t token = next_entry_ / shape().top_k - 1;
      round_and_clear(combine_.type, sum_, combine_.tokens + token * combine_.row_bytes());
    }
    if (next_entry_ < entries_) await(roster().rank);
    for (int rank = 0; rank < shape().ranks; ++rank) {
      const Peer& peer = peers_[rank];
      if (!peer.answering || !peer.answering->is_done() || !peer.fetching.is_done()) await(rank);
    }
    return moved || next_entry_ + messages_fetched() != before;
  }

  static constexpr int kEntriesInATurn = 64;

  moe::Combine combine_;
  int entries_;
  int next_entry_ = 0;
  std::vector<float> sum_;  // of the present token
  std::vector<Peer> peers_;
};

}  // namespace

std::unique_ptr<MoeRunner> MoeRunner::start(const Context& context, const moe::Combine& combine) {
  return std::make_unique<Combiner>(context, combine);
}

}  // namespace weft::host
