#include "runtime/api/arguments.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include "tests/harness/device.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

void expect_refused(weft_status status, const char* text,
                    weft_status expected = WEFT_ERROR_INVALID_ARGUMENT) {
  EXPECT_EQ(status, expected) << text;
  EXPECT_THAT(weft_last_error(), HasSubstr(text));
}

// Only one rank makes the bad calls, so this also shows that they send nothing.
void check_bad_calls(const std::function<void(weft_comm*, float*)>& calls) {
  run_job({.ranks = 2, .as = RanksAs::threads}, [&](Rank& rank) {
    Communicator comm = rank.connect();
    std::vector data(64, 1.0F);
    if (rank.index() == 1) calls(comm.get(), data.data());
    comm.all_reduce(data);
    EXPECT_THAT(data, Each(2.0F));
  });
}

TEST(Arguments, BadBuffers) {
  check_bad_calls([](weft_comm* comm, float* data) {
    const auto sum = [&](const void* in, void* out, size_t count) {
      return weft_all_reduce(comm, in, out, count, WEFT_FLOAT32, WEFT_SUM, WEFT_HOST);
    };
    expect_refused(sum(nullptr, data, 1), "input buffer is null");
    expect_refused(sum(data, nullptr, 1), "output buffer is null");
    expect_refused(sum(data, data + 7, 8), "overlap");
    expect_refused(sum(reinterpret_cast<char*>(data) + 2, data + 32, 1), "not aligned for float32");
    expect_refused(sum(data, data, SIZE_MAX / 4 + 2), "overflows");
    expect_refused(weft_all_gather(comm, data, data, 8, WEFT_FLOAT32, WEFT_HOST), "this rank's part");
    expect_refused(weft_reduce_scatter(comm, data, data, SIZE_MAX / 8 + 1, WEFT_FLOAT32, WEFT_SUM, WEFT_HOST),
                   "overflows");

    // To the CPU, this is what GPU memory looks like.
    void* const unreadable = ::mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect_refused(sum(unreadable, data, 8), "pass a CUDA stream");
    ::munmap(unreadable, 4096);
  });
}

TEST(Arguments, BadTypesOperatorsAndRoots) {
  check_bad_calls([](weft_comm* comm, float* data) {
    const auto reduce = [&](int type, weft_op op) {
      return weft_all_reduce(comm, data, data, 1, static_cast<weft_dtype>(type), op, WEFT_HOST);
    };
    expect_refused(reduce(99, WEFT_SUM), "not a weft_dtype");
    expect_refused(reduce(WEFT_FLOAT32, WEFT_BXOR), "needs an integer type");
    expect_refused(reduce(WEFT_FLOAT32, 77), "neither an operator");
    expect_refused(reduce(WEFT_INT32, ScaledSum(0.5)), "needs a whole factor");
    const weft_op destroyed = ScaledSum(2);
    expect_refused(reduce(WEFT_FLOAT32, destroyed), "live handle");
    expect_refused(weft_op_destroy(destroyed), "live handle");
    for (const int root : {-1, 2}) {
      expect_refused(weft_broadcast(comm, data, 1, WEFT_FLOAT32, root, WEFT_HOST), "from 0 to 1");
    }
    expect_refused(weft_free(data), "weft_alloc");
  });
}

TEST(Arguments, NullHandles) {
  expect_refused(weft_barrier(nullptr, WEFT_HOST), "communicator is null");
  expect_refused(weft_abort(nullptr), "communicator is null");
  expect_refused(weft_init(nullptr, nullptr), "is null");
  EXPECT_EQ(weft_rank(nullptr), -1);
  EXPECT_EQ(weft_destroy(nullptr), WEFT_OK);
  EXPECT_EQ(weft_free(nullptr), WEFT_OK);
}

TEST(Arguments, BadOptions) {
  const auto init = [](weft_options options) {
    weft_comm* comm = nullptr;
    options.struct_size = sizeof options;
    return weft_init(&options, &comm);
  };
  expect_refused(init({.timeout_seconds = -1}), "negative");
  expect_refused(init({.algorithm = "rnig"}), "no algorithm is named 'rnig'");
  expect_refused(init({.rank = 2, .size = 2}), "0 <= rank < size");
  expect_refused(init({.size = 2}), "needs all_gather");
}

TEST(Arguments, OptionsFromOlderAndNewerHeaders) {
  struct {
    weft_options options;
    uint64_t future_field;
  } given{};
  weft_comm* comm = nullptr;
  expect_refused(weft_init(&given.options, &comm), "struct_size");
  for (const size_t size : {offsetof(weft_options, rank), sizeof given}) {
    given.options.struct_size = size;
    ASSERT_EQ(weft_init(&given.options, &comm), WEFT_OK);
    EXPECT_EQ(Communicator(comm).size(), 1);
  }
  given.future_field = 1;
  expect_refused(weft_init(&given.options, &comm), "does not have", WEFT_ERROR_UNSUPPORTED);
}

TEST(Arguments, OptionsWinOverTheSettings) {
  const Settings usual{.reproducible = true};
  EXPECT_TRUE(settings_for({}, usual).reproducible);
  EXPECT_FALSE(settings_for({.reproducible = -1}, usual).reproducible);
  EXPECT_TRUE(settings_for({.reproducible = 1}, {}).reproducible);
  EXPECT_EQ(settings_for({.timeout_seconds = 1e300}, usual).timeout, Seconds(1e9));
}

TEST(Arguments, InfoForANewerHeaderHasZerosInTheNewFields) {
  struct {
    weft_plan_info info;
    uint64_t future_field = 7;
    uint64_t beyond = 7;
  } given{};
  const Communicator comm;
  const auto plan = [&] {
    return weft_plan(comm.get(), WEFT_ALL_REDUCE, 1, WEFT_FLOAT32, WEFT_SUM, WEFT_MEMORY_HOST, &given.info);
  };
  expect_refused(plan(), "sizeof(weft_plan_info)");
  given.info.struct_size = sizeof given.info + sizeof given.future_field;
  ASSERT_EQ(plan(), WEFT_OK);
  EXPECT_EQ(given.info.struct_size, sizeof given.info + sizeof given.future_field);
  EXPECT_STRNE(given.info.algorithm, "");
  EXPECT_EQ(given.future_field, 0);
  EXPECT_EQ(given.beyond, 7);
}

TEST(Arguments, TheCppFaceChecksLengths) {
  Communicator comm;
  const std::vector<int> in(3);
  std::vector<int> out(4);
  EXPECT_THAT(error_of([&] { comm.all_reduce(in, out); }).what(),
              HasSubstr("has 4 elements, but must have 3"));
  EXPECT_EQ(error_of([&] { comm.all_gather(in, out); }).status(), WEFT_ERROR_INVALID_ARGUMENT);
}

TEST(Arguments, ANullStreamWithoutAGpuSuggestsWeftHost) {
  if (has_gpu()) GTEST_SKIP() << "this machine has a GPU";
  Communicator comm;
  expect_refused(weft_barrier(comm.get(), nullptr), "WEFT_HOST", WEFT_ERROR_UNSUPPORTED);
  EXPECT_EQ(weft_barrier(comm.get(), WEFT_HOST), WEFT_OK);
}

}  // namespace
}  // namespace weft::testing
