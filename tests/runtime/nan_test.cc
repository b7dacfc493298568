// WEFT_CHECK_NAN, on each kind of memory.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/harness/device.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

class NanCheck : public OnEachDevice {
 protected:
  // Element 2 of rank 1's input is `value`. Returns what the call, or waiting for it, has thrown.
  template <class T>
  static std::optional<Error> reduce(const Device& device, weft_dtype type, T value, size_t count = 3) {
    std::vector<T> values(count);
    if (device.comm().rank() == 1) values[count - 1] = value;
    const std::shared_ptr<T> buffer = device.upload(values);
    try {
      check(weft_all_reduce(device.comm().get(), buffer.get(), buffer.get(), count, type, WEFT_SUM,
                            device.stream()));
      device.finish();
    } catch (const Error& error) {
      return error;
    }
    return std::nullopt;
  }

  static void on_ranks(const std::function<void(const Device&)>& body, std::vector<int> hosts = {}) {
    run_job({.ranks = 3,
             .max_blocks = 2,
             .hosts = std::move(hosts),
             .environment = {"WEFT_CHECK_NAN=1", "WEFT_NCCL=0"}},
            [&](Rank& rank) {
              Communicator comm = rank.connect();
              body(Device(comm, GetParam()));
            });
  }

  static void expect_rank_1(const std::optional<Error>& error, size_t element) {
    ASSERT_TRUE(error);
    EXPECT_EQ(error->status(), WEFT_ERROR_NOT_FINITE);
    EXPECT_EQ(error->culprit(), 1);
    EXPECT_THAT(error->what(),
                ::testing::HasSubstr("has a NaN or an infinity at element " + std::to_string(element) + " "));
  }
};
WEFT_ON_EACH_DEVICE(NanCheck);

TEST_P(NanCheck, EveryRankLearnsWhoseInputItWas) {
  on_ranks([](const Device& device) { expect_rank_1(reduce<float>(device, WEFT_FLOAT32, NAN), 2); });
  on_ranks([](const Device& device) {
    expect_rank_1(reduce<double>(device, WEFT_FLOAT64, -HUGE_VAL, 70001), 70000);
  });
  on_ranks([](const Device& device) { expect_rank_1(reduce<uint16_t>(device, WEFT_BFLOAT16, 0x7f80), 2); });
  on_ranks([](const Device& device) { expect_rank_1(reduce<uint16_t>(device, WEFT_FLOAT16, 0x7c01), 2); },
           {0, 1, 1});
}

TEST_P(NanCheck, FiniteValuesAndIntegersPass) {
  on_ranks([](const Device& device) {
    EXPECT_FALSE(reduce(device, WEFT_FLOAT32, std::numeric_limits<float>::max()));
    EXPECT_FALSE(reduce<uint16_t>(device, WEFT_BFLOAT16, 0x7c01));
    EXPECT_FALSE(reduce<int32_t>(device, WEFT_INT32, 0x7fc00000));
  });
}

TEST_P(NanCheck, IsOffUnlessAskedFor) {
  run_job({.max_blocks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    EXPECT_FALSE(reduce<float>(Device(comm, GetParam()), WEFT_FLOAT32, NAN));
  });
}

}  // namespace
}  // namespace weft::testing
