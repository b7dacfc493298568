// Random faults in real jobs, several side by side. A job meets some faults that it must survive, and then
// one that it must explain. SOAK_FAULTS, SOAK_LANES and SOAK_SEED make it a long one.
#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <sstream>

#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

constexpr int kSoakHostTimeout = 5;
constexpr int kSoakSlots = 2;
constexpr int kSoakHosts = 3;

class Tally {
 public:
  void add(const std::string& kind) {
    const std::scoped_lock lock(mutex_);
    ++counts_[kind];
    ++total_;
  }
  int total() const { return total_; }
  void print() const {
    for (const auto& [kind, count] : counts_) fmt::print("{:5} {}\n", count, kind);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, int> counts_;
  std::atomic<int> total_ = 0;
};

// One job. Its number and the seed settle its faults.
class Round {
 public:
  Round(int number, const std::filesystem::path& parent, const Cluster& cluster, Tally& tally)
      : random_(setting("SOAK_SEED", 1) * 1'000'003 + number),
        folder_(parent / fmt::format("round-{}-", number)),
        cluster_(cluster),
        tally_(tally) {
    // In turn, so that a few rounds have every kind.
    constexpr std::array kEndings{"kill", "kill in start-up", "none", "mismatch",        "host cut off",
                                  "stop", "launcher killed",  "kill", "kill in start-up"};
    ending_ = kEndings.at(number % kEndings.size());
    across_hosts_ =
        cluster.refusal().empty() && (ending_ == "host cut off" || ending_ == "none" || below(3) > 0);
    if (!across_hosts_ && ending_ == "host cut off") ending_ = "kill";
    ranks_ = across_hosts_ ? kSoakHosts * kSoakSlots : 4 + below(5);
    victim_ = below(ranks_);
    // A call that waits for a link to come back is rightly subject to its deadline.
    is_impatient_ = ending_ == "stop" || (ending_ != "host cut off" && below(4) == 0);
    goes_on_ = ending_ == "host cut off" || (ending_ != "kill in start-up" && below(4) > 0);
    loses_another_ = goes_on_ && ending_ == "kill" && below(3) == 0;
    survivors_ = ranks_ - (ending_ == "host cut off" ? kSoakSlots : ending_ != "mismatch") - loses_another_;
    std::filesystem::create_directory(folder_);
  }

  void play() {
    const Command command = job_command();
    Process job(command,
                {"WEFT_JOBS_DIR=" + file("jobs"), fmt::format("WEFT_HOST_TIMEOUT={}", kSoakHostTimeout)});
    if (ending_ != "kill in start-up" && has_printed(job, "running", ranks_)) {
      for (int count = (ending_ == "none") + below(4); count > 0; --count) disturb(job);
      EXPECT_EQ(count_of(job.output_so_far(), " blames "), 0) << "a needless death";
      bring_on_ending(job);
    }
    const std::string so_far = job.output_so_far();
    const Outcome outcome = outcome_of(job).value_or(Outcome{-1, so_far, "a hang"});
    if (ending_ == "host cut off") cluster_.mend(victims_host());
    SCOPED_TRACE(fmt::format("{}, ending in {}: {}\n{}{}{}", folder_.string(), ending_,
                             ::testing::PrintToString(command), history_, outcome.out, outcome.err));
    check(outcome);
    EXPECT_TRUE(eventually([&] { return processes_marked(folder_).empty(); })) << "orphans";
    if (ending_ != "none") tally_.add(ending_);
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  std::string file(const char* name) const { return folder_ / name; }
  std::string victims_host() const { return fmt::format("host{}", victim_ / kSoakSlots); }

  Command job_command() {
    Command words{"-n", std::to_string(ranks_)};
    if (goes_on_ || ending_ == "kill in start-up") words.emplace_back("--keep-going");
    words = words + Command{kScenario,
                            "loop",
                            "running=2",
                            "ping=" + file("ping"),
                            fmt::format("victim={}", victim_),
                            fmt::format("count={}", 1 << below(17)),
                            "pace_ms=50",
                            is_impatient_ ? "timeout=4" : "timeout=100"};
    if (ending_ == "none") {
      words.push_back("until=" + file("now"));
    } else if (ending_ == "kill in start-up") {
      words.push_back(fmt::format("init_us={}", below(1 << (14 + below(6)))));
    } else if (goes_on_) {
      words.push_back(fmt::format("survivors={}", survivors_));
    }
    if (ending_ == "kill" || ending_ == "stop" || ending_ == "mismatch")
      words =
          words + Command{"fault=" + ending_, "when=" + file("now"), fmt::format("after_us={}", below(3000))};
    if (loses_another_) {
      words = words + Command{fmt::format("second={}", (victim_ + 1 + below(ranks_ - 1)) % ranks_),
                              fmt::format("second_us={}", below(8000))};
    }
    return across_hosts_ ? weft_run_on(cluster_, words) : Command{kWeft, "run"} + words;
  }

  void disturb(const Process& job) {
    const int kind = below(across_hosts_ && !is_impatient_ ? 7 : 2);
    const Seconds length(0.001 * below(kind >= 4 ? 2500 : 1000 * (kSoakHostTimeout + 2)));
    const char* name = "link flap";
    if (kind == 0) {
      name = "suspension of the hosts";
      suspend(processes_named(folder_, {"weft", "scenario"}, job.pid()), length);
    } else if (kind == 1) {
      name = "suspension of the launcher";
      suspend({job.pid()}, length);
    } else if (kind < 4) {
      name = "launcher outage";
      set_head_reachable(cluster_, false);
      let_pass(length);
      set_head_reachable(cluster_, true);
    } else {
      const std::string host = fmt::format("host{}", below(kSoakHosts));
      cluster_.cut(host);
      let_pass(length);
      cluster_.mend(host);
    }
    history_ += fmt::format("{} for {:.1f} s\n", name, length.count());
    tally_.add(name);
    // Outages with no word in between would add up to one.
    const int step = ++pings_;
    std::ofstream(file("ping")) << std::string(step, '.');
    if (!has_printed(job, fmt::format("pong {}\n", step), ranks_))
      ADD_FAILURE() << folder_ << " stands still";
  }

  // Neither stops nor continues them all at one moment.
  void suspend(std::vector<int> pids, Seconds length) {
    for (const int signal : {SIGSTOP, SIGCONT}) {
      std::ranges::shuffle(pids, random_);
      for (const int pid : pids) {
        ::kill(pid, signal);
        let_pass(Seconds(0.001 * below(30)));
      }
      if (signal == SIGSTOP) let_pass(length);
    }
  }

  void bring_on_ending(const Process& job) const {
    if (ending_ == "host cut off") return cluster_.cut(victims_host());
    if (ending_ == "launcher killed") return void(::kill(job.pid(), SIGKILL));
    std::ofstream(file("now")) << "";
  }

  // A rank that finds a wrong sum exits without a word, so it is missing from these counts.
  void check(const Outcome& outcome) const {
    if (ending_ == "launcher killed") {
      EXPECT_EQ(outcome.status, 128 + SIGKILL);
      return;
    }
    const bool finishes = ending_ == "none" || goes_on_;
    const int left = ending_ == "none" ? ranks_ : survivors_;
    EXPECT_EQ(outcome.status, finishes ? 0 : ending_.starts_with("kill") ? 128 + SIGKILL : 1);
    EXPECT_EQ(count_of(outcome.out, fmt::format("finished among {}\n", left)), finishes ? left : 0);
    if (ending_ == "none") {
      EXPECT_EQ(count_of(outcome.err, "verdict"), 0);
      return;
    }
    const int culprit = ending_ == "host cut off" ? victim_ / kSoakSlots * kSoakSlots : victim_;
    EXPECT_EQ(count_of(outcome.out, fmt::format(" blames {} ", culprit)), survivors_ + loses_another_);
    std::istringstream lines(outcome.err);
    for (std::string line; std::getline(lines, line) && !loses_another_;) {
      if (count_of(line, "verdict: ") == 0) continue;
      EXPECT_THAT(line, HasSubstr(fmt::format("rank {} ", culprit)));
    }
  }

  std::mt19937 random_;
  std::filesystem::path folder_;
  const Cluster& cluster_;
  Tally& tally_;
  std::string ending_;
  std::string history_;
  bool across_hosts_ = false;
  bool is_impatient_ = false;
  bool goes_on_ = false;
  bool loses_another_ = false;
  int pings_ = 0;
  int ranks_ = 0;
  int victim_ = 0;
  int survivors_ = 0;
};

// Other tests' come and go meanwhile.
std::set<std::string> shared_segments() {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
    if (count_of(entry.path(), "weft") + count_of(entry.path(), "ucx") > 0) names.insert(entry.path());
  }
  return names;
}

using Soak = JobTest;

// Where the machine allows no pretend hosts, all jobs run on one.
TEST_F(Soak, NoHangWrongSumWrongCulpritOrNeedlessDeath) {
  const std::set<std::string> segments = shared_segments();
  const int faults = setting("SOAK_FAULTS", 16);
  Tally tally;
  std::atomic<int> rounds = 0;
  {
    std::vector<std::jthread> lanes(setting("SOAK_LANES", faults < 100 ? 4 : 8));
    for (std::jthread& lane : lanes) {
      lane = std::jthread([&] {
        const Cluster cluster({.hosts = kSoakHosts, .slots = kSoakSlots});
        while (tally.total() < faults) Round(rounds++, folder, cluster, tally).play();
      });
    }
  }
  fmt::print("{} faults in {} jobs\n", tally.total(), rounds.load());
  tally.print();
  EXPECT_TRUE(eventually([&] { return std::ranges::includes(segments, shared_segments()); }));
}

}  // namespace
}  // namespace weft::testing
