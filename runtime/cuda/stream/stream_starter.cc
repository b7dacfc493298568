#include "runtime/cuda/stream/stream_starter.h"

#include "runtime/cuda/kernels/launch.h"

namespace weft::cuda {

void StreamStarter::start(Make make, cudaStream_t stream) {
  const auto carry_out = [](void* data) {
    auto* const order = static_cast<Order*>(data);
    try {
      const std::shared_ptr<Operation> operation = order->make();
      if (order->once) operation->set_timeout(order->timeout);
      order->starter.engine_.start(operation);
    } catch (...) {
      order->starter.health_.record(current_failure());  // the kernel then finds the abort word set
    }
    if (order->once) delete order;
  };
  const bool once = !is_capturing(stream);
  auto order = std::make_unique<Order>(Order{*this, std::move(make), once, health_.timeout()});
  check(cudaLaunchHostFunc(stream, carry_out, order.get()), "cudaLaunchHostFunc");
  if (once) {
    std::ignore = order.release();
  } else {
    captured_.push_back(std::move(order));
  }
}

}  // namespace weft::cuda
