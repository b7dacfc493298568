// Processes that are short of something.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <fstream>

#include "runtime/comm/join.h"
#include "runtime/host/exchange.h"
#include "support/log.h"
#include "support/units.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    ::getrlimit(resource, &saved_);
    const rlimit lowered{value, saved_.rlim_max};
    ::setrlimit(resource, &lowered);
  }
  Limit(const Limit&) = delete;
  Limit& operator=(const Limit&) = delete;
  ~Limit() { ::setrlimit(resource_, &saved_); }

 private:
  int resource_;
  rlimit saved_{};
};

rlim_t open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                       std::filesystem::directory_iterator());
}

// The limit under which just that many more can be opened, whichever the process has inherited.
rlim_t limit_that_leaves(int spare) {
  int limit = 0;
  while (::fcntl(limit, F_GETFD) >= 0 || spare-- > 0) ++limit;
  return limit;
}

rlim_t address_space() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

void use_everything(Communicator& world) {
  Communicator comm = world.split(0);
  Buffer<int> data = comm.allocate<int>(kMiB);
  Request request;
  comm.all_reduce(data, WEFT_SUM, request.async());
  request.wait();
  comm.barrier();
}

// Rank 1 has the limit that `value` gives for each step. Every rank must succeed, or fail with the limit's
// name. The first step must be too little, and the last enough.
void sweep(const std::vector<int>& hosts, int resource, const char* flag, int steps,
           const std::function<rlim_t(int)>& value) {
  for (int step = 0; step < steps; ++step) {
    SCOPED_TRACE(fmt::format("step {} on {} hosts", step, hosts.empty() ? 1 : 2));
    run_job({.ranks = 3, .timeout_seconds = 30, .hosts = hosts}, [&](Rank& rank) {
      std::optional<Communicator> comm;
      std::optional<Limit> limit;
      if (rank.index() == 1) limit.emplace(resource, value(step));
      try {
        use_everything(comm.emplace(rank.options()));
        limit.reset();
        EXPECT_GT(step, 0);
      } catch (const Error& error) {
        limit.reset();
        EXPECT_THAT(error.what(), HasSubstr(flag));
        EXPECT_LT(step, steps - 1) << error.what();
      }
      rank.meet("ended");
    });
  }
}

TEST(Limits, OnDescriptorsFailEveryRankByName) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UndefinedBehaviorSanitizer needs a pipe of its own to check a virtual call";
#endif
  sweep({}, RLIMIT_NOFILE, "ulimit -n", 28, limit_that_leaves);
  sweep({0, 0, 1}, RLIMIT_NOFILE, "ulimit -n", 10,
        [](int step) { return limit_that_leaves(step < 9 ? 6 * step : 200); });
}

TEST(Limits, OnFileSizeFailEveryRankByName) {
  for (const std::vector<int>& hosts : {std::vector<int>{}, {0, 0, 1}, {0, 1, 1}}) {
    // The first rank of a host makes its shared memory, so all but the smallest limits are for {0, 1, 1}.
    sweep(hosts, RLIMIT_FSIZE, "ulimit -f", 6, [](int step) { return kKiB << 4 * step; });
  }
}

TEST(Limits, OnAddressSpaceFailEveryRankByName) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer ends a process that runs out of address space";
#endif
  sweep({}, RLIMIT_AS, "ulimit -v", 30,
        [](int step) { return address_space() + (step < 29 ? (1 + 6 * step) * kMiB : 4 * kGiB); });
  sweep({0, 0, 1}, RLIMIT_AS, "ulimit -v", 12,
        [](int step) { return address_space() + (step < 11 ? (1 + 25 * step) * kMiB : 4 * kGiB); });
}

// Root has no limit on threads, but no stack of this size can be had either.
void forbid_threads() {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, size_t{1} << 60);
  ::pthread_setattr_default_np(&attributes);
}

TEST(Limits, OnThreadsFailEveryRankByName) {
  using Case = std::pair<bool, std::vector<int>>;
  for (const Case& each : {Case{true, {}}, Case{false, {}}, Case{true, {0, 1, 0}}, Case{false, {0, 1, 0}}}) {
    const bool at_start = each.first;
    run_job({.ranks = 3, .timeout_seconds = 30, .hosts = each.second}, [&](Rank& rank) {
      std::optional<Communicator> comm;
      const Error error = error_of([&] {
        if (rank.index() == 1 && at_start) forbid_threads();
        comm = rank.connect();
        if (rank.index() == 1) forbid_threads();
        Request request;
        comm->barrier(request.async());
        request.wait();
      });
      EXPECT_EQ(error.culprit(), 1);
      EXPECT_THAT(error.what(), HasSubstr("ulimit -u"));
      rank.meet("ended");
    });
  }
}

TEST(Limits, ACommunicatorKeepsOneDescriptor) {
  run_job({.ranks = 8}, [](Rank& rank) {
    Communicator world = rank.connect();
    const rlim_t before = open_files();
    std::deque<Communicator> parts;
    for (int count = 0; count < 10; ++count) parts.emplace_back(world.split(0)).allocate<int>(1);
    EXPECT_EQ(open_files(), before + parts.size());
    world.barrier();
  });
}

TEST(Limits, NoSocketTakesThePlaceOfAClosedStandardStream) {
  run_job({.ranks = 3, .hosts = {0, 0, 1}}, [](Rank& rank) {
    const std::array streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    const FileDescriptor output(::dup(STDOUT_FILENO));
    for (const int fd : streams) ::close(fd);
    Communicator comm = rank.connect();
    std::vector<bool> are_devices;
    for (const int fd : streams) {
      struct stat status{};
      are_devices.push_back(::fstat(fd, &status) == 0 && S_ISCHR(status.st_mode));
    }
    ::dup2(output.get(), STDOUT_FILENO);
    EXPECT_THAT(are_devices, Each(true));
    warn("into the void");
    comm.barrier();
  });
}

TEST(Limits, AWarningThatCannotBeWrittenRaisesNoSignal) {
  run_job({.ranks = 1}, [](Rank&) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe(ends.data()), 0);
    ::close(ends[0]);
    ::dup2(ends[1], STDERR_FILENO);
    warn("to a pipe without a reader");
    ::dup2(create_memory_file("full").get(), STDERR_FILENO);
    const Limit limit(RLIMIT_FSIZE, 0);
    warn("to a file at its limit");
  });  // the job expects the rank to exit with 0
}

// Counts the looks at transfers that stand behind others.
class CountedExchange final : public host::Exchange {
 public:
  struct Tally {
    size_t finished = 0;
    size_t looks_out_of_turn = 0;
  };

  CountedExchange(host::TransferDesk& desk, const Transfer& transfer, size_t place, Tally& tally)
      : Exchange(desk, {transfer}), place_(place), tally_(tally) {}

  Progress advance() override {
    tally_.looks_out_of_turn += place_ != tally_.finished;
    const Progress progress = Exchange::advance();
    tally_.finished += progress == Progress::done;
    return progress;
  }

 private:
  size_t place_;
  Tally& tally_;
};

TEST(Limits, OutstandingTransfersCostLinearWork) {
  run_job({.ranks = 1}, [](Rank& rank) {
    constexpr size_t kTransfers = 40'000;
    const Membership job = join_job(*caller_bootstrap(rank.options()), "", {}, {}, nullptr);
    const Recorder recorder(nullptr, job.roster);
    Health health(job.roster, job.host, recorder, Seconds(60));
    PeerLinks links(health, nullptr);
    HangDetector detector(health, links);
    Engine engine(health, links, detector, {});
    host::TransferDesk desk{
        job.roster, links, detector, engine, recorder.page().pairs, recorder.page().host_tallies};

    std::vector<std::byte> sent(kTransfers, std::byte{7});
    std::vector<std::byte> received(kTransfers);
    std::array<CountedExchange::Tally, 2> tallies;
    for (const bool sends : {false, true}) {
      for (size_t place = 0; place < kTransfers; ++place) {
        const Transfer transfer{{.count = 1, .kind = sends ? CollectiveKind::send : CollectiveKind::receive},
                                &(sends ? sent : received)[place]};
        engine.start(std::make_shared<CountedExchange>(desk, transfer, place, tallies[sends]));
      }
    }
    engine.drain();
    EXPECT_TRUE(received == sent);
    for (const CountedExchange::Tally& tally : tallies) EXPECT_LE(tally.looks_out_of_turn, kTransfers);
  });
}

}  // namespace
}  // namespace weft::testing
