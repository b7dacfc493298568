// What a host's NICs carry, from its processes' reports and the kernel's counters.
#pragma once

#include <deque>
#include <map>

#include "launcher/job_state.h"
#include "support/traffic.h"

namespace weft::launcher {

class NicWatch {
 public:
  void hear(int process, NetworkTraffic traffic);
  // Once a second.
  void sample();
  // Those that the job has used.
  std::vector<NicUsage> report() const;

 private:
  // The device's own counters, which cover NCCL and other programs too.
  struct Reading {
    Clock::time_point at;
    uint64_t sent = 0;
    uint64_t received = 0;
    uint64_t retries = 0;
  };

  struct Device {
    NicUsage totals;
    std::deque<Reading> readings;  // the latest first
  };

  struct Heard {
    Clock::time_point at;
    NetworkTraffic traffic;
  };

  static Reading read_counters(const std::string& device);
  // Each flow of the last few seconds, with bytes and times as per second.
  std::vector<NetworkFlow> recent_flows() const;

  std::map<std::string, Device> devices_;
  std::map<int, std::deque<Heard>> recent_;  // by process, the latest first
};

}  // namespace weft::launcher
