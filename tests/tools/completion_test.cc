#include <gmock/gmock.h>

#include <regex>
#include <set>
#include <sstream>

#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

// The first line of the answer, and then the candidates.
std::vector<std::string> completions(std::vector<std::string> words) {
  words.insert(words.begin(), {kWeft, "__complete"});
  const Outcome outcome = run(words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::vector<std::string> answer;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) answer.push_back(line.substr(0, line.find('\t')));
  return answer;
}

std::set<std::string> candidates(const std::vector<std::string>& words) {
  const std::vector<std::string> answer = completions(words);
  EXPECT_EQ(answer.at(0), "words");
  return {answer.begin() + 1, answer.end()};
}

TEST(Completion, OffersTheOptionsThatEachHelpLists) {
  const std::set<std::string> commands = candidates({""});
  EXPECT_THAT(commands, IsSupersetOf({"run", "bench", "topo", "completion"}));
  EXPECT_FALSE(commands.contains("agent"));
  const std::regex name("(?:\n {2,6}|,|\n  -\\w, )(--?[a-zA-Z][\\w-]*)");
  for (const std::string& command : commands) {
    const std::string help = run({kWeft, command, "--help"}).out;
    std::set<std::string> listed;
    for (std::sregex_iterator match(help.begin(), help.end(), name), end; match != end; ++match)
      listed.insert((*match)[1]);
    EXPECT_THAT(candidates({command, "-"}), IsSupersetOf(listed)) << command;
    EXPECT_TRUE(listed.contains("-h")) << help;
  }
}

TEST(Completion, EveryCollectiveThatItOffersCanBePlanned) {
  const std::set<std::string> names = candidates({"plan", ""});
  EXPECT_THAT(names, IsSupersetOf({"all-reduce", "barrier", "send-recv", "moe"}));
  for (const std::string& name : names) {
    std::vector<std::string> command{kWeft, "plan", name, "--preset", "dgx-h100", "--ranks", "2"};
    if (name == "send-recv") command.emplace_back("--bytes=1M");
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
}

TEST(Completion, KnowsWhatEachWordIsFor) {
  EXPECT_THAT(completions({"bench", "-n", "5", "--in-place", "bar"}), ElementsAre("words", "barrier"));
  EXPECT_THAT(completions({"bench", "barrier", "bar"}), ElementsAre("words"));
  EXPECT_THAT(completions({"bench", "-n", ""}), ElementsAre("words"));
  EXPECT_THAT(completions({"plan", "--wire", ""}), ElementsAre("words", "bfloat16", "int8", "plain"));
  EXPECT_THAT(completions({"info", "--format="}), ElementsAre("words", "--format=json", "--format=text"));
  EXPECT_THAT(completions({"completion", ""}), ElementsAre("words", "bash", "fish", "zsh"));
  EXPECT_THAT(completions({"topo", "--from", ""}), ElementsAre("files"));
  EXPECT_THAT(completions({"topo", "--preset", "x"}), ElementsAre("words"));
}

TEST(Completion, LeavesAProgramsWordsToTheShell) {
  EXPECT_THAT(completions({"run", "-np", "2", ""}), ElementsAre("program 4"));
  EXPECT_THAT(completions({"run", "--tag-output", "python", "--bi"}), ElementsAre("program 3"));
  EXPECT_THAT(completions({"run", "--", "python", "--", "-"}), ElementsAre("program 3"));
}

TEST(Completion, AnswersNonsenseWithNothing) {
  EXPECT_THAT(completions({"bench", "--no-such=", "--=", "-", "--", "--nor-this=x"}), ElementsAre("words"));
  EXPECT_THAT(completions({"bnech", "x"}), ElementsAre("words"));
  EXPECT_EQ(run({kWeft, "completion", "tcsh"}).status, 2);
}

}  // namespace
}  // namespace weft::testing
