// Streams, events and graphs. All but the last two functions need task_mutex() held.
#pragma once

#include <deque>
#include <list>

#include "tests/simulator/scheduler.h"

// NOLINTBEGIN(readability-identifier-naming): CUDA's handles point at these

struct CUgraphNode_st {
  weft::simulator::Work work;
  std::vector<cudaGraphNode_t> after;
  cudaEvent_t awaits = nullptr;  // these two are bound when the graph is launched
  cudaEvent_t records = nullptr;
  cudaGraph_t body = nullptr;  // of a conditional node, whose condition always holds
};

struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
};

namespace weft::simulator {

struct Capture {
  unsigned long long id;
  cudaGraph_t graph;
  std::vector<cudaStream_t> streams;
  bool is_spoiled = false;
};

// What further work would follow: a task, or in a capture some nodes.
struct Position {
  TaskPointer task;
  std::shared_ptr<Capture> capture;
  std::vector<cudaGraphNode_t> nodes;
};

}  // namespace weft::simulator

struct CUstream_st : weft::simulator::Position {
  int gpu;
  unsigned long long id;
  std::deque<weft::simulator::TaskPointer> queued;
};

struct CUevent_st : weft::simulator::Position {
  int gpu;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;  // unless it has no timing
};

// NOLINTEND(readability-identifier-naming)

namespace weft::simulator {

// Also for the default and the per-thread stream.
CUstream_st& stream_at(cudaStream_t handle);
// `arguments` points at the kernel's one argument, which is copied.
Work kernel_work(const void* kernel, int blocks, int threads, const void* arguments);
// CUDA blocks a caller who is too far ahead.
void await_room(std::unique_lock<std::mutex>& lock, CUstream_st& stream);
std::vector<std::shared_ptr<Capture>>& open_captures();

// For the calls that spoil every capture under way, unless the thread's mode is relaxed.
cudaError_t check_outside_captures();
void await_gpu(int gpu);

}  // namespace weft::simulator
