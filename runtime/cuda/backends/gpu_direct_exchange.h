// The host's side of one launch of the transfer kernel: it tells UCX which slots to send and to fill.
// Transfer i uses pipe i. The call's signature goes ahead of it, on the ordinary link.
#pragma once

#include "runtime/call/transfer.h"
#include "runtime/cuda/backends/host_pipe.h"
#include "runtime/monitor/hang_detector.h"
#include "runtime/progress/operation.h"
#include "runtime/progress/peer_links.h"
#include "support/units.h"
#include "transport/network/gpu_links.h"

namespace weft::cuda {

struct GpuDirectRoute {
  static constexpr size_t kChunkBytes = 256 * kKiB;

  PeerLinks& links;
  HangDetector& detector;
  int device;
  bool flushes_writes;
  std::unique_ptr<GpuLinks> gpu_links;
  std::vector<HostPipe> pipes;  // with their slots on the GPU
};

class GpuDirectExchange final : public Operation {
 public:
  GpuDirectExchange(const GpuDirectRoute& route, std::span<const Transfer> transfers, const CallId& id);

  Progress advance() override;
  void examine(Deadline& stall) override;

 private:
  struct Flow {
    Transfer transfer;
    size_t chunks;
    bool is_signed = false;
    size_t started = 0;
    size_t finished = 0;
    std::array<GpuLinks::Request, kPipeSlots> requests{};
  };

  bool has_turn(size_t index) const;
  bool trade_signature(const Transfer& transfer);
  bool advance(Flow& flow, const HostPipe& pipe);

  const GpuDirectRoute& route_;
  CallId id_;
  std::vector<Flow> flows_;
  std::optional<GpuLinks::Request> flush_;
};

}  // namespace weft::cuda
