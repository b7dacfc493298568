#include <gmock/gmock.h>

#include "tests/harness/process.h"

namespace weft::testing {
namespace {

TEST(Usage, AMistakeIsNamed) {
  using Case = std::pair<std::vector<std::string>, const char*>;
  for (const auto& [command, words] : std::vector<Case>{
           {{kWeft, "bnech"}, "no command 'bnech'"},
           {{kWeft, "bench", "all-reduce", "-f", "nan"}, "'nan' is not a plain number"},
           {{kWeft, "check", "--expect", "400G"}, "'400G' is not a plain number from 0.001 to 100000"},
           {{kWeft, "tune", "-d", "all"}, "one type"},
           {{kWeft, "topo", "--list-presets", "--format", "json"}, "excludes"}}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(words));
  }
}

TEST(Usage, RunTakesTheCountAsMpirunDoes) {
  EXPECT_EQ(run({kWeft, "run", "-np", "2", "--", "echo", "-np"}).out, "-np\n-np\n");
}

}  // namespace
}  // namespace weft::testing
