// The NCCL front end over the whole runtime. It is loaded under NCCL's name, so libweft finds it there too.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "collectives/tuning_table.h"
#include "runtime/api/private.h"
#include "support/units.h"
#include "tests/harness/job.h"
#include "tests/simulator/machine.h"
#include "transport/nccl/abi.h"

namespace weft::testing {
namespace {

void* find_in_front_end(const char* name) {
  static void* const library = ::dlopen(WEFT_BIN_DIR "/../lib/weft-nccl/libnccl.so.2", RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(::dlerror());
  return ::dlsym(library, name);
}

// Runs `call` on a buffer of the rank's number plus one, and returns what is in it afterwards.
std::vector<float> result_of(const Rank& rank, size_t count,
                             const std::function<nccl::Result(float*)>& call) {
  std::vector values(count, static_cast<float>(rank.index() + 1));
  void* buffer = nullptr;
  cudaMalloc(&buffer, count * sizeof(float));
  cudaMemcpyAsync(buffer, values.data(), count * sizeof(float), cudaMemcpyDefault, nullptr);
  EXPECT_EQ(call(static_cast<float*>(buffer)), nccl::Result::success);
  cudaMemcpyAsync(values.data(), buffer, count * sizeof(float), cudaMemcpyDefault, nullptr);
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  cudaFree(buffer);
  return values;
}

// Four ranks make a short all-reduce, a long one that does not divide among rails, and a reduce-scatter.
void expect_of_program(JobShape shape, int wefts_communicators, const std::string& report) {
  constexpr size_t kLong = 256 * kKiB;
  auto* const id = static_cast<nccl::UniqueId*>(
      ::mmap(nullptr, sizeof(nccl::UniqueId), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  shape.ranks = 4;
  shape.environment.insert(shape.environment.end(), {"WEFT_PRELOAD_REPORT=1", "WEFT_TIMEOUT=120"});
  run_job(shape, [&](Rank& rank) {
    const nccl::Functions nccl{find_in_front_end};
    cudaSetDevice(rank.index());
    if (rank.index() == 0) nccl.make_id(id);
    rank.meet("id");
    nccl::Comm comm = nullptr;
    nccl::Config config;
    ASSERT_EQ(nccl.init(&comm, rank.size(), *id, rank.index(), &config), nccl::Result::success);

    for (const size_t count : {size_t{8}, kLong + 1}) {
      const auto sum = [&](float* data) {
        return nccl.all_reduce(data, data, count, WEFT_FLOAT32, WEFT_SUM, comm, nullptr);
      };
      EXPECT_EQ(std::ranges::count(result_of(rank, count, sum), 10), count);
    }
    const auto scatter = [&](float* data) {
      return nccl.reduce_scatter(data, data + rank.index() * kLong, kLong, WEFT_FLOAT32, WEFT_SUM, comm,
                                 nullptr);
    };
    EXPECT_EQ(std::ranges::count(result_of(rank, 4 * kLong, scatter), 10), kLong);

    const auto started =
        reinterpret_cast<int (*)()>(find_in_front_end("simulated_nccl_communicators_started"));
    EXPECT_EQ(started(), 1 + wefts_communicators);
    rank.meet("done");
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(nccl.destroy(comm), nccl::Result::success);
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr(report + " NCCL calls"));
  });
  ::munmap(id, sizeof *id);
}

TEST(UnderTheNcclFrontEnd, OneHostNeedsNoSecondCommunicator) {
  for (const char* const links : {"STAND_IN_NVML=hgx", "STAND_IN_NVML="})
    expect_of_program({.environment = {links}}, 0, "took 1 and passed on 2");
}

TEST(UnderTheNcclFrontEnd, NorDoHostsWithoutRails) {
  expect_of_program({.hosts = {0, 0, 0, 1}}, 0, "took 0 and passed on 3");
}

// The choices are tuned, as the predicted ones would depend on this machine's NICs.
TEST(UnderTheNcclFrontEnd, RailsCanDoWithoutACommunicatorOfTheJob) {
  const std::string table = ::testing::TempDir() + "weft-rails-" + std::to_string(::getpid());
  JobShape shape{.ranks = 4, .hosts = {0, 0, 1, 1}};
  run_job(shape, [&](Rank& rank) {
    const Communicator comm = rank.connect();
    const Planner* planner = nullptr;
    check(weft_prepare(comm.get(), rank.index()));
    check(weft_private_planner(comm.get(), WEFT_MEMORY_CUDA, &planner));
    const std::vector<TunedChoice> choices{{CollectiveKind::all_reduce, 0, UINT64_MAX, "nccl"},
                                           {CollectiveKind::reduce_scatter, 0, UINT64_MAX, "rail-nccl"}};
    if (rank.index() == 0)
      std::ofstream(table) << write_tuning_table({{{weft::JobShape::of(planner->job()), choices}}});
    rank.meet("written");
  });
  shape.environment = {"WEFT_TUNING=" + table};
  expect_of_program(shape, 1, "took 1 and passed on 2");
  ::unlink(table.c_str());
}

// The report would also count Weft's own calls to NCCL, if they came back to the front end.
TEST(UnderTheNcclFrontEnd, WeftsOwnCallsReachTheRealNccl) {
  expect_of_program({.hosts = {0, 0, 1, 1}, .environment = {"WEFT_ALGORITHM=rail-nccl"}}, 2,
                    "took 3 and passed on 0");
  expect_of_program({.hosts = {0, 0, 1, 1}, .environment = {"WEFT_REPRODUCIBLE=1"}}, 1,
                    "took 3 and passed on 0");
}

}  // namespace
}  // namespace weft::testing
