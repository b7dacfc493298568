#include "tools/bench/norm.h"

#include <fmt/format.h>
#include <weft/fused.h>

#include "collectives/moe/fp8.h"
#include "tools/bench/algorithms.h"
#include "tools/bench/layer.h"

namespace weft::bench {
namespace {

// Small whole numbers, so that the sums are exact. Only a few ranks have any.
float input_at(int rank, size_t index) {
  return rank < 16 ? static_cast<float>((index % 4099 + rank) % 7) - 3 : 0;
}
float residual_at(size_t index) { return static_cast<float>(index % 13); }
float weight_at(size_t index) { return 1 + static_cast<float>(index % 3) / 2; }

template <class T>
class NormLayer {
 public:
  NormLayer(Communicator& comm, Bed& bed, const NormShape& shape, size_t tokens, BufferKind buffers)
      : comm_(comm),
        arrays_(bed),
        count_(tokens * shape.hidden),
        groups_(divide_up(shape.hidden, moe::kValuesOfAScale)) {
    args_ = {.struct_size = sizeof args_,
             .in = arrays_.upload(values(count_, [&](size_t index) { return input_at(comm.rank(), index); }),
                                  buffers),
             .residual = arrays_.upload(values(count_, residual_at)),
             .weight = arrays_.upload(values(shape.hidden, weight_at)),
             .normed = arrays_.allocate<T>(count_, buffers),
             .new_residual = arrays_.allocate<T>(count_),
             .tokens = tokens,
             .hidden = static_cast<size_t>(shape.hidden),
             .dtype = static_cast<weft_dtype>(shape.type),
             .epsilon = 1e-6F,
             .scales = shape.casts ? arrays_.allocate<float>(tokens * groups_) : nullptr};
  }

  void fused(void* stream) const { check(weft_all_reduce_rms_norm(comm_.get(), &args_, stream)); }
  void plain(void* stream) const {
    check(weft_all_reduce(comm_.get(), args_.in, args_.normed, count_, args_.dtype, WEFT_SUM, stream));
  }

  uint64_t count_wrong() const {
    const std::vector<T> residuals = arrays_.download<T>(args_.new_residual, count_);
    const std::vector<float> normed = download_normed();
    const double tolerance = args_.scales != nullptr ? 1.0 / 14 : sizeof(T) == 2 ? 1.0 / 200 : 1e-5;
    std::vector<double> row(args_.hidden);
    uint64_t wrong = 0;
    for (size_t first = 0; first < count_; first += row.size()) {
      double squares = 0;
      for (size_t at = 0; at < row.size(); ++at) {
        row[at] = residual_at(first + at);
        for (int rank = 0; rank < comm_.size(); ++rank) row[at] += input_at(rank, first + at);
        squares += row[at] * row[at];
      }
      const double rms = std::sqrt(squares / static_cast<double>(row.size()) + args_.epsilon);
      for (size_t at = 0; at < row.size(); ++at) {
        const double expected = row[at] / rms * weight_at(at);
        wrong += widen(residuals[first + at]) != row[at] ||
                 !(std::abs(normed[first + at] - expected) <= tolerance * std::abs(expected));
      }
    }
    return wrong;
  }

 private:
  static std::vector<T> values(size_t count, const auto& value_at) {
    std::vector<T> all(count);
    for (size_t index = 0; index < count; ++index) all[index] = narrow<T>(value_at(index));
    return all;
  }

  std::vector<float> download_normed() const {
    std::vector<float> normed(count_);
    if (args_.scales == nullptr) {
      std::ranges::transform(arrays_.download<T>(args_.normed, count_), normed.begin(), widen<T>);
      return normed;
    }
    const auto cast = arrays_.download<Float8E4M3>(args_.normed, count_);
    const auto scales = arrays_.download<float>(args_.scales, args_.tokens * groups_);
    for (size_t at = 0; at < count_; ++at)
      normed[at] =
          widen(cast[at]) * scales[at / args_.hidden * groups_ + at % args_.hidden / moe::kValuesOfAScale];
    return normed;
  }

  Communicator& comm_;
  BedArrays arrays_;
  size_t count_;
  size_t groups_;  // of a row, each with a scale
  weft_rms_norm_args args_{};
};

template <class T>
nlohmann::ordered_json measure_norm(Communicator& comm, Bed& bed, const NormShape& shape, size_t tokens,
                                    BufferKind buffers, const Method& method) {
  const NormLayer<T> layer(comm, bed, shape, tokens, buffers);
  const double plain_us = median_us(comm, bed, method, [&](void* stream) { layer.plain(stream); });
  const double fused_us = median_us(comm, bed, method, [&](void* stream) { layer.fused(stream); });
  std::array wrong{method.checks > 0 ? layer.count_wrong() : 0};
  comm.all_reduce(wrong);
  const Collective call{.count = tokens * shape.hidden,
                        .root = shape.hidden,
                        .kind = CollectiveKind::all_reduce,
                        .type = shape.type,
                        .precision = {.is_exact = true}};
  return {{"tokens", tokens},
          {"fused_us", fused_us},
          {"all_reduce_us", plain_us},
          {"fused_algorithm", planner_of(comm, bed.memory()).choose(call).name},
          {"wrong", method.checks > 0 ? nlohmann::ordered_json(wrong[0]) : nullptr}};
}

}  // namespace

bool bench_norm(Communicator& comm, Bed& bed, const NormShape& shape, BufferKind buffers,
                const Method& method, Format format) {
  const auto measure = shape.type == DataType::bfloat16  ? measure_norm<BFloat16>
                       : shape.type == DataType::float16 ? measure_norm<Float16>
                                                         : measure_norm<float>;
  return report_layers(
      comm, bed, "all-reduce-norm",
      fmt::format("hidden {} of {}{}", shape.hidden, name_of(shape.type), shape.casts ? ", cast to FP8" : ""),
      format, shape.tokens.size(),
      [&](size_t index) { return measure(comm, bed, shape, shape.tokens[index], buffers, method); });
}

}  // namespace weft::bench
