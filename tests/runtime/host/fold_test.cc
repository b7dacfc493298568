#include "runtime/host/simd/fold.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <functional>
#include <random>

#include "runtime/host/simd/copy.h"
#include "tools/bench/reference.h"

namespace weft::host {
namespace {

using reference::Bytes;

constexpr DataType kNarrowFloats[] = {DataType::float16, DataType::bfloat16, DataType::float8_e4m3,
                                      DataType::float8_e5m2};

void for_each_target(const std::function<void()>& check) {
#ifdef HWY_COMPILE_ONLY_STATIC
  check();
#else
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    hwy::GetChosenTarget().Update(targets);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
#endif
}

Bytes fold_all(DataType type, ReduceOp op, const std::vector<Bytes>& inputs,
               const std::vector<double>& factors) {
  std::vector<const std::byte*> sources;
  sources.reserve(inputs.size());
  for (const Bytes& input : inputs) sources.push_back(input.data());
  Bytes out(inputs.front().size());
  fold({type, op, sources, factors.data()}, out.data(), out.size());
  return out;
}

void expect_as_reference(DataType type, ReduceOp op, const std::vector<Bytes>& inputs,
                         const std::vector<double>& factors = {}) {
  const Bytes expected = reference::reduce(type, op, inputs, factors);
  for_each_target([&] {
    const Bytes actual = fold_all(type, op, inputs, factors);
    if (actual == expected) return;
    const size_t index = (std::ranges::mismatch(actual, expected).in1 - actual.begin()) / size_of(type);
    ADD_FAILURE() << fmt::format("{} of {} {} on {}: element {} is {:#x}, not {:#x}", name_of(op),
                                 inputs.size(), name_of(type), simd_target_name(), index,
                                 reference::element(actual, type, index),
                                 reference::element(expected, type, index));
  });
}

Bytes generate(DataType type, size_t count, const std::function<uint64_t(size_t)>& bits) {
  Bytes data(count * size_of(type));
  for (size_t index = 0; index < count; ++index) reference::set_element(data, type, index, bits(index));
  return data;
}

uint64_t sum_of(DataType type, const std::vector<double>& values) {
  std::vector<Bytes> inputs;
  inputs.reserve(values.size());
  for (const double value : values) {
    inputs.push_back(generate(type, 64, [&](size_t) { return reference::encode(type, value); }));
  }
  return reference::element(fold_all(type, ReduceOp::sum, inputs, {}), type, 0);
}

TEST(Fold, UsesSimd) {
#ifdef __aarch64__
  EXPECT_STREQ(simd_target_name(), "NEON");
#else
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this processor has no AVX2";
  EXPECT_TRUE(std::string_view(simd_target_name()).starts_with("AVX"));
#endif
}

// These values are worked out from the formats' definitions, so they check the reference too.
TEST(Fold, RoundsOnceToNearestEven) {
  for_each_target([] {
    EXPECT_EQ(sum_of(DataType::bfloat16, {256, 1}), 0x4380);
    EXPECT_EQ(sum_of(DataType::bfloat16, {256, 3}), 0x4382);
    EXPECT_EQ(sum_of(DataType::bfloat16, {256, 1, 0.5}), 0x4381);
    EXPECT_EQ(sum_of(DataType::float16, {2048, 1}), 0x6800);
    EXPECT_EQ(sum_of(DataType::float16, {2048, 3}), 0x6802);
  });
}

TEST(Fold, OverflowsAsEachFormatDefines) {
  for_each_target([] {
    EXPECT_EQ(sum_of(DataType::float16, {65504, 15}), 0x7bff);
    EXPECT_EQ(sum_of(DataType::float16, {65504, 16}), 0x7c00);
    EXPECT_EQ(sum_of(DataType::float16, {65504, 65504, -65504}), 0x7bff);
    EXPECT_EQ(sum_of(DataType::float8_e4m3, {-448, -448}), 0xfe);
    EXPECT_EQ(sum_of(DataType::float8_e5m2, {57344, 57344}), 0x7b);
    EXPECT_EQ(sum_of(DataType::float8_e5m2, {INFINITY, 1}), 0x7c);
    EXPECT_EQ(sum_of(DataType::float32, {INFINITY, -INFINITY}), 0x7fffffff);
  });
}

TEST(Fold, FollowsTheTree) {
  // ((big + 1) + (-big + 1)) + 1: the first 1 is swallowed, and the second is not.
  EXPECT_EQ(sum_of(DataType::float32, {0x1p24, 1, -0x1p24, 1, 1}), reference::encode(DataType::float32, 2));
}

TEST(Fold, MeetsEveryNarrowValueWithEveryKindOfPartner) {
  for (const DataType type : kNarrowFloats) {
    const size_t values = size_t{1} << 8 * size_of(type);
    std::mt19937 random(1);
    const Bytes all = generate(type, 1 << 16, [&](size_t index) { return index % values; });
    const Bytes partners = generate(type, 1 << 16, [&](size_t index) {
      return values == 256 ? index / 256 : (index + random() % 4096) % values;  // near, so that sums tie
    });
    for (const ReduceOp op :
         {ReduceOp::sum, ReduceOp::product, ReduceOp::min, ReduceOp::max, ReduceOp::average}) {
      expect_as_reference(type, op, {all, partners});
    }
  }
}

TEST(Fold, OrdersZerosAndPassesOnNans) {
  constexpr double kSpecial[] = {0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY, 1, -1, 0x1p-149, 0x1p-1074};
  for (const DataType type : {DataType::float32, DataType::float64}) {
    const Bytes left =
        generate(type, 100, [&](size_t i) { return reference::encode(type, kSpecial[i % 10]); });
    const Bytes right =
        generate(type, 100, [&](size_t i) { return reference::encode(type, kSpecial[i / 10]); });
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::product, ReduceOp::min, ReduceOp::max}) {
      expect_as_reference(type, op, {left, right});
    }
  }
}

TEST(Fold, MatchesTheReferenceOnRandomBits) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 6 * kDataTypeCount * kReduceOpCount; ++round) {
    const auto type = static_cast<DataType>(round % kDataTypeCount);
    const auto op = static_cast<ReduceOp>(round / kDataTypeCount % kReduceOpCount);
    if (is_bitwise(op) && is_floating(type)) continue;
    const size_t count = random() % 150;
    std::vector<Bytes> inputs(2 + random() % (round % 2 == 0 ? 9 : 70));
    std::vector<double> factors;
    for (Bytes& input : inputs) {
      input = generate(type, count, [&](size_t) { return random(); });
      factors.push_back((static_cast<double>(random() % 9) - 4) / (is_floating(type) ? 3 : 1));
    }
    expect_as_reference(type, op, inputs, factors);
  }
}

TEST(Fold, IgnoresAndRestoresTheCallersRoundingMode) {
  const std::vector inputs{generate(DataType::float32, 64, [](size_t) { return 0x4b800000; }),  // 2^24
                           generate(DataType::float32, 64, [](size_t) { return 0x3f800000; })};
  std::fesetround(FE_UPWARD);
  const Bytes sums = fold_all(DataType::float32, ReduceOp::sum, inputs, {});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sums, inputs[0]);
}

TEST(Fold, CopiesToAnyAddress) {
  const Bytes from = generate(DataType::uint8, 1000, [](size_t index) { return index % 251 + 1; });
  for_each_target([&] {
    for (size_t offset = 0; offset < 70; ++offset) {
      Bytes to(1100);
      Bytes expected(1100);
      copy_streaming(&to[offset], from.data(), 13 * offset);
      finish_streaming();
      std::copy_n(from.data(), 13 * offset, &expected[offset]);
      ASSERT_EQ(to, expected) << offset;
      std::ranges::fill(to, std::byte{});
      copy_to_shared(&to[offset], from.data(), 13 * offset);
      ASSERT_EQ(to, expected) << offset;
    }
  });
}

TEST(Fold, EmptiesAndFillsACellWithPartsOfAnyLength) {
  std::mt19937 random(3);
  const auto noise = [&] { return generate(DataType::uint8, 3000, [&](size_t) { return random(); }); };
  for_each_target([&] {
    for (int round = 0; round < 100; ++round) {
      const size_t offset = random() % 70;
      const size_t taken = round % 5 == 0 ? 0 : random() % 2900;
      const size_t put = round % 7 == 0 ? 0 : random() % 2900;
      const Bytes in = noise();
      Bytes cell = noise();
      Bytes out = noise();
      Bytes expected_cell = cell;
      Bytes expected_out = out;
      std::copy_n(cell.data(), taken, &expected_out[offset]);
      std::copy_n(&in[offset], put, expected_cell.data());
      const CellTurn turn{cell.data(), {&out[offset], taken}, {&in[offset], put}};
      empty_and_fill({&turn, 1}, round % 2 == 0);
      finish_streaming();
      ASSERT_EQ(out, expected_out) << round;
      ASSERT_EQ(cell, expected_cell) << round;
    }
  });
}

TEST(Fold, ReachesEachOutputWhereverItLies) {
  constexpr DataType kType = DataType::bfloat16;
  std::mt19937 random(4);
  for_each_target([&] {
    for (int round = 0; round < 60; ++round) {
      const size_t count = random() % 1500;
      std::vector<Bytes> inputs(2 + random() % 9);
      for (Bytes& input : inputs) input = generate(kType, count, [&](size_t) { return random(); });
      const Bytes sums = reference::reduce(kType, ReduceOp::sum, inputs, {});

      std::vector rooms(inputs.size(), Bytes(sums.size() + 128));
      std::vector expected = rooms;
      std::vector<const std::byte*> sources;
      std::vector<std::byte*> outputs;
      for (size_t rank = 0; rank < inputs.size(); ++rank) {
        const size_t offset = 2 * (random() % 32);
        const bool in_place = random() % 2 == 0;
        outputs.push_back(&rooms[rank][offset]);
        sources.push_back(in_place ? outputs.back() : inputs[rank].data());
        if (in_place) std::ranges::copy(inputs[rank], outputs.back());
        std::ranges::copy(sums, &expected[rank][offset]);
      }
      fold_to_each({kType, ReduceOp::sum, sources, nullptr}, outputs.data(), sums.size(), round % 2 == 0);
      finish_streaming();
      ASSERT_EQ(rooms, expected) << round;
    }
  });
}

}  // namespace
}  // namespace weft::host
