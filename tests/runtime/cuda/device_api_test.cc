// A program's own kernels get Weft's peers, deadlines and verdicts.
#include <gmock/gmock.h>

#include <future>

#include "runtime/cuda/kernels/launch.h"
#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"
#include "tests/runtime/cuda/ring_kernel.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;

class Ring {
 public:
  explicit Ring(Communicator& comm) : device(comm, WEFT_MEMORY_CUDA) {
    check(weft_get_device_team(comm.get(), &arguments.team));
    void* buffer = nullptr;
    check(weft_alloc(comm.get(), sizeof(int) * 2 * kNumbers, WEFT_MEMORY_CUDA, &buffer));
    memory_.reset(buffer, weft_free);
    mine_ = static_cast<int*>(buffer) + kNumbers;
    check(weft_get_peer_buffer(comm.get(), mine_, &arguments.numbers));
    device.copy(mine_, std::vector(kNumbers, 100 * comm.rank()).data(), sizeof(int) * kNumbers);
  }

  void launch() const {
    cuda::launch(cuda::ring_kernel(), kBlocks, arguments, static_cast<cudaStream_t>(device.stream()),
                 {kThreads});
  }
  Error failure() const {
    launch();
    return error_of([&] { device.finish(); });
  }
  std::vector<int> numbers() const { return device.download(mine_, kNumbers); }

  Device device;
  cuda::RingArguments arguments{{sizeof arguments.team}, {sizeof arguments.numbers}, 1};

 private:
  static constexpr int kBlocks = 2;
  static constexpr int kThreads = 64;
  static constexpr size_t kNumbers = size_t{kBlocks} * kThreads;

  std::shared_ptr<void> memory_;
  int* mine_ = nullptr;
};

class DeviceApi : public OnGpu {};

TEST_F(DeviceApi, SignalsOrderTheDataInLaunchesAndReplays) {
  const JobShape jobs[] = {
      {.ranks = 1}, {.ranks = 3}, {.ranks = 4, .hosts = {0, 1, 0, 0}, .environment = {"WEFT_NCCL=0"}}};
  for (const JobShape& job : jobs) {
    run_job(job, [&](Rank& rank) {
      Communicator comm = rank.connect();
      Ring ring(comm);
      const weft_device_team& team = ring.arguments.team;
      ASSERT_EQ(team.size, job.hosts.empty() ? job.ranks : rank.index() == 1 ? 1 : 3);
      ASSERT_EQ(team.ranks[team.rank], rank.index());
      EXPECT_EQ(ring.arguments.numbers.rank, team.rank);
      ring.arguments.turns = 2;
      ring.launch();
      const Graph graph(ring.device.stream(), [&] { ring.launch(); });
      for (int replay = 0; replay < 3; ++replay) graph.launch();
      ring.device.finish();
      EXPECT_THAT(ring.numbers(), Each(100 * team.ranks[(team.rank + 8 * team.size - 8) % team.size] + 8));
      comm.barrier();
    });
  }
}

TEST_F(DeviceApi, ARankThatStaysAwayIsNamedAtTheDeadline) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Ring ring(comm);
    if (rank.index() == 1) return rank.await("over");
    check(weft_set_timeout(comm.get(), 1));
    const Error error = ring.failure();
    EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT);
    EXPECT_EQ(error.culprit(), 1);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("rank 1"), HasSubstr("slot")));
    rank.meet("heard", 1);
    rank.post("over");
  });
}

TEST_F(DeviceApi, ALostRankIsNamedAndTheStreamIsHeld) {
  Job job({.ranks = 3}, [](Rank& rank) {
    std::promise<std::string> heard;
    weft_options options = rank.options();
    options.failure_context = &heard;
    options.failure_handler = [](void* promise, const char* verdict) {
      static_cast<std::promise<std::string>*>(promise)->set_value(verdict);
    };
    Communicator comm(options);
    const Ring ring(comm);
    if (rank.index() != 2) ring.launch();
    rank.meet("launched");
    if (rank.index() == 2) return rank.post("ready"), rank.await("never");
    EXPECT_THAT(heard.get_future().get(), HasSubstr("rank 2"));
    EXPECT_EQ(cudaStreamQuery(static_cast<cudaStream_t>(ring.device.stream())), cudaErrorNotReady);
    comm.abort();
  });
  job.await("ready");
  job.signal(2, SIGKILL);
}

TEST_F(DeviceApi, ASlotOrABufferThatDoesNotExistIsAnError) {
  run_job({.ranks = 1}, [](Rank& rank) {
    Communicator comm = rank.connect();
    Ring ring(comm);
    weft_peer_buffer buffer{sizeof buffer};
    EXPECT_EQ(weft_get_peer_buffer(comm.get(), &buffer, &buffer), WEFT_ERROR_INVALID_ARGUMENT);
    ring.arguments.first_slot = WEFT_DEVICE_SLOTS - 1;
    EXPECT_THAT(ring.failure().what(), HasSubstr("used slot 1024 with peer 0, but there are 1024 slots"));
  });
}

}  // namespace
}  // namespace weft::testing
