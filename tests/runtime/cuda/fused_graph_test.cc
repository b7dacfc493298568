// The fused and the compressed calls in graphs, on each way that GPU data can take.
#include <gmock/gmock.h>

#include "tests/harness/checked_norm.h"
#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

class FusedOnPaths : public OnEachPath {};
WEFT_ON_EACH_PATH(FusedOnPaths);

TEST_P(FusedOnPaths, AGraphReplaysANormAndACompressedSum) {
  JobShape job = on_path({.ranks = 4, .max_blocks = 2});
  job.algorithm = "packed";
  run_job(job, [](Rank& rank) {
    constexpr size_t kCount = 1000;
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const CheckedNorm norm(device, {.casts = true});
    const auto in = device.allocate(kCount * size_of(DataType::float16));
    const auto out = device.upload(std::vector<float>(kCount));
    const weft_reduce_args sum{sizeof sum,   in.get(), out.get(), kCount,
                               WEFT_FLOAT16, WEFT_SUM, 1,         WEFT_WIRE_INT8};
    const Graph graph(device.stream(), [&] {
      norm.issue();
      check(weft_all_reduce_ex(comm.get(), &sum, device.stream()));
    });
    for (int turn = 1; turn <= 3; ++turn) {
      const reference::Bytes values =
          encode_all(DataType::float16, std::vector<double>(kCount, turn * rank.index()));
      device.copy(in.get(), values.data(), values.size());
      graph.launch();
      device.finish();
      EXPECT_THAT(device.download(out.get(), kCount),
                  ::testing::Each(::testing::FloatNear(6.F * static_cast<float>(turn), 1e-4F)));
    }
    norm.check_results();
  });
}

}  // namespace
}  // namespace weft::testing
