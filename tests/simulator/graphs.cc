// CUDA's graphs: their capture, the changes that Weft makes to them, and their replay.
#include <map>

#include "tests/simulator/streams.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

// The nodes, each behind those that it follows.
struct CUgraphExec_st {
  struct Step {
    CUgraphNode_st node;
    std::vector<size_t> after;
  };

  // Returns the steps of the graph's nodes, all of which follow `first`.
  std::vector<size_t> add(const CUgraph_st& graph, const std::vector<size_t>& first) {
    std::map<const CUgraphNode_st*, size_t> step_of;
    const auto place = [&](const auto& self, const CUgraphNode_st& node) -> size_t {
      if (step_of.contains(&node)) return step_of[&node];
      std::vector<size_t> after = node.after.empty() ? first : std::vector<size_t>();
      for (const CUgraphNode_st* earlier : node.after) after.push_back(self(self, *earlier));
      if (node.body != nullptr) after = add(*node.body, after);
      steps.push_back({node, after});
      return step_of[&node] = steps.size() - 1;
    };
    std::vector<size_t> all;
    for (const CUgraphNode_st& node : graph.nodes) all.push_back(place(place, node));
    return all;
  }

  std::vector<Step> steps;
};

using namespace weft::simulator;

namespace {

cudaError_t add_node(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                     CUgraphNode_st made) {
  made.after.assign(after, after + count);
  *node = &graph->nodes.emplace_back(std::move(made));
  return cudaSuccess;
}

bool has_events(const CUgraph_st& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const CUgraphNode_st& node) { return node.awaits || node.records; });
}

}  // namespace

extern "C" {

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  return *graph = new CUgraph_st, cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return delete graph, cudaSuccess; }

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t handle, cudaGraph_t graph,
                                          const cudaGraphNode_t* after, const cudaGraphEdgeData*,
                                          size_t count, cudaStreamCaptureMode) {
  static unsigned long long captures = 0;
  const std::scoped_lock lock(task_mutex());
  CUstream_st& stream = stream_at(handle);
  if (stream.capture) return refuse(cudaErrorIllegalState);
  stream.capture =
      open_captures().emplace_back(std::make_shared<Capture>(Capture{++captures, graph, {&stream}}));
  stream.nodes.assign(after, after + count);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return cudaStreamBeginCaptureToGraph(stream, new CUgraph_st, nullptr, nullptr, 0, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const std::scoped_lock lock(task_mutex());
  const std::shared_ptr<Capture> capture = stream_at(handle).capture;
  if (!capture) return refuse(cudaErrorIllegalState);
  for (CUstream_st* const stream : capture->streams) {
    stream->capture.reset();
    stream->nodes.clear();
  }
  std::erase(open_captures(), capture);
  *graph = capture->graph;
  return refuse(capture->is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData**,
                                     size_t* count) {
  const std::scoped_lock lock(task_mutex());
  const CUstream_st& stream = stream_at(handle);
  *status = stream.capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  if (!stream.capture) return cudaSuccess;
  if (id != nullptr) *id = stream.capture->id;
  if (graph != nullptr) *graph = stream.capture->graph;
  if (nodes != nullptr) *nodes = stream.nodes.data();
  if (count != nullptr) *count = stream.nodes.size();
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status);
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                     const cudaGraphEdgeData*, size_t count) {
  for (size_t edge = 0; edge < count; ++edge) {
    if (std::ranges::count(to[edge]->after, from[edge]) > 0) return refuse(cudaErrorInvalidValue);
    to[edge]->after.push_back(from[edge]);
  }
  return cudaSuccess;
}

cudaError_t cudaGraphRemoveDependencies(cudaGraph_t, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                        const cudaGraphEdgeData*, size_t count) {
  for (size_t edge = 0; edge < count; ++edge) {
    if (std::erase(to[edge]->after, from[edge]) == 0) return refuse(cudaErrorInvalidValue);
  }
  return cudaSuccess;
}

cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                        const cudaGraphNode_t* after, size_t count, cudaEvent_t event) {
  return add_node(node, graph, after, count, {.records = event});
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* kernel) {
  node->work = kernel_work(kernel->func, static_cast<int>(kernel->gridDim.x),
                           static_cast<int>(kernel->blockDim.x), kernel->kernelParams[0]);
  return cudaSuccess;
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                   size_t count, const cudaKernelNodeParams* kernel) {
  add_node(node, graph, after, count, {});
  return cudaGraphKernelNodeSetParams(*node, kernel);
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle*, cudaGraph_t, unsigned condition,
                                             unsigned) {
  return refuse(condition == 1 ? cudaSuccess : cudaErrorNotSupported);
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                             const cudaGraphEdgeData*, size_t count, cudaGraphNodeParams* parameters) {
  if (parameters->type != cudaGraphNodeTypeConditional) return refuse(cudaErrorNotSupported);
  add_node(node, graph, after, count, {.body = new CUgraph_st});
  parameters->conditional.phGraph_out = &(*node)->body;
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  *count = std::min(*count, graph->nodes.size());
  auto node = graph->nodes.begin();
  for (size_t index = 0; index < *count; ++index) nodes[index] = &*node++;
  return cudaSuccess;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* kernel) {
  kernel->gridDimX = node->work.blocks;
  return node->work.kind == Work::Kind::kernel ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  for (const CUgraphNode_st& node : graph->nodes) {
    if (node.body != nullptr && has_events(*node.body)) return refuse(cudaErrorNotSupported);
  }
  (*executable = new CUgraphExec_st)->add(*graph, {});
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t handle) {
  std::unique_lock lock(task_mutex());
  CUstream_st& stream = stream_at(handle);
  std::vector<TaskPointer> tasks;
  for (const auto& [node, earlier] : graph->steps) {
    std::vector<TaskPointer> after{earlier.empty() ? stream.task : nullptr,
                                   node.awaits ? node.awaits->task : nullptr};
    for (const size_t step : earlier) after.push_back(tasks[step]);
    tasks.push_back(submit(node.work, stream.gpu, after));
    if (node.records != nullptr) node.records->task = tasks.back();
  }
  tasks.push_back(stream.task);
  stream.task = submit({}, stream.gpu, tasks);
  await_room(lock, stream);
  return refuse(fatal_error);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
