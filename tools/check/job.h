#pragma once

#include "runtime/bootstrap/bootstrap.h"
#include "tools/check/crew.h"
#include "tools/check/layout.h"
#include "topology/model/topology.h"

namespace weft::checking {

struct JobOptions {
  bool find_switches = true;
  bool use_gpus = true;
  int streams = 0;
  std::optional<Inventory> described;  // on rank 0: what files say of the cluster
};

// A check's start-up: the ranks find their hardware, share out the rails and GPUs, and open their links. It
// is the last use of the launcher.
class Job {
 public:
  // Collective.
  Job(Bootstrap& bootstrap, const JobOptions& options);

  Crew& crew() { return *crew_; }

  // On rank 0 only.
  Layout layout;
  std::optional<Topology> topology;
  std::vector<std::string> notes;

 private:
  std::string share_out(const JobOptions& options);
  void open_links(const std::string& duties);

  Bootstrap& bootstrap_;
  Worker worker_;
  std::unique_ptr<Crew> crew_;
};

// Collective: rank 0 runs `step`, and all get its result. If it throws, the others get nothing.
std::optional<std::string> from_rank_zero(Bootstrap& bootstrap, const std::function<std::string()>& step);

}  // namespace weft::checking
