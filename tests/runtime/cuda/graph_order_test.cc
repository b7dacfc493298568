// Replays and plain calls run in the order in which the program has issued them, whatever their streams.
#include <gmock/gmock.h>

#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using std::chrono_literals::operator""ms;

// A call with a stream and a buffer of its own. Two of them have equal signatures, so only their order tells
// them apart.
struct Contestant {
  Contestant(const Device& owner, size_t size, bool transfers)
      : device(owner), count(size), buffer(owner.upload(std::vector<int>(size))), is_transfer(transfers) {}

  void call() const {
    Communicator& comm = device.comm();
    const std::span data(buffer.get(), count);
    if (!is_transfer) return comm.all_reduce(data, WEFT_MAX, stream.get());
    comm.rank() == 0 ? comm.recv(data, 1, stream.get()) : comm.send(data, 0, stream.get());
  }
  void capture() {
    graph.emplace(stream.get(), [&] { call(); });
  }
  void issue() const { graph ? graph->launch() : call(); }

  // The last rank has `value`, which every rank gets.
  void fill(int value) const {
    const std::vector input(count, value - (device.comm().size() - 1 - device.comm().rank()));
    device.copy(buffer.get(), input.data(), count * sizeof(int));
  }
  void expect(int value) const {
    cuda::check(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
    EXPECT_THAT(device.download(buffer.get(), count), Each(value));
  }

  const Device& device;
  size_t count;
  std::shared_ptr<int> buffer;
  bool is_transfer;
  cuda::Stream stream = cuda::make_stream();
  std::optional<Graph> graph;
};

// On one rank the first call's stream is late, so that the second would overtake it there.
void race(const Contestant& first, const Contestant& second, const std::function<void()>& between = [] {}) {
  first.fill(100);
  second.fill(200);
  if (first.device.comm().rank() == 0) delay_stream(first.stream.get(), 100ms);
  first.issue();
  between();
  second.issue();
  first.expect(100);
  second.expect(200);
}

void race_every_mix(const JobShape& shape, bool transfers) {
  run_job(shape, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    for (const size_t count : {size_t{60}, size_t{1'000'000}}) {
      const Contestant plain(device, count, transfers);
      Contestant graph(device, count, transfers);
      Contestant other_graph(device, count, transfers);
      race(plain, graph, [&] { graph.capture(); });  // the call before the first capture is still pending
      race(graph, plain);
      race(plain, graph);
      other_graph.capture();
      race(graph, other_graph);
      race(other_graph, graph);
    }
    device.finish();
  });
}

using GraphOrder = OnEachPath;
WEFT_ON_EACH_PATH(GraphOrder);

TEST_P(GraphOrder, CollectivesRunInIssueOrder) { race_every_mix(on_path({.ranks = 4}), false); }
TEST_P(GraphOrder, TransfersRunInIssueOrder) { race_every_mix(on_path({.ranks = 2}), true); }

TEST_P(GraphOrder, ACallWaitsForTheLastCallOfAGraph) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const Contestant plain(device, 60, false);
    Contestant graph(device, 60, false);
    graph.graph.emplace(graph.stream.get(), [&] {
      comm.barrier(graph.stream.get());
      delay_stream(graph.stream.get(), rank.index() == 0 ? 100ms : 0ms);
      graph.call();
    });
    race(graph, plain);
    device.finish();
  });
}

TEST_F(OnGpu, AProgramThatOrdersItsGraphsItselfCanCaptureInAConditionalBody) {
#if CUDART_VERSION < 13000
  GTEST_SKIP() << "this test uses CUDA 13's cudaGraphAddNode";
#else
  run_job({.ranks = 2, .environment = {"NCCL_GRAPH_MIXING_SUPPORT=0"}}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    auto* const stream = static_cast<cudaStream_t>(device.stream());
    const auto buffer = device.upload(std::vector{1});

    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaGraphCreate(&graph, 0), cudaSuccess);
    cudaGraphNodeParams parameters{cudaGraphNodeTypeConditional};
    parameters.conditional.type = cudaGraphCondTypeIf;
    parameters.conditional.size = 1;
    ASSERT_EQ(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, graph, 1,
                                               cudaGraphCondAssignDefault),
              cudaSuccess);
    cudaGraphNode_t node = nullptr;
    ASSERT_EQ(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters), cudaSuccess);
    cudaGraph_t body = parameters.conditional.phGraph_out[0];
    ASSERT_EQ(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal),
              cudaSuccess);
    comm.all_reduce(std::span(buffer.get(), 1), WEFT_SUM, stream);
    ASSERT_EQ(cudaStreamEndCapture(stream, &body), cudaSuccess);

    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
    for (int replay = 0; replay < 3; ++replay) ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    device.finish();
    EXPECT_THAT(device.download(buffer.get(), 1), Each(8));
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
  });
#endif
}

TEST_P(GraphOrder, ThePerThreadStreamIsTheCallers) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_CUDA);
    const auto buffer = device.upload(std::vector{0});
    const auto one = device.upload(std::vector{1});
    delay_stream(cudaStreamPerThread, 100ms);
    cudaMemcpyAsync(buffer.get(), one.get(), sizeof(int), cudaMemcpyDefault, cudaStreamPerThread);
    comm.all_reduce(std::span(buffer.get(), 1), WEFT_SUM, cudaStreamPerThread);
    cudaMemcpyAsync(one.get(), buffer.get(), sizeof(int), cudaMemcpyDefault, cudaStreamPerThread);
    ASSERT_EQ(cudaStreamSynchronize(cudaStreamPerThread), cudaSuccess);
    EXPECT_THAT(device.download(one.get(), 1), Each(2));
  });
}

}  // namespace
}  // namespace weft::testing
