// Every rank tells all the others its tally for each destination, and so all work out the same rows.
#include <cstring>

#include "runtime/host/moe/moe_runner.h"
#include "runtime/monitor/verdict.h"

namespace weft::host {
namespace {

class Router final : public MoeRunner {
 public:
  Router(const Context& context, const moe::Route& route)
      : MoeRunner(context),
        route_(route),
        words_(moe::tally_words(shape())),
        mine_(words_ * shape().ranks),
        totals_(mine_.size()),
        next_rows_(mine_.size()) {
    tally();
    for (int peer = 0; peer < shape().ranks; ++peer) {
      const StreamEnd end = end_at(peer, std::span(mine_).size_bytes());
      writers_.emplace_back(end, 1);
      readers_.emplace_back(end);
    }
  }

 private:
  int64_t id_at(size_t token, int k) const {
    const size_t entry = token * shape().top_k + k;
    return route_.id_bytes == 4 ? reinterpret_cast<const int32_t*>(route_.ids)[entry]
                                : reinterpret_cast<const int64_t*>(route_.ids)[entry];
  }

  // Adds each token to the `counts` of its bins, once. `visit(token, k, rank, count)` gets that of its row.
  void sweep(std::vector<int>& counts, const auto& visit) const {
    std::vector last_token(counts.size(), -1);
    for (int token = 0; token < routing().tokens; ++token) {
      for (int k = 0; k < shape().top_k; ++k) {
        const int64_t id = id_at(token, k);
        if (id < 0 || id >= shape().experts()) continue;
        const int rank = static_cast<int>(id) / shape().local_experts;
        const size_t bin = rank * words_ + id - int64_t{rank} * shape().local_experts;
        const size_t any = rank * words_ + shape().local_experts;
        for (const size_t one : {bin, any}) counts[one] += std::exchange(last_token[one], token) != token;
        visit(token, k, rank, shape().layout == moe::Layout::by_rank ? counts[any] : counts[bin]);
      }
    }
  }

  void tally() {
    sweep(mine_, [](int, int, int, int) {});
    for (int entry = routing().tokens * shape().top_k; entry-- > 0;) {
      const int64_t id = id_at(0, entry);
      if (id >= -1 && id < shape().experts()) continue;
      const moe::BadId bad{entry + 1, static_cast<int32_t>(id), static_cast<int32_t>(id >> 32)};
      std::memcpy(&mine_[shape().bins()], &bad, sizeof bad);
    }
  }

  void hear(int source, const std::byte* record) {
    const std::span theirs(reinterpret_cast<const int*>(record), mine_.size());
    moe::BadId bad{};
    std::memcpy(&bad, &theirs[shape().bins()], sizeof bad);
    if (bad.entry_plus_one != 0 && (fault_.reason == moe::Fault::none || source < fault_.rank))
      fault_ = moe::Fault::of(shape(), source, bad);
    if (bad.entry_plus_one != 0) return;
    for (size_t word = 0; word < theirs.size(); ++word) {
      totals_[word] += theirs[word];
      if (source < roster().rank) next_rows_[word] += theirs[word];
    }
    if (routing().source_counts != nullptr)
      std::copy_n(&theirs[roster().rank * words_], shape().bins(),
                  routing().source_counts + ptrdiff_t{source} * shape().bins());
  }

  void lay_out() {
    std::vector<int> offsets(shape().bins());
    for (int rank = 0; rank < shape().ranks && fault_.reason == moe::Fault::none; ++rank) {
      fault_ = moe::lay_out(shape(), rank, &totals_[rank * words_], offsets.data());
      if (fault_.reason != moe::Fault::none) break;
      for (int expert = 0; expert < shape().local_experts; ++expert)
        next_rows_[rank * words_ + expert] += offsets[expert];
      if (rank != roster().rank) continue;
      std::ranges::copy(offsets, routing().offsets);
      std::copy_n(&totals_[rank * words_], shape().local_experts, routing().counts);
      if (routing().sizes == nullptr) continue;
      std::fill_n(routing().sizes, moe::sizes_length(shape()), 0);
      routing().sizes[0] = offsets.back();
    }
    if (fault_.reason != moe::Fault::none) throw routing_verdict(roster(), fault_, Failure::About::host_call);
  }

  void assign() {
    std::fill_n(routing().places, routing().tokens * shape().top_k, moe::kNowhere);
    sweep(next_rows_, [&](int token, int k, int rank, int end) {
      const auto for_each_id = [&](const auto& visit) {
        for (int other = 0; other < shape().top_k; ++other)
          visit(other, static_cast<int>(id_at(token, other)));
      };
      const int index =
          shape().layout == moe::Layout::by_rank ? moe::ranks_below(shape(), rank, for_each_id) : k;
      routing().places[token * shape().top_k + index] = moe::place_at(rank, end - 1);
    });
  }

  bool move() override {
    bool moved = false;
    bool is_done = true;
    for (int peer = 0; peer < shape().ranks; ++peer) {
      moved |= writers_[peer].write([&](size_t, std::byte* record) {
        std::memcpy(record, mine_.data(), std::span(mine_).size_bytes());
      });
      moved |= readers_[peer].read([&](const std::byte* record) { hear(peer, record); });
      if (writers_[peer].is_done() && readers_[peer].is_done()) continue;
      await(peer);
      is_done = false;
    }
    if (!is_done) return moved;
    lay_out();
    assign();
    return true;
  }

  moe::Route route_;
  size_t words_;
  // Each has a tally for every destination.
  std::vector<int> mine_;
  std::vector<int> totals_;
  std::vector<int> next_rows_;
  moe::Fault fault_{};
  std::vector<RecordWriter> writers_;
  std::vector<RecordReader> readers_;
};

}  // namespace

std::unique_ptr<MoeRunner> MoeRunner::start(const Context& context, const moe::Route& route) {
  return std::make_unique<Router>(context, route);
}

}  // namespace weft::host
