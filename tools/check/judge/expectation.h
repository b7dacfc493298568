#pragma once

#include <string_view>

#include "tools/check/judge/blame.h"
#include "tools/check/results.h"

namespace weft::checking {

enum class Metric { bandwidth, integrity, latency, load };

struct Expected {
  double value = 0;
  std::string_view source;  // "like pairs reach"
  double slow = kSlow;      // the share of it below which a rate is a fault

  double limit() const { return value * slow; }
  // Becomes the other standard, if that one is the stricter.
  void consider(const Expected& other) {
    if (other.limit() > limit()) *this = other;
  }
  // On the scale of blame(), where kSlow is the limit.
  double share_of(double rate) const;
};

// What the paths between hosts should reach, and how far each falls short. It refers to its arguments.
class Expectations {
 public:
  Expectations(const Layout& layout, const Measurements& measured, const Standards& standards);

  // In Gbit/s, or for latency microseconds.
  Expected of(Metric metric, int rail, Path path) const;
  double measured(Metric metric, int rail, Path path) const;
  Blame blame_on(Metric metric, int rail) const;
  // What --expect and the --baseline ask of the path; 0 if they say nothing.
  Expected stated(int rail, Path path) const;
  // It falls short, but its processors may be the cause.
  bool is_cpu_bound(Metric metric, int rail, Path path) const;
  // An end is missing or has the wrong MTU, which is a finding of its own.
  bool is_explained(int rail, Path path) const;

  // What a sound port of this rail carries; unknown for a virtual one.
  std::optional<double> port_rate(int rail) const;
  // False where the check's own processors, or TCP, may be the limit.
  bool can_fill(int rail) const;
  bool is_lost(int host) const { return lost_[host]; }

 private:
  // Paths that should be alike: by their rail's kind and port rate, and whether NVLink carries them.
  using Class = std::tuple<bool, bool, double, bool>;
  struct Peers {
    double gbit_per_s = 0;
    double latency_us = 0;
    double loaded_gbit_per_s = 0;
  };

  Class class_of(int rail, Path path) const;
  Expected bandwidth(int rail, Path path) const;
  std::optional<double> share_of(Metric metric, int rail, Path path, bool at_best) const;
  const Reading& reading_of(Metric metric, int rail, Path path) const;

  const Layout& layout_;
  const Measurements& measured_;
  const Standards& standards_;
  std::map<Class, Peers> peers_;
  std::vector<bool> is_saturated_;  // by rail: the threads of most of its paths never ran out of work
  std::set<std::pair<int, int>> explained_;  // rails and hosts
  std::vector<bool> lost_;
};

// The host that a rank is on.
int host_of(const Layout& layout, int rank);

}  // namespace weft::checking
