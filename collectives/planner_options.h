// Equal on every rank, like everything else that a plan depends on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collectives/schedule/schedule.h"

namespace weft {

// A candidate that was measured to be the fastest for some sizes of the whole buffer.
struct TunedChoice {
  CollectiveKind kind = CollectiveKind::all_reduce;
  uint64_t min_bytes = 0;
  uint64_t max_bytes = 0;  // included
  std::string algorithm;
  bool operator==(const TunedChoice&) const = default;
};

// NCCL communicators: one of the whole job, and one for each rail.
struct NcclNeeds {
  bool job = false;
  bool rails = false;
  bool operator==(const NcclNeeds&) const = default;
};

struct PlannerOptions {
  std::string algorithm;  // forced on the calls, and the phases, that it can serve
  int max_blocks = 0;     // 0: as many as the GPUs' links need
  bool reproducible = false;
  std::vector<TunedChoice> tuned;
  std::optional<ScheduleLimits> limits;  // by default, standard_limits()

  // Where the ranks outnumber their cores, as on pretend hosts: the cores that they have between them.
  // Every message then delays everyone, so the fewest messages win.
  int shared_cores = 0;

  // For GPU memory:
  bool nccl = false;        // every rank can use it
  bool gpu_direct = false;  // every rank's UCX can move GPU memory
  bool peer_access = true;  // between all the ranks of each host, or of each NVLink domain that spans hosts
  size_t gpu_scratch_bytes = 16 * kMiB;
  // Set if the caller runs the plan `nccl` itself: the communicators that there are for the other plans.
  std::optional<NcclNeeds> own_nccl;
};

// What Weft's links offer to a job whose fullest host has this many ranks.
// The network's rate is what one rank gets.
ScheduleLimits standard_limits(int ranks_per_host, double network_gbyte_per_s = 0);
inline constexpr size_t kLongestRemoteMessage = 512 * kKiB;

}  // namespace weft
