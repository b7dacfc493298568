// What a check measured, and what it concluded.
#pragma once

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>
#include <set>

#include "tools/check/health.h"
#include "tools/check/layout.h"
#include "tools/check/task.h"

namespace weft::checking {

// Of one path. Once it has been measured again, the figures are the best of those times.
struct Reading {
  double gbit_per_s = 0;
  double first_gbit_per_s = 0;  // beside the other pairs of its round
  double latency_us = 0;
  // What the path might have reached, had the processors at its ends kept up.
  double ceiling_gbit_per_s = 0;
  double least_latency_us = 0;
  uint64_t wrong_bytes = 0;
  int retests = 0;
  std::string error;          // nothing got through
  bool drops_large = false;   // except for short messages
  double lowest_ceiling = 0;  // of the retests
};
using Readings = std::map<Path, Reading>;

// A measurement inside a host or, with no host, of the whole job.
struct Figure {
  Probe probe = Probe::shared_memory;
  std::optional<int> host;
  int rank = 0;
  Path gpus;  // places in the host; both the same unless the probe is gpu_to_gpu
  std::string device;
  std::string peers;  // figures of one probe are compared if this is equal
  std::optional<double> promised;
  double value = 0;       // GB/s; for Probe::step, microseconds
  double unhindered = 0;  // what it would have been without its waits for a core
  uint64_t wrong_bytes = 0;
  int retests = 0;
  std::string error;
};

struct CurvePoint {
  uint64_t bytes = 0;
  double time_us = 0;
};

struct RailResults {
  Readings pairs;
  Readings loaded;  // while every host sends and receives
  std::optional<double> bisection_gbit_per_s;
  std::optional<double> all_to_all_gbit_per_s;  // what the median host received
  std::set<Path> outages;                       // paths that were dead, and came back
  Path curve_path;
  std::vector<CurvePoint> curve;
};

struct Measurements {
  std::vector<RailResults> rails;
  std::vector<Figure> figures;
  std::map<int, HostHealth> health;  // by host
  std::map<int, std::string> lost;   // ranks, with what was seen
  bool sampled = false;
  bool out_of_time = false;
  bool was_interrupted = false;
  int rounds = 0;

  // Empty for a host that was lost.
  const HostHealth& health_of(int host) const {
    static const HostHealth none;
    return health.contains(host) ? health.at(host) : none;
  }
};

// What figures are held to, besides their peers and the topology.
struct Standards {
  using Key = std::pair<std::string, std::string>;  // host and device, or host and figure
  struct Rates {
    double send = 0;
    double receive = 0;
  };
  struct SavedHost {
    std::map<std::string, std::optional<double>> nics;  // with their ports' rates
    std::map<std::string, std::string> gpus;            // with their bus ids, if the run has those
  };
  std::optional<double> gbit_per_s;  // the operator's word for every NIC
  double tolerance = 0.1;            // by which share a figure may fall short of that, or of the saved run
  bool has_baseline = false;
  std::map<std::string, SavedHost> saved_hosts;
  std::map<Key, Rates> saved_ends;
  std::map<Key, double> saved_figures;
  std::set<Key> saved_faults;  // hosts and kinds; no host for a fault of the whole job

  bool is_stated() const { return gbit_per_s || has_baseline; }
};

struct Finding {
  std::string kind;
  std::vector<int> ranks;
  std::vector<int> hosts;
  std::string device;
  std::string direction;  // "send", "receive" or "both", where that applies
  std::optional<double> measured;
  std::optional<double> expected;
  std::string unit;
  std::string message;
  std::vector<std::string> absent_hosts;  // which the layout lacks
  // The ends of the first and the last pass that found it.
  std::time_t first_seen = 0;
  std::time_t last_seen = 0;
  int passes = 1;
  bool is_new = false;  // the latest pass was the first to find it
  // Of what is counted since the check began: a pass that adds nothing to this has not seen it again.
  std::optional<uint64_t> tally;
};

// Where the evidence is too weak for a finding.
struct Doubt {
  std::string message;
  bool is_stated = false;  // it leaves open whether --expect or the --baseline is met
  std::string event;       // set for what happened once, which a later pass cannot clear
};

struct Verdict {
  std::vector<Finding> findings;
  std::vector<Doubt> doubts;
};

// The lowest value that at least `share` of them do not exceed; 0 if there is none.
inline double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto count = static_cast<ptrdiff_t>(std::ceil(share * static_cast<double>(values.size())));
  const auto place = values.begin() + std::max<ptrdiff_t>(count - 1, 0);
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace weft::checking
