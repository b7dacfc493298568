// A domain of GPUs: its ranks have mapped each other's workspaces, and a real exchange has proved that they
// work.
#pragma once

#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/kernels/primitives/team.h"
#include "transport/memory/device_window.h"

namespace weft::cuda {

class DeviceTeam {
 public:
  // Collective in the job. It tries each NVLink domain, and then each host, and notes in `start` what has
  // failed anywhere. Null if this rank is left without peers.
  static std::unique_ptr<DeviceTeam> form(const BackendStart& start);

  // Collective among two or more candidates. If they cannot reach each other's GPUs, all throw AgreedFailure
  // with ErrorCode::cuda and the likely cause.
  DeviceTeam(const Domain& candidates, const BackendStart& start);

  int ranks() const { return view_.ranks; }
  TeamView view(const StreamCall& on, int most_blocks) const {
    TeamView view = view_;
    view.timeout_ns = on.timeout_ns;
    view.metering = on.metering;
    view.most_blocks = most_blocks;
    return view;
  }

 private:
  void map_and_probe(const Domain& domain, const BackendStart& start);

  std::unique_ptr<DeviceWindow> window_;
  TeamView view_{};
  double slow_gbyte_per_s_ = 0;
};

}  // namespace weft::cuda
