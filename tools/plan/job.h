// The system that `weft plan` plans for, and where the ranks are on it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/plan/mesh.h"
#include "topology/model/placement.h"

namespace weft::tools {

// The options of `weft plan` that describe the job.
struct JobOptions {
  std::vector<std::string> sources;
  std::optional<std::string> preset;
  std::optional<int> hosts;
  std::string network = "infiniband";
  std::optional<int> ranks;
  std::optional<int> ranks_per_host;
  std::optional<int> shared_cores;
  bool round_robin = false;
  std::string device;
  Mesh mesh;

  std::optional<std::string> algorithm;
  bool reproducible = false;
  bool no_nccl = false;
  bool gpu_direct = false;
  bool no_peer_access = false;
  std::optional<std::string> tuning;
  // A table fits one shape of communicator, so it is no error if it does not fit all of several.
  bool has_several_shapes = false;
  // `ranks_per_host` was meant for another system, and gives way if this one's hosts have fewer GPUs.
  bool avoids_sharing_gpus = false;
};

struct Job {
  int ranks() const { return static_cast<int>(placement.size()); }
  bool shares_gpus() const;
  // The preset's or the files' names.
  std::string system() const;
  Placement placement_of(const Team& team) const;
  // The cores that a communicator of these ranks finds that it has; 0 if each rank has its own.
  int shared_cores(const Placement& places) const;

  JobOptions options;
  Topology topology;
  Placement placement;
  MemoryKind memory;
};

// Under a launcher, only rank 0 gets one.
std::optional<Job> load_job(JobOptions options);

}  // namespace weft::tools
