// Whole NVL72 racks, with four ranks on each tray.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "runtime/api/private.h"
#include "support/units.h"
#include "tests/harness/every_call.h"
#include "tests/harness/moe_loss.h"
#include "tests/runtime/cuda/paths.h"
#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

constexpr int kLostTray = 5;

// `first` gets all the ranks. Then a tray is killed while the others' kernels wait for it, and `then` gets
// the rest.
void lose_a_tray(int trays, bool reproducible, const std::function<void(const Device&)>& first,
                 const std::function<void(const Device&)>& then) {
  JobShape shape{.ranks = 4 * trays, .timeout_seconds = 600, .reproducible = reproducible, .max_blocks = 1};
  for (int rank = 0; rank < shape.ranks; ++rank) shape.hosts.push_back(rank / 4);
  Job job(on_trays(shape), [&](Rank& rank) {
    ::setenv("STAND_IN_NVML", fmt::format("tray cluster={}", 1 + rank.index() / 72).c_str(), 1);
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    first(device);
    const auto data = device.upload(std::vector(1, 1));
    comm.barrier();
    if (rank.index() / 4 == kLostTray) {
      rank.meet("idle");
      rank.post("all idle");
      rank.await("never");
    }
    const Error loss = error_of([&] {
      rank.meet("idle");
      comm.all_reduce(std::span(data.get(), 1), WEFT_SUM, device.stream());
      device.finish();
    });
    EXPECT_EQ(loss.status(), WEFT_ERROR_PEER_LOST) << loss.what();
    EXPECT_EQ(loss.culprit() / 4, kLostTray) << loss.what();
    Communicator rest = comm.shrink();
    ASSERT_EQ(rest.size(), rank.size() - 4);
    then(Device(rest, WEFT_MEMORY_CUDA));
  });
  job.await("all idle", Seconds(600));
  for (int rank = 0; rank < 4; ++rank) job.signal(4 * kLostTray + rank, SIGKILL);
}

std::string algorithm_for(const Device& device, size_t bytes) {
  return bench::planned_algorithm(device.comm(), WEFT_MEMORY_CUDA, sum_of(bytes));
}

TEST(Racks, OneIsBitExactOnWeftsKernelsAndSoAre17TraysAfterALoss) {
  const auto check_all = [](const Device& device) {
    EXPECT_EQ(algorithm_for(device, kGiB), "two-shot");
    check_every_call(device, 150 * kKiB);
    EXPECT_EQ(CallChecker(device, kKiB).check_every_candidate(sum_of(kKiB)), 3);
  };
  lose_a_tray(18, true, check_all, check_all);
}

void check_by(const Device& device, const char* algorithm, CollectiveKind kind, bench::Floats floats) {
  constexpr size_t kBytes = 9 * kKiB;
  const Collective call =
      bench::sized({.kind = kind, .type = DataType::float32}, kBytes, device.comm().size());
  check(
      weft_private_pin(device.comm().get(), WEFT_MEMORY_CUDA, static_cast<weft_collective>(kind), algorithm));
  EXPECT_EQ(bench::planned_algorithm(device.comm(), WEFT_MEMORY_CUDA, call), algorithm);
  CallChecker(device, kBytes, floats).check(call, {});
}

// Only nccl-fold sums by the contract's tree here, so the others get whole numbers.
TEST(Racks, TwoRunTheKernelsInsideEachAndNcclBetweenThemAndGoOnAfterALoss) {
  using enum CollectiveKind;
  const auto check_the_tree = [](const Device& device) {
    check_by(device, "nccl-fold", all_reduce, bench::Floats::cancelling);
  };
  const auto check_all = [&](const Device& device) {
    for (const CollectiveKind kind : {all_reduce, all_gather, reduce_scatter})
      check_by(device, "rail-nccl", kind, bench::Floats::whole);
    check_the_tree(device);
  };
  lose_a_tray(36, false, check_all, check_the_tree);
}

TEST(Racks, OneRunsExpertsAndGoesOnAfterALossInMidDispatch) {
  JobShape shape{.ranks = 72, .timeout_seconds = 600, .max_blocks = 1};
  for (int rank = 0; rank < shape.ranks; ++rank) shape.hosts.push_back(rank / 4);
  lose_a_rank_in_mid_dispatch(on_trays(shape), WEFT_MEMORY_CUDA, 3);
}

TEST(Racks, OneAndTwoHostsOfEightDoTheSame) {
  for (const int ranks : {8, 16}) {
    JobShape shape{
        .ranks = ranks, .timeout_seconds = 600, .max_blocks = 1, .environment = {"STAND_IN_NVML=hgx"}};
    for (int rank = 0; rank < ranks; ++rank) shape.hosts.push_back(rank / 8);
    lose_a_rank_in_mid_dispatch(shape, WEFT_MEMORY_CUDA, 6);
  }
}

// No agent tells the others, and nobody is left on its host.
TEST(Trays, TheKernelsNameATrayThatHasDiedOrStopped) {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    Job job(on_trays({.ranks = 3, .agents = false, .hosts = {0, 1, 2}, .environment = {"WEFT_NCCL=0"}}),
            [&](Rank& rank) {
              Communicator comm = rank.connect();
              const Device device(comm, WEFT_MEMORY_CUDA);
              const auto data = device.upload(std::vector(1, 1));
              comm.barrier();
              if (rank.index() == 2) rank.post("idle");
              rank.await(rank.index() == 2 ? "never" : "signalled");
              if (signal == SIGSTOP) check(weft_set_timeout(comm.get(), 3));
              const Error error = error_of([&] {
                comm.all_reduce(std::span(data.get(), 1), WEFT_SUM, device.stream());
                device.finish();
              });
              EXPECT_EQ(error.status(), signal == SIGKILL ? WEFT_ERROR_PEER_LOST : WEFT_ERROR_TIMEOUT)
                  << error.what();
              EXPECT_EQ(error.culprit(), 2) << error.what();
              rank.meet("heard", 2);
              rank.post("over");
            });
    job.await("idle");
    job.signal(2, signal);
    job.post("signalled");
    job.await("over");
    if (signal == SIGSTOP) job.signal(2, SIGKILL);
  }
}

}  // namespace
}  // namespace weft::testing
