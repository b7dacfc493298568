// The main function of every test program. With SKIPS_FAIL=1, a test that is skipped fails, so that a run on
// a machine that should have everything cannot pass by doing nothing.
#include <gmock/gmock.h>

namespace {

class FailSkips final : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped()) ADD_FAILURE() << "the test was skipped, and SKIPS_FAIL is set";
  }
};

}  // namespace

int main(int argc, char** argv) {
  ::setenv("XDG_STATE_HOME", WEFT_TEST_STATE,
           1);  // also without ctest, keep off the user's saved tuning tables
  testing::InitGoogleMock(&argc, argv);
  if (const char* const fails = std::getenv("SKIPS_FAIL"); fails != nullptr && *fails == '1')
    testing::UnitTest::GetInstance()->listeners().Append(new FailSkips);
  return RUN_ALL_TESTS();
}
