// What carries the sends and receives on GPU memory, and the parts of uneven collectives.
#pragma once

#include <cstdint>

#include "collectives/job_model.h"

namespace weft {

// Only the two ends of a transfer know its length, so each goes its own way by that.
struct TransferPlan {
  BackendKind backend_for(size_t bytes) const {
    return bytes < kernels_below ? BackendKind::kernels : longer;
  }
  bool has_kernels() const { return kernels_below > 0; }
  bool has_only_kernels() const { return longer == BackendKind::kernels; }
  // As a plan's.
  std::string_view name_for(size_t bytes, bool is_part) const;

  size_t packets_below = 0;  // for parts: they travel with the call's signature
  size_t kernels_below = 0;
  BackendKind longer = BackendKind::kernels;
  // For the parts that the kernels stage:
  int blocks = 1;
  uint32_t slot_bytes = 0;
};

TransferPlan plan_transfers(const JobModel& job);

}  // namespace weft
