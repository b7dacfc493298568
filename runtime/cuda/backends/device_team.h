// A domain of GPUs: its ranks have mapped each other's workspaces, and a real exchange has proved that they
// work.
#pragma once

#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/kernels/primitives/team.h"
#include "transport/memory/device_window.h"

namespace weft::cuda {

class DeviceTeam {
 public:
  // Collective among two or more candidates. Without peer access, all throw AgreedFailure with
  // ErrorCode::cuda and the likely cause.
  DeviceTeam(const Domain& candidates, const BackendStart& start);

  TeamView view(uint64_t timeout_ns) const {
    return {window_->parts().front(), window_->stride(), &host_, timeout_ns,
            domain_.local_rank(),     domain_.size()};
  }

 private:
  void map_and_probe(int device);

  const Domain& domain_;
  HostWords& host_;
  std::optional<DeviceWindow> window_;
};

}  // namespace weft::cuda
