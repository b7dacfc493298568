#include "bindings/nccl/scalar.h"

#include <gmock/gmock.h>
#include <weft/weft.h>

#include <array>

#include "collectives/narrow_float.h"

namespace weft::nccl_front {
namespace {

template <class Float>
void expect_every_value(Type type) {
  for (unsigned bits = 0; bits < 1U << (8 * sizeof(Float)); ++bits) {
    const Float value{static_cast<decltype(Float::bits)>(bits)};
    ASSERT_THAT(read_factor(&value, type).value_or(0), ::testing::NanSensitiveDoubleEq(value.to_float()))
        << bits;
  }
}

TEST(NcclScalars, AreReadExactlyOrNotAtAll) {
  expect_every_value<Float16>(WEFT_FLOAT16);
  expect_every_value<BFloat16>(WEFT_BFLOAT16);
  expect_every_value<Float8E4M3>(WEFT_FLOAT8_E4M3);
  expect_every_value<Float8E5M2>(WEFT_FLOAT8_E5M2);
  const std::array<uint64_t, 2> wide{~uint64_t{0}, (uint64_t{1} << 53) + 1};
  EXPECT_EQ(read_factor(wide.data(), WEFT_UINT64), -1.0);
  EXPECT_EQ(read_factor(&wide[1], WEFT_UINT64), std::nullopt);
}

}  // namespace
}  // namespace weft::nccl_front
