#include "tests/harness/device.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

TEST_F(OnGpu, TheExampleAllReducesOnAStreamAndInAGraph) {
  const char* const example = WEFT_BIN_DIR "/cuda_all_reduce";
  const Outcome outcome = run({kWeft, "run", "-n", "3", "--", example});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "step 0: every sum is 3\nstep 1: every sum is 6\nstep 2: every sum is 9\n");
}

}  // namespace
}  // namespace weft::testing
