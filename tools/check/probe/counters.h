// Error and congestion counters of the ports, the memory and the GPUs.
#pragma once

#include "support/running_time.h"
#include "tools/check/health.h"
#include "topology/discover/sysfs.h"

namespace weft::checking {

struct Count {
  enum class Kind { listed, bit_errors, fault };

  std::string device;
  std::string name;
  std::optional<uint64_t> value;
  Kind kind = Kind::listed;
  std::optional<double> port_gbit_per_s;
  bool is_saturated = false;
};

// Those of the ports and the memory. Tests give another root for /sys.
std::vector<Count> read_counters(const sysfs::Path& root);

class CounterHistory {
 public:
  // The counters that have risen since they were first seen, or that are saturated.
  std::vector<CounterRise> add(const std::vector<Count>& counts, Clock::time_point now);

 private:
  struct Sample {
    uint64_t value;
    Clock::time_point time;
  };
  struct Record {
    Sample last;
    CounterRise total;
  };
  std::map<std::pair<std::string, std::string>, Record> records_;
};

}  // namespace weft::checking
