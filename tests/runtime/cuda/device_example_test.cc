// The tutorial's kernel is compiled as any program's is, so only a real GPU can run it.
#include <gmock/gmock.h>

#include "tests/harness/device.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

class DeviceExample : public OnGpu {};

TEST_F(DeviceExample, MultipliesAndScatters) {
  const char* const example = WEFT_BIN_DIR "/matmul_reduce_scatter";
  const Outcome outcome = run({kWeft, "run", "-n", "3", "--", example});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("rank 2: 0 of 8192 values are wrong"));
}

}  // namespace
}  // namespace weft::testing
