#include "runtime/cuda/stream/graph_order.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace weft::cuda {
namespace {

// CUDA does not say when a capture has ended, so those beyond this many are taken to have.
constexpr size_t kMostCaptures = 256;

// With NCCL's setting a program promises to order its graphs itself. Conditional nodes need that, because
// their bodies can hold no events.
bool program_orders_its_graphs() {
  const char* const given = std::getenv("NCCL_GRAPH_MIXING_SUPPORT");
  return given != nullptr && std::string_view(given) == "0";
}

// What the next node that is captured in a stream would follow.
struct Frontier {
  cudaGraph_t graph = nullptr;
  std::vector<cudaGraphNode_t> nodes;
};

Frontier frontier_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* nodes = nullptr;
  size_t count = 0;
#if CUDART_VERSION >= 13000
  const cudaGraphEdgeData* edges = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &nodes, &edges, &count),
        "cudaStreamGetCaptureInfo");
#else
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &nodes, &count),
        "cudaStreamGetCaptureInfo");
#endif
  return {graph, {nodes, nodes + count}};
}

// `change` is cudaGraphAddDependencies or cudaGraphRemoveDependencies.
void change_edges(auto change, cudaGraph_t graph, const std::vector<cudaGraphNode_t>& from,
                  cudaGraphNode_t to) {
  for (const cudaGraphNode_t& node : from) {
#if CUDART_VERSION >= 13000
    check(change(graph, &node, &to, nullptr, 1), "changing a graph's edges");
#else
    check(change(graph, &node, &to, 1), "changing a graph's edges");
#endif
  }
}

}  // namespace

void GraphOrder::join(cudaStream_t stream) const {
  if (shared_) check(cudaStreamWaitEvent(stream, shared_.get(), 0), "cudaStreamWaitEvent");
}

void GraphOrder::record(cudaStream_t stream) const {
  if (shared_) check(cudaEventRecord(shared_.get(), stream), "cudaEventRecord");
}

void GraphOrder::join_capture(cudaStream_t stream, unsigned long long id, cudaEvent_t last_eager) {
  if (const auto known = std::ranges::find(captures_, id, &Capture::id); known != captures_.end()) {
    captures_.splice(captures_.begin(), captures_, known);
    return check(cudaStreamWaitEvent(stream, known->last_call.get(), 0), "cudaStreamWaitEvent");
  }
  if (!shared_ && !program_orders_its_graphs()) share_event(last_eager);
  if (shared_)
    check(cudaStreamWaitEvent(stream, shared_.get(), cudaEventWaitExternal), "cudaStreamWaitEvent");
  captures_.push_front({id});
  if (captures_.size() > kMostCaptures) captures_.pop_back();
}

// The calls so far have not recorded it, and the last of them may still run when the first graph does.
void GraphOrder::share_event(cudaEvent_t last_eager) {
  const OutsideCaptures outside;
  Event event = make_event();
  const Stream stream = make_stream();
  if (last_eager != nullptr) check(cudaStreamWaitEvent(stream.get(), last_eager, 0), "cudaStreamWaitEvent");
  check(cudaEventRecord(event.get(), stream.get()), "cudaEventRecord");
  shared_ = std::move(event);
}

void GraphOrder::Trailer::move_behind(cudaGraph_t graph, std::vector<cudaGraphNode_t> nodes) {
  change_edges(cudaGraphRemoveDependencies, graph, behind, node);
  change_edges(cudaGraphAddDependencies, graph, nodes, node);
  behind = std::move(nodes);
}

// A record after each call would keep the next kernel from starting early, so the graph has only one.
void GraphOrder::record_capture(cudaStream_t stream) {
  Capture& capture = captures_.front();
  check(cudaEventRecord(capture.last_call.get(), stream), "cudaEventRecord");
  if (!shared_) return;
  auto [graph, nodes] = frontier_of(stream);
  for (const auto& [key, trailer] : capture.trailers) {
    for (const cudaGraphNode_t node : trailer.behind)
      std::erase(nodes, node);  // a plain chain launches faster
    nodes.push_back(trailer.node);
  }
  if (capture.record.node == nullptr) {
    check(cudaGraphAddEventRecordNode(&capture.record.node, graph, nullptr, 0, shared_.get()),
          "cudaGraphAddEventRecordNode");
  }
  capture.record.move_behind(graph, std::move(nodes));
}

void GraphOrder::trail(int key, const void* kernel, const void* arguments, cudaStream_t stream) {
  Trailer& trailer = captures_.front().trailers[key];
  auto [graph, nodes] = frontier_of(stream);
  void* pointers[] = {const_cast<void*>(arguments)};
  const cudaKernelNodeParams parameters{const_cast<void*>(kernel), dim3(1), dim3(1), 0, pointers, nullptr};
  check(trailer.node == nullptr ? cudaGraphAddKernelNode(&trailer.node, graph, nullptr, 0, &parameters)
                                : cudaGraphKernelNodeSetParams(trailer.node, &parameters),
        "setting a graph's kernel node");
  trailer.move_behind(graph, std::move(nodes));
}

}  // namespace weft::cuda
