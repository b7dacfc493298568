#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <fstream>

#include "runtime/call/seen_addresses.h"
#include "support/units.h"
#include "tests/harness/checked_call.h"
#include "tests/harness/job.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::Each;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kMemoryIsMeasurable = false;  // the sanitizer holds on to freed blocks
#else
constexpr bool kMemoryIsMeasurable = true;
#endif

long entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator());
}

// A "Name: 12 kB" line of a file in /proc.
long bytes_in(const char* file, std::string_view name) {
  std::ifstream lines(file);
  std::string word;
  long kilobytes = -1;
  while (lines >> word && word != name) {
  }
  lines >> kilobytes;
  return kilobytes * 1024;
}

// Shared pages count in part. Files do not, since a process's share of a library grows as others end.
long resident_bytes() {
  return bytes_in("/proc/self/smaps_rollup", "Pss_Anon:") + bytes_in("/proc/self/smaps_rollup", "Pss_Shmem:");
}

// Frameworks make a group of one rank for every dimension that a job does not use.
TEST(LifeCycle, ACommunicatorOfOneRankTakesAlmostNothing) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "AddressSanitizer distorts memory figures";
  run_job({.ranks = 1}, [](Rank& rank) {
    std::deque<Communicator> comms;
    comms.push_back(rank.connect());
    const long before = resident_bytes();
    for (int count = 0; count < 100; ++count) comms.emplace_back(rank.options()).barrier();
    EXPECT_LT((resident_bytes() - before) / 100, 80 * kKiB);
    EXPECT_EQ(entries_in("/proc/self/task"), 1);
  });
}

TEST(LifeCycle, ManyBusyCommunicatorsStayWithinTheirBudget) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "AddressSanitizer distorts memory figures";
  run_job({.ranks = 4}, [](Rank& rank) {
    std::vector<float> data(4 * kMiB);
    std::deque<Communicator> comms;
    const long before = resident_bytes();
    for (int count = 0; count < 32; ++count) comms.emplace_back(rank.options()).all_reduce(data);
    EXPECT_LT((resident_bytes() - before) / 32, 4 * kMiB);
    EXPECT_EQ(entries_in("/proc/self/task"), 3) << "one watchdog and one clock serve them all";
    rank.meet("measured");
  });
}

// A long job makes and destroys groups all the time.
TEST(LifeCycle, AThousandCommunicatorsLeaveNothingBehind) {
  run_job({.ranks = 3}, [](Rank& rank) {
    const auto cycle = [&] {
      Communicator comm = rank.connect();
      Buffer<int> data = comm.allocate<int>(1000);
      data[0] = 1;
      comm.all_reduce(data);
      return data[0];
    };
    for (int count = 0; count < 3; ++count) cycle();  // until malloc has settled
    const long descriptors = entries_in("/proc/self/fd");
    const long memory = bytes_in("/proc/self/status", "VmSize:");
    for (int count = 0; count < 1000; ++count) ASSERT_EQ(cycle(), 3);
    EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
    EXPECT_EQ(entries_in("/proc/self/task"), 1);
    EXPECT_TRUE(!kMemoryIsMeasurable || bytes_in("/proc/self/status", "VmSize:") - memory < long{kMiB});
  });
}

TEST(LifeCycle, AnAllocationOutlivesItsCommunicator) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Buffer<int> data = rank.connect().allocate<int>(100'000 + rank.index());
    rank.meet("destroyed");
    std::ranges::fill(data, 1);
    rank.connect().all_reduce(std::span(data).first(100'000));
    EXPECT_THAT(std::span(data).first(100'000), Each(2));
  });
}

TEST(LifeCycle, AnAllocationThatOneRankCannotMakeFailsOnAllAndHarmsNothing) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Error error = error_of([&] { comm.allocate<char>(rank.index() == 1 ? SIZE_MAX - 7 : 8); });
    EXPECT_EQ(error.status(), WEFT_ERROR_OUT_OF_MEMORY) << error.what();
    comm.barrier();
  });
}

TEST(LifeCycle, AForkedChildNeitherUsesNorHidesItsParent) {
  Job job({.ranks = 2, .timeout_seconds = 1000}, [](Rank& rank) {
    Communicator comm = rank.connect();
    if (rank.index() == 0) {
      EXPECT_EQ(error_of([&] { comm.barrier(); }).status(), WEFT_ERROR_PEER_LOST);
      return rank.post("noticed");
    }
    if (::fork() == 0) {
      if (weft_barrier(comm.get(), WEFT_HOST) == WEFT_ERROR_INVALID_ARGUMENT) rank.post("refused");
      rank.await("noticed");
      ::_exit(0);
    }
    rank.await("never");
  });
  job.await("refused");
  job.signal(1, SIGKILL);
}

// Gives this process a private /dev/shm and /tmp of 1 MB each.
bool shrink_temporary_folders() {
  const std::string user = std::to_string(::getuid());
  const std::string group = std::to_string(::getgid());
  if (::unshare(CLONE_NEWNS) != 0) {
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << "0 " + user + " 1";
    std::ofstream("/proc/self/gid_map") << "0 " + group + " 1";
  }
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         ::mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m") == 0 &&
         ::mount("tmpfs", "/tmp", "tmpfs", 0, "size=1m") == 0;
}

class InAContainer : public ::testing::Test {
 protected:
  void SetUp() override {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(shrink_temporary_folders() ? 0 : 1);
    int status = -1;
    ::waitpid(child, &status, 0);
    if (status != 0) GTEST_SKIP() << "mount namespaces are not permitted here";
  }

  static void run_inside(const std::function<void()>& body) {
    run_job({.ranks = 1}, [&](Rank&) {
      ASSERT_TRUE(shrink_temporary_folders());
      body();
      EXPECT_EQ(entries_in("/dev/shm") + entries_in("/tmp"), 0);
    });
  }
};

// Docker's default /dev/shm has 64 MiB.
TEST_F(InAContainer, ATinyDevShmIsEnough) {
  run_inside([] {
    run_job({.ranks = 4}, [](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, WEFT_MEMORY_HOST);
      const CallChecker checker(device, 8 * kMiB);
      for (const bool shared : {false, true}) {
        checker.check({.count = 8 * kMiB, .kind = CollectiveKind::all_reduce}, {.shared = shared});
      }
    });
  });
}

// Killed jobs must not fill a host with their shared memory.
TEST_F(InAContainer, FiftyKillsLeaveNothing) {
  run_inside([] {
    for (int cycle = 0; cycle < 50; ++cycle) {
      Job job({.ranks = 3}, [](Rank& rank) {
        try {
          Communicator comm = rank.connect();
          for (Buffer<int> data = comm.allocate<int>(kMiB);;) comm.all_reduce(data);
        } catch (const Error&) {
          rank.await("never");
        }
      });
      std::this_thread::sleep_for(std::chrono::milliseconds(cycle));
      for (int rank = 0; rank < 3; ++rank) job.signal(rank, SIGKILL);
    }
    EXPECT_EQ(::waitpid(-1, nullptr, WNOHANG), -1) << "a process is left";
  });
}

TEST(SeenAddresses, ChecksACallsBuffersOnceWhereverTheyLie) {
  const auto region = [](uintptr_t index) { return std::bit_cast<std::byte*>(index * 2 * kMiB); };
  for (uintptr_t other = 2; other < 5000; ++other) {
    SeenAddresses seen;
    int checks = 0;
    for (int call = 0; call < 3; ++call)
      seen.check_once({.in = region(1), .out = region(other)}, {}, [&](const void*) { ++checks; });
    ASSERT_EQ(checks, 2) << other;
  }
}

}  // namespace
}  // namespace weft::testing
