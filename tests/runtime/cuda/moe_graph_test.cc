// Expert parallelism on each way that GPU data can take.
#include <gmock/gmock.h>

#include "tests/harness/checked_moe.h"
#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

class MoeOnPaths : public OnEachPath {};
WEFT_ON_EACH_PATH(MoeOnPaths);

TEST_P(MoeOnPaths, RandomLayersMatchTheDenseReference) {
  run_job(on_path({.ranks = 4, .max_blocks = 2}), [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    for (unsigned seed = 50; seed < 58; ++seed) MoeLayer(device, MoeCase::random(seed, 12, 600)).run();
  });
}

TEST_P(MoeOnPaths, AGraphReplaysWithNewRouting) {
  run_job(on_path({.ranks = 4, .max_blocks = 2}), [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    void* const stream = device.stream();
    MoeLayer layer(device, {.has_equal_tokens = false, .top_k = 3, .room = MoeCase::Room::expert_capacity});
    const Graph graph(stream, [&] {
      layer.route(stream);
      layer.dispatch(stream);
      layer.combine(stream);
    });
    for (unsigned seed = 1; seed <= 3; ++seed) {
      layer.load(seed);
      graph.launch();
      device.finish();
      layer.check_rows();
      layer.check_sums();
    }
  });
}

TEST_F(OnGpu, ARoutingWithoutACapacityIsRefusedInAGraph) {
  run_job({.max_blocks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const MoeLayer layer(device, {});
    const Graph graph(device.stream(), [&] {
      EXPECT_THAT(error_of([&] { layer.route(device.stream()); }).what(),
                  ::testing::HasSubstr("needs a capacity"));
    });
    layer.run();
  });
}

TEST_F(OnGpu, ADispatchAndACombineKeepToTheirCapOfBlocks) {
  run_job({.max_blocks = 4}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const MoeLayer layer(device, {.max_blocks = 1});
    layer.route(device.stream());
    const Graph graph(device.stream(), [&] {
      layer.dispatch(device.stream());
      layer.combine(device.stream());
    });
    EXPECT_EQ(graph.blocks_of_kernels(), std::vector(2, rank.index() == 1 ? 1U : 4U));
  });
}

TEST_F(OnGpu, AGraphBetweenDomainsOutlivesTheGrowthOfTheScratchMemory) {
  run_job({.max_blocks = 2, .hosts = {0, 1}, .environment = {"WEFT_NCCL=0"}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    MoeLayer small(device, {.room = MoeCase::Room::capacity});
    small.route(device.stream());
    const Graph graph(device.stream(), [&] { small.combine(device.stream()); });
    for (const size_t hidden : {30'000, 70'000})
      MoeLayer(device, {.hidden = hidden, .dtype = WEFT_FLOAT32}).run();
    graph.launch();
    device.finish();
    small.check_sums();
  });
}

// Without a handler the stream goes on, so the sums must not pass for right.
TEST_F(OnGpu, AFailedRoutingMakesTheSumsNan) {
  run_job({.ranks = 1}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const MoeLayer layer(device, {.room = MoeCase::Room::capacity});
    layer.set_id(0, 0, 2);
    const Graph graph(device.stream(), [&] {
      layer.route(device.stream());
      layer.combine(device.stream());
    });
    graph.launch();
    EXPECT_EQ(error_of([&] { device.finish(); }).status(), WEFT_ERROR_ROUTING);
    EXPECT_THAT(device.download(static_cast<uint16_t*>(layer.combine_args.tokens), 8UL * 256),
                ::testing::Each(0x7fff));
  });
}

}  // namespace
}  // namespace weft::testing
