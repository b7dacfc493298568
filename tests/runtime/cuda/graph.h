#pragma once

#include <functional>
#include <vector>

#include "transport/memory/cuda_calls.h"

namespace weft::testing {

class Graph {
 public:
  Graph(void* stream, const std::function<void()>& calls) : stream_(static_cast<cudaStream_t>(stream)) {
    cuda::check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), "cudaStreamBeginCapture");
    calls();
    cuda::check(cudaStreamEndCapture(stream_, &graph_), "cudaStreamEndCapture");
    cuda::check(cudaGraphInstantiateWithFlags(&executable_, graph_, 0), "cudaGraphInstantiate");
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
  }

  void launch() const { cuda::check(cudaGraphLaunch(executable_, stream_), "cudaGraphLaunch"); }

  // Through the driver, because the kernels belong to libweft's own copy of the runtime.
  std::vector<unsigned> blocks_of_kernels() const {
    const auto get_parameters = WEFT_REQUIRE_SYMBOL(cuda::Driver::get().library, cuGraphKernelNodeGetParams);
    std::vector<cudaGraphNode_t> nodes(100);
    size_t count = nodes.size();
    cuda::check(cudaGraphGetNodes(graph_, nodes.data(), &count), "cudaGraphGetNodes");
    std::vector<unsigned> blocks;
    for (size_t index = 0; index < count; ++index) {
      CUDA_KERNEL_NODE_PARAMS parameters{};
      if (get_parameters(nodes[index], &parameters) == CUDA_SUCCESS) blocks.push_back(parameters.gridDimX);
    }
    return blocks;
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace weft::testing
