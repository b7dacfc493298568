// Starts operations on the progress thread when a stream gets there, also in a replayed graph.
#pragma once

#include <functional>

#include "runtime/progress/engine.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

class StreamStarter {
 public:
  using Make = std::function<std::shared_ptr<Operation>()>;

  StreamStarter(Engine& engine, Health& health) : engine_(engine), health_(health) {}

  void start(Make make, cudaStream_t stream);

 private:
  struct Order {
    StreamStarter& starter;
    Make make;
    bool once;
    Seconds timeout;  // a replay takes the present one
  };

  Engine& engine_;
  Health& health_;
  std::vector<std::unique_ptr<Order>> captured_;
};

}  // namespace weft::cuda
