#pragma once

#include <mutex>
#include <set>

#include "tools/check/probe/health_monitor.h"
#include "tools/check/probe/probes.h"
#include "tools/check/probe/wire.h"

namespace weft::checking {

// Carries out one rank's tasks.
class Worker {
 public:
  // One for each of the rail's streams.
  void add_wire(int rail, Wire wire) { wires_[rail].push_back(std::move(wire)); }

  // All at once, and each within a limit. A failure is an outcome.
  std::vector<Outcome> run(uint32_t round, const std::vector<Task>& tasks);
  // Any thread may call it. During run() it does nothing.
  void tend_links();

 private:
  std::vector<Outcome> run_on_rail(uint32_t round, const std::vector<Task>& tasks);

  std::mutex busy_;
  std::map<int, std::vector<Wire>> wires_;
  // Shared with probes that may be left behind.
  std::shared_ptr<HealthMonitor> monitor_ = std::make_shared<HealthMonitor>();
  bool has_hung_monitor_ = false;
  std::set<int> hung_gpus_;
};

}  // namespace weft::checking
