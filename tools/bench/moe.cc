#include "tools/bench/moe.h"

#include <weft/moe.h>

#include <numeric>
#include <random>
#include <set>

#include "collectives/moe/fp8.h"
#include "support/units.h"
#include "tools/bench/algorithms.h"
#include "tools/bench/layer.h"

namespace weft::bench {
namespace {

// Its values and weights are small whole numbers, so that every sum is exact.
class IdleExperts : BedArrays {
 public:
  IdleExperts(Communicator& comm, Bed& bed, const moe::Layer& layer, BufferKind buffers)
      : BedArrays(bed), comm_(comm), layer_(layer), sizes_(WEFT_MOE_SIZES(comm.size())) {
    const size_t tokens = layer.tokens;
    const size_t hidden = layer.hidden;
    const size_t bins = layer.experts / comm.size() + 1;
    routing_ = {.struct_size = sizeof routing_,
                .tokens = tokens,
                .top_k = layer.top_k,
                .experts = layer.experts,
                .layout = static_cast<int>(layer.layout),
                .places = allocate<int64_t>(tokens * layer.top_k),
                .counts = allocate<int32_t>(bins),
                .offsets = allocate<int32_t>(bins),
                .sizes = sizes_.data()};
    const float* const weights = choose_experts();
    route(bed.stream());
    std::array most_rows{std::max<int64_t>(sizes_[0], 1)};
    comm.all_reduce(most_rows, WEFT_MAX);
    if (layer.has_capacity) routing_.capacity = most_rows[0];

    const size_t row_bytes = hidden * size_of(layer.type);
    const auto dtype = static_cast<weft_dtype>(layer.type);
    std::byte* const rows = allocate<std::byte>(most_rows[0] * row_bytes, buffers);
    dispatch_ = {sizeof dispatch_, upload(values_times(std::vector<float>(tokens, 1))), rows, hidden, dtype};
    combine_ = {sizeof combine_, rows, allocate<std::byte>(tokens * row_bytes), hidden, dtype, weights};
    if (!layer.casts) return;
    dispatch(bed.stream());  // for the experts' outputs
    dispatch_.cast = WEFT_MOE_FP8;
    dispatch_.rows = allocate<std::byte>(most_rows[0] * hidden, buffers);
    dispatch_.row_scales = allocate<float>(most_rows[0] * divide_up(hidden, moe::kValuesOfAScale), buffers);
  }

  void route(void* stream) const { check(weft_moe_route(comm_.get(), &routing_, ids_, WEFT_INT64, stream)); }
  void dispatch(void* stream) const { check(weft_moe_dispatch(comm_.get(), &routing_, &dispatch_, stream)); }
  void combine(void* stream) const { check(weft_moe_combine(comm_.get(), &routing_, &combine_, stream)); }

  // Of the sums, and of the rows that were cast.
  uint64_t count_wrong() const {
    const std::vector<std::byte> expected = values_times(factors_);
    const std::vector<std::byte> sums = download(combine_.tokens, expected.size());
    uint64_t wrong = 0;
    const size_t width = size_of(layer_.type);
    for (size_t at = 0; at < sums.size(); at += width)
      wrong += std::memcmp(&sums[at], &expected[at], width) != 0;
    for (size_t row = 0; layer_.casts && row < static_cast<size_t>(sizes_[0]);
         row += 1 + sizes_[0] / kCastRowsChecked)
      wrong += count_wrong_casts(row);
    return wrong;
  }

 private:
  static constexpr size_t kCastRowsChecked = 256;

  // Returns the weights, if the layout has any.
  const float* choose_experts() {
    std::mt19937 random(comm_.rank());
    std::vector<int64_t> experts(layer_.experts);
    std::iota(experts.begin(), experts.end(), 0);
    std::vector<int64_t> ids;
    std::vector<float> weights;
    const bool has_weights = layer_.layout == moe::Layout::by_expert;
    for (int token = 0; token < layer_.tokens; ++token) {
      std::set<int64_t> ranks;
      float total = 0;
      for (int k = 0; k < layer_.top_k; ++k) {
        std::swap(experts[k], experts[k + random() % (layer_.experts - k)]);
        ranks.insert(ids.emplace_back(experts[k]) / (layer_.experts / comm_.size()));
        total += weights.emplace_back(static_cast<float>(1 + random() % 3));
      }
      factors_.push_back(has_weights ? total : static_cast<float>(ranks.size()));
    }
    ids_ = upload(ids);
    return has_weights ? upload(weights) : nullptr;
  }

  std::vector<std::byte> values_times(const std::vector<float>& factors) const {
    std::vector<std::byte> bytes(factors.size() * layer_.hidden * size_of(layer_.type));
    visit_type(layer_.type, [&]<class T>(std::type_identity<T>) {
      auto* to = reinterpret_cast<T*>(bytes.data());
      std::minstd_rand random(comm_.rank() + 1);
      for (const float factor : factors) {
        for (int at = 0; at < layer_.hidden; ++at)
          *to++ = narrow<T>(static_cast<Accumulator<T>>(factor * static_cast<float>(1 + random() % 13)));
      }
    });
    return bytes;
  }

  uint64_t count_wrong_casts(size_t row) const {
    const size_t hidden = layer_.hidden;
    const size_t groups = divide_up(hidden, moe::kValuesOfAScale);
    const auto values = download<Float8E4M3>(dispatch_.rows, hidden, row * hidden);
    const auto scales = download<float>(dispatch_.row_scales, groups, row * groups);
    return visit_type(layer_.type, [&]<class T>(std::type_identity<T>) {
      const auto plain = download<T>(combine_.rows, hidden, row * hidden);
      uint64_t wrong = 0;
      for (size_t at = 0; at < hidden; ++at) {
        const float ratio =
            widen(values[at]) * scales[at / moe::kValuesOfAScale] / static_cast<float>(widen(plain[at]));
        wrong += !(std::abs(ratio - 1) <= 1.0 / 16);
      }
      return wrong;
    });
  }

  Communicator& comm_;
  moe::Layer layer_;
  std::vector<int64_t> sizes_;
  std::vector<float> factors_;  // of each token's sum
  const int64_t* ids_ = nullptr;
  weft_moe_routing routing_{};
  weft_moe_dispatch_args dispatch_{};
  weft_moe_combine_args combine_{};
};

nlohmann::ordered_json measure_layer(Communicator& comm, Bed& bed, const moe::Layer& layer,
                                     BufferKind buffers, const Method& method) {
  const IdleExperts experts(comm, bed, layer, buffers);
  const auto time = [&](const auto... steps) {
    return median_us(comm, bed, method, [&](void* stream) { ((experts.*steps)(stream), ...); });
  };
  const moe::LayerCost cost = moe::predict(planner_of(comm, bed.memory()).job(), layer);
  const double layer_us = time(&IdleExperts::route, &IdleExperts::dispatch, &IdleExperts::combine);
  std::array wrong{method.checks > 0 ? experts.count_wrong() : 0};
  comm.all_reduce(wrong);
  return {{"tokens", layer.tokens},
          {"route_us", time(&IdleExperts::route)},
          {"dispatch_us", time(&IdleExperts::dispatch)},
          {"combine_us", time(&IdleExperts::combine)},
          {"layer_us", layer_us},
          {"predicted_us", cost.route.us + cost.dispatch.us + cost.combine.us},
          {"memory_gbyte_per_s", (cost.dispatch.memory_bytes + cost.combine.memory_bytes) / layer_us / 1e3},
          {"wrong", method.checks > 0 ? nlohmann::ordered_json(wrong[0]) : nullptr}};
}

}  // namespace

bool bench_moe(Communicator& comm, Bed& bed, std::span<const moe::Layer> layers, BufferKind buffers,
               const Method& method, Format format) {
  return report_layers(
      comm, bed, tools::kMoeName, tools::describe_layer(layers.front()), format, layers.size(),
      [&](size_t index) { return measure_layer(comm, bed, layers[index], buffers, method); });
}

}  // namespace weft::bench
