// The all-reduce with a residual and an RMSNorm, on each kind of memory.
#include <gmock/gmock.h>

#include <thread>

#include "tests/harness/checked_norm.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Norm : public OnEachDevice {
 protected:
  static void on_ranks(JobShape shape, const std::function<void(const Device&)>& body) {
    if (is_simulated() && shape.max_blocks == 0) shape.max_blocks = 2;
    run_job(std::move(shape), [&](Rank& rank) {
      Communicator comm = rank.connect();
      body(Device(comm, GetParam()));
    });
  }

  static std::array<const char*, 2> kernels() {
    return {GetParam() == WEFT_MEMORY_HOST ? "one-shot" : "two-shot-packet", "two-shot"};
  }

  static void check_random_shapes(const JobShape& job, unsigned count) {
    on_ranks(job, [&](const Device& device) {
      std::mt19937 random(job.ranks);
      for (unsigned turn = 0; turn < count; ++turn) {
        const auto one_in = [&](unsigned odds) { return random() % odds == 0; };
        const size_t hidden = one_in(2) ? 8 * (1 + random() % 300) : 1 + random() % (one_in(2) ? 20 : 2500);
        const DataType type = std::array{DataType::bfloat16, DataType::float16, DataType::float32}[turn % 3];
        CheckedNorm(device,
                    {1 + random() % 9, hidden, type, !one_in(4), one_in(2), one_in(3), one_in(3), one_in(5)})
            .run_and_check();
      }
    });
  }
};
WEFT_ON_EACH_DEVICE(Norm);

TEST_P(Norm, EveryKernelGivesTheReferencesBits) {
  check_random_shapes({.ranks = 1}, 12);
  for (const char* algorithm : kernels()) {
    check_random_shapes({.ranks = 2, .algorithm = algorithm, .max_blocks = 3}, 9);
    check_random_shapes({.ranks = 5, .algorithm = algorithm}, 9);
  }
}

TEST_P(Norm, SoDoMoreRanksThanOneGroupOfAFold) {
  for (const char* algorithm : kernels())
    check_random_shapes({.ranks = 10, .algorithm = algorithm, .max_blocks = 1}, 3);
}

TEST_P(Norm, SoDoItsPartsBetweenHosts) {
  check_random_shapes({.ranks = 4, .hosts = {0, 0, 1, 1}, .environment = {"WEFT_NCCL=0"}}, 9);
  check_random_shapes({.ranks = 3, .hosts = {0, 1, 0}, .environment = {"WEFT_NCCL=0"}}, 6);
  if (GetParam() == WEFT_MEMORY_CUDA)
    check_random_shapes({.ranks = 4, .hosts = {0, 0, 1, 1}, .environment = {"WEFT_NCCL=1"}}, 6);
}

TEST_P(Norm, RowsCanBeManyOrLongOrNone) {
  on_ranks({.ranks = 3, .max_blocks = 2}, [](const Device& device) {
    CheckedNorm(device, {.tokens = 0}).run_and_check();
    CheckedNorm(device, {.tokens = 11'000, .hidden = 8}).run_and_check();
    CheckedNorm(device, {.tokens = 2, .hidden = 8192, .casts = true}).run_and_check();
    CheckedNorm(device, {.tokens = 1, .hidden = 20'000}).run_and_check();
    CheckedNorm(device, {.tokens = 1, .hidden = 530'001, .type = DataType::float32, .casts = true})
        .run_and_check();
  });
}

TEST_P(Norm, ItsPacketsWaitForALateRank) {
  on_ranks({.ranks = 3}, [](const Device& device) {
    if (device.comm().rank() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(300));
    CheckedNorm(device, {.tokens = 9, .hidden = 2000, .in_place = true}).run_and_check();
  });
}

TEST_P(Norm, ARankThatStaysAwayIsNamedAtTheDeadline) {
  for (const char* algorithm : kernels()) {
    run_job({.ranks = 3, .algorithm = algorithm, .max_blocks = 1}, [](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, GetParam());
      if (rank.index() == 1) return rank.await("over");
      check(weft_set_timeout(comm.get(), 1));
      const Error error = error_of([&] { CheckedNorm(device, {}).run(); });
      EXPECT_EQ(error.culprit(), 1);
      EXPECT_THAT(error.what(), HasSubstr("all_reduce_rms_norm(tokens=3"));
      rank.meet("heard", 1);
      rank.post("over");
    });
  }
}

TEST_P(Norm, ARankWithOtherRowsIsNamed) {
  for (const std::vector<int>& hosts : {std::vector<int>{}, {0, 0, 1}}) {
    on_ranks({.ranks = 3, .hosts = hosts, .environment = {"WEFT_NCCL=0"}}, [](const Device& device) {
      const bool is_odd = device.comm().rank() == 1;
      const CheckedNorm call(device, {.tokens = is_odd ? 2U : 4U, .hidden = is_odd ? 256U : 128U});
      const Error error = error_of([&] { call.run(); });
      EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
      EXPECT_THAT(error.what(), AllOf(HasSubstr("all_reduce_rms_norm(tokens=2, hidden=256, bfloat16)"),
                                      HasSubstr("tokens=4, hidden=128")));
      if (device.memory() == WEFT_MEMORY_CUDA && device.comm().local_rank() == 2) {
        EXPECT_THAT(device.download(static_cast<uint16_t*>(call.args.normed), 512), ::testing::Each(0xffff));
      }
    });
  }
}

TEST_P(Norm, BadArgumentsLeaveTheCommunicatorUsable) {
  on_ranks({}, [](const Device& device) {
    const auto refusal = [&](const std::function<void(weft_rms_norm_args&)>& spoil) {
      CheckedNorm call(device, {});
      spoil(call.args);
      return std::string(error_of([&] { call.run(); }).what());
    };
    EXPECT_THAT(refusal([](auto& args) { args.hidden = 0; }), HasSubstr("hidden size is 0"));
    EXPECT_THAT(refusal([](auto& args) { args.dtype = WEFT_FLOAT64; }), HasSubstr("not float64"));
    EXPECT_THAT(refusal([](auto& args) { args.epsilon = NAN; }), HasSubstr("epsilon is nan"));
    EXPECT_THAT(refusal([](auto& args) { args.weight = nullptr; }), HasSubstr("weight buffer is null"));
    EXPECT_THAT(refusal([](auto& args) { args.normed = args.new_residual; }), HasSubstr("overlaps"));
    CheckedNorm(device, {}).run_and_check();
  });
}

}  // namespace
}  // namespace weft::testing
