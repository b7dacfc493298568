// A token goes to each of its ranks once, and is copied to its rows there.
#include <cstring>

#include "runtime/host/moe/moe_runner.h"
#include "runtime/host/simd/copy.h"
#include "runtime/host/simd/rows.h"
#include "support/units.h"

namespace weft::host {
namespace {

using moe::Dispatch;
using moe::Field;

// More would not stay in the cache until the experts read it.
constexpr size_t kStreamedFrom = 8 * kMiB;

class Dispatcher final : public MoeRunner {
 public:
  Dispatcher(const Context& context, const Dispatch& dispatch)
      : MoeRunner(context),
        dispatch_(dispatch),
        streams_(size_t{dispatch.record_bytes} * routing().rows >= kStreamedFrom),
        tokens_for_(shape().ranks) {
    for (int token = 0; token < routing().tokens; ++token) {
      for (const moe::Place place :
           std::span(routing().places + ptrdiff_t{token} * shape().top_k, shape().width())) {
        if (place == moe::kNowhere) continue;
        std::vector<int>& tokens = tokens_for_[rank_of(place)];
        if (tokens.empty() || tokens.back() != token) tokens.push_back(token);
      }
    }
    if (dispatch_.cast != moe::Cast::none) cast();
    if (shape().alignment > 1) zero_the_gaps();
    for (int peer = 0; peer < shape().ranks; ++peer) {
      writers_.emplace_back(end_at(peer, dispatch_.record_bytes), tokens_for_[peer].size());
      readers_.emplace_back(end_at(peer, dispatch_.record_bytes));
    }
  }

 private:
  std::span<const Field> fields() const { return std::span(dispatch_.fields, dispatch_.field_count); }

  // Once for all destinations.
  void cast() {
    Field& values = dispatch_.fields[Dispatch::kValues];
    Field& scales = dispatch_.fields[Dispatch::kScales];
    const size_t tokens = routing().tokens;
    cast_values_ = std::make_unique_for_overwrite<std::byte[]>(tokens * values.bytes);
    cast_scales_.resize(tokens * scales.bytes / sizeof(float));
    for (size_t token = 0; token < tokens; ++token) {
      cast_to_fp8(dispatch_.type, values.in + token * values.in_pitch, values.bytes, dispatch_.cast,
                  &cast_values_[token * values.bytes], &cast_scales_[token * scales.bytes / sizeof(float)]);
    }
    values.in = cast_values_.get();
    scales.in = reinterpret_cast<const std::byte*>(cast_scales_.data());
    for (Field* const field : {&values, &scales}) field->in_pitch = field->bytes;
  }

  void zero_the_gaps() const {
    for (int expert = 0; expert < shape().local_experts; ++expert) {
      const int first = routing().offsets[expert] + routing().counts[expert];
      const int last = std::min(routing().offsets[expert + 1], routing().rows);
      if (first < 0 || first >= last) continue;
      for (const Field& field : fields().subspan(Dispatch::kValues))
        std::memset(field.out + first * field.out_pitch, 0, (last - first) * field.out_pitch);
    }
  }

  void pack(size_t token, std::byte* record) const {
    for (const Field& field : fields()) {
      std::byte* const end =
          std::copy_n(field.in + token * field.in_pitch, field.bytes, record + field.offset);
      std::fill_n(end, round_up(field.bytes, Dispatch::kFieldAlignment) - field.bytes, std::byte{});
    }
  }

  void fan_out(int source, const std::byte* record) const {
    for (const moe::Place place : std::span(reinterpret_cast<const moe::Place*>(record), shape().width())) {
      if (moe::rank_of(place) != roster().rank) continue;
      const size_t row = own_row(place, source);
      for (const Field& field : fields().subspan(Dispatch::kValues)) {
        copy_out(field.out + row * field.out_pitch, record + field.offset, field.bytes,
                 streams_ && field.bytes >= kKiB);
      }
    }
  }

  bool move() override {
    bool moved = false;
    for (int distance = 0; distance < shape().ranks; ++distance) {
      const int to = (roster().rank + distance) % shape().ranks;
      const int from = (roster().rank + shape().ranks - distance) % shape().ranks;
      moved |=
          writers_[to].write([&](size_t index, std::byte* record) { pack(tokens_for_[to][index], record); });
      moved |= readers_[from].read([&](const std::byte* record) { fan_out(from, record); });
      if (!readers_[from].is_done()) await(from);
      if (!writers_[to].is_done()) await(to);
    }
    if (streams_) finish_streaming();
    return moved;
  }

  Dispatch dispatch_;
  bool streams_;
  std::vector<std::vector<int>> tokens_for_;
  std::unique_ptr<std::byte[]> cast_values_;
  std::vector<float> cast_scales_;
  std::vector<RecordWriter> writers_;
  std::vector<RecordReader> readers_;
};

}  // namespace

std::unique_ptr<MoeRunner> MoeRunner::start(const Context& context, const Dispatch& dispatch) {
  return std::make_unique<Dispatcher>(context, dispatch);
}

}  // namespace weft::host
