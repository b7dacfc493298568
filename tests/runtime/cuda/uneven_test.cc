// The rank whose counts are wrong is named on every path.
#include <gmock/gmock.h>

#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

class UnevenOnGpu : public OnEachPath {
 protected:
  using Counts = std::array<size_t, 4>;

  // Rank 2 gives the call other counts than its peers do, with the same total.
  static void expect_rank_2(const std::function<weft_status(weft_comm*, int*, int*, Counts, void*)>& call) {
    run_job(on_path({.ranks = 4}), [&](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, WEFT_MEMORY_CUDA);
      const auto in = device.upload(std::vector(16, 1));
      const auto out = device.upload(std::vector(16, 0));
      const Error error = error_of([&] {
        for (const Counts counts : {kEven, rank.index() == 2 ? Counts{5, 3, 4, 4} : kEven}) {
          check(call(comm.get(), in.get(), out.get(), counts, device.stream()));
          device.finish();
        }
        // The call may complete on a rank whose own parts are right.
        for (const Deadline patience(Seconds(10)); !patience.expired();) comm.check_error();
      });
      EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH) << error.what();
      EXPECT_EQ(error.culprit(), 2) << error.what();
      rank.meet("failed");
    });
  }

  static constexpr Counts kEven{4, 4, 4, 4};
};
WEFT_ON_EACH_PATH(UnevenOnGpu);

TEST_P(UnevenOnGpu, AllGather) {
  expect_rank_2([](weft_comm* comm, int* in, int* out, Counts counts, void* stream) {
    return weft_all_gather_v(comm, in, out, counts.data(), nullptr, WEFT_INT32, stream);
  });
}

TEST_P(UnevenOnGpu, AllToAllWithWrongSends) {
  expect_rank_2([](weft_comm* comm, int* in, int* out, Counts counts, void* stream) {
    return weft_all_to_all_v(comm, in, counts.data(), nullptr, out, kEven.data(), nullptr, WEFT_INT32,
                             stream);
  });
}

TEST_P(UnevenOnGpu, AllToAllWithWrongReceives) {
  expect_rank_2([](weft_comm* comm, int* in, int* out, Counts counts, void* stream) {
    return weft_all_to_all_v(comm, in, kEven.data(), nullptr, out, counts.data(), nullptr, WEFT_INT32,
                             stream);
  });
}

}  // namespace
}  // namespace weft::testing
