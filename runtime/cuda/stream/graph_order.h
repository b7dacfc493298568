// Orders the replays of graphs against each other, and against calls outside graphs.
#pragma once

#include <list>
#include <map>
#include <vector>

#include "support/checksum.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

// Weft does not see a graph's launch. So a graph waits for one shared event before its first call, and
// records it after its last; CUDA binds both when the graph is launched. Once there is a graph, the calls
// outside graphs do the same. One thread at a time may use this.
class GraphOrder {
 public:
  // Around a call outside a graph.
  void join(cudaStream_t stream) const;
  void record(cudaStream_t stream) const;

  // Around a call of the capture with this id. `last_eager` follows the calls outside graphs, or is null.
  void join_capture(cudaStream_t stream, unsigned long long id, cudaEvent_t last_eager);
  void record_capture(cudaStream_t stream);
  // Between those two. A trailer is one thread of a kernel that follows the last call to ask for it, without
  // delaying the rest of the graph. A graph has one for each key, with the latest arguments.
  bool has_trailer(int key) const { return captures_.front().trailers.contains(key); }
  void trail(int key, const void* kernel, const void* arguments, cudaStream_t stream);
  // Of the capture's calls, for the caller to add to.
  Checksum& checksum() { return captures_.front().checksum; }

 private:
  // A node that moves behind each further call, since nobody knows which will be the last.
  struct Trailer {
    void move_behind(cudaGraph_t graph, std::vector<cudaGraphNode_t> nodes);

    cudaGraphNode_t node = nullptr;
    std::vector<cudaGraphNode_t> behind;
  };
  struct Capture {
    unsigned long long id;
    Event last_call = make_event();
    Trailer record;
    std::map<int, Trailer> trailers;
    Checksum checksum;
  };

  void share_event(cudaEvent_t last_eager);

  Event shared_;
  std::list<Capture> captures_;  // the latest first
};

}  // namespace weft::cuda
