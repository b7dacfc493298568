#include "tools/check/probe/health_monitor.h"

#include "tools/check/probe/pci.h"
#include "tools/check/probe/versions.h"

namespace weft::checking {

HostHealth HealthMonitor::read(bool with_gpus) {
  if (!constant_) {
    try {
      if (with_gpus) sensors_.emplace();
    } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the PCI bus tells whether a driver is missing
    }
    constant_ = {.pci = with_gpus ? read_pci_facts("/") : PciFacts{},
                 .versions = read_versions("/", with_gpus)};
  }
  HostHealth health = *constant_;
  std::vector<Count> counts = read_counters("/");
  if (sensors_) {
    std::ranges::move(sensors_->counts(), std::back_inserter(counts));
    health.gpus = sensors_->health();
  }
  health.counters = counters_.add(counts, Clock::now());
  return health;
}

}  // namespace weft::checking
