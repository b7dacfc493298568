// One all-reduce with a residual and an RMSNorm, checked bit for bit against a plain reference.
#pragma once

#include <weft/fused.h>

#include <array>
#include <bit>

#include "tests/harness/device.h"
#include "tests/harness/floats.h"

namespace weft::testing {

struct NormCase {
  size_t tokens = 3;
  size_t hidden = 384;
  DataType type = DataType::bfloat16;
  bool has_residual = true;
  bool adds_one = false;
  bool casts = false;
  bool in_place = false;
  size_t skew = 0;  // elements before each array
};

inline float tree_sum(std::span<const float> values) {
  if (values.size() == 1) return values[0];
  const size_t left = std::bit_floor(values.size() - 1);
  return tree_sum(values.first(left)) + tree_sum(values.subspan(left));
}

class CheckedNorm {
 public:
  using Bytes = reference::Bytes;

  CheckedNorm(const Device& device, const NormCase& shape)
      : device_(device),
        shape_(shape),
        count_(shape.tokens * shape.hidden),
        groups_((shape.hidden + 127) / 128) {
    std::byte* const in = upload(values(count_, device.comm().rank()));
    std::byte* const residual = upload(values(count_, kResidualSeed));
    args = {.struct_size = sizeof args,
            .in = in,
            .residual = shape.has_residual ? residual : nullptr,
            .weight = upload(values(shape.hidden, kWeightSeed)),
            .normed = shape.in_place && !shape.casts ? in : upload(values(count_, 0)),
            .new_residual = shape.in_place ? residual : upload(values(count_, 0)),
            .tokens = shape.tokens,
            .hidden = shape.hidden,
            .dtype = static_cast<weft_dtype>(shape.type),
            .epsilon = 1e-5F,
            .adds_one = shape.adds_one};
    if (shape.casts)
      args.scales = reinterpret_cast<float*>(
          memory_.emplace_back(device.allocate(4 * shape.tokens * groups_ + 4)).get());
  }

  void issue() const { check(weft_all_reduce_rms_norm(device_.comm().get(), &args, device_.stream())); }
  void run() const {
    issue();
    device_.finish();
  }
  void run_and_check() const {
    run();
    check_results();
  }

  void check_results() const {
    SCOPED_TRACE(::testing::Message()
                 << shape_.tokens << " x " << shape_.hidden << " of " << name_of(shape_.type));
    const Bytes residual = expected_residual();
    EXPECT_TRUE(download(args.new_residual, residual.size()) == residual);
    const Bytes normed = normalise(residual);
    if (shape_.casts) return check_cast(decode_all(shape_.type, normed));
    EXPECT_TRUE(download(args.normed, normed.size()) == normed);
  }

  weft_rms_norm_args args{};

 private:
  static constexpr unsigned kResidualSeed = 1000;
  static constexpr unsigned kWeightSeed = 1001;

  Bytes values(size_t count, unsigned seed) const {
    return encode_all(shape_.type, random_values(count, seed));
  }
  std::byte* upload(const Bytes& bytes) {
    const size_t skew = shape_.skew * size_of(shape_.type);
    std::byte* const array = memory_.emplace_back(device_.allocate(bytes.size() + skew + 1)).get() + skew;
    if (!bytes.empty()) device_.copy(array, bytes.data(), bytes.size());
    return array;
  }
  Bytes download(const void* from, size_t bytes) const {
    return bytes == 0 ? Bytes() : device_.download(static_cast<const std::byte*>(from), bytes);
  }

  Bytes expected_residual() const {
    std::vector<Bytes> inputs(device_.comm().size());
    for (unsigned rank = 0; rank < inputs.size(); ++rank) inputs[rank] = values(count_, rank);
    Bytes sum = reference::reduce(shape_.type, ReduceOp::sum, inputs, {});
    if (!shape_.has_residual) return sum;
    return reference::reduce(shape_.type, ReduceOp::sum, std::array{sum, values(count_, kResidualSeed)}, {});
  }

  Bytes normalise(const Bytes& residual) const {
    std::vector<double> all = decode_all(shape_.type, residual);
    const std::vector<double> weights = decode_all(shape_.type, values(shape_.hidden, kWeightSeed));
    std::vector<float> squares(shape_.hidden);
    for (size_t first = 0; first < count_; first += shape_.hidden) {
      const std::span row(&all[first], shape_.hidden);
      std::ranges::transform(row, squares.begin(), [](float value) { return value * value; });
      const float inverse = 1 / std::sqrt(tree_sum(squares) / static_cast<float>(row.size()) + args.epsilon);
      for (size_t at = 0; at < row.size(); ++at) {
        const auto weight = static_cast<float>(weights[at]);
        row[at] = static_cast<float>(row[at]) * inverse * (shape_.adds_one ? 1 + weight : weight);
      }
    }
    return encode_all(shape_.type, all);
  }

  void check_cast(std::vector<double> normed) const {
    std::vector<float> scales;
    for (size_t first = 0; first < count_;) {
      const std::span group(&normed[first], std::min<size_t>(128, shape_.hidden - first % shape_.hidden));
      float largest = 1e-4F;
      for (const double value : group) largest = std::max(largest, std::abs(static_cast<float>(value)));
      for (double& value : group) value = static_cast<float>(value) * (448 / largest);
      scales.push_back(largest / 448);
      first += group.size();
    }
    EXPECT_EQ(device_.download(args.scales, scales.size()), scales);
    EXPECT_TRUE(download(args.normed, count_) == encode_all(DataType::float8_e4m3, normed));
  }

  const Device& device_;
  NormCase shape_;
  size_t count_;
  size_t groups_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

}  // namespace weft::testing
