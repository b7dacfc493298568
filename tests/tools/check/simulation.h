// A made-up cluster behind a RunRound, so that the survey and the blame run at any size without measuring.
#pragma once

#include <random>
#include <set>

#include "tools/check/report/report.h"
#include "tools/check/survey/flows.h"

namespace weft::testing {

class Simulation {
 public:
  static constexpr double kGbit = 100;

  struct Shape {
    int hosts = 8;
    int rails = 1;
    int hosts_per_leaf = 0;  // 0: one switch
    bool leaves_are_known = false;
    int gpus = 0;  // on each host, on the rails in turn
  };
  explicit Simulation(const Shape& shape);

  checking::Report check(const checking::SurveyOptions& options = {}, Seconds duration = {});

  checking::Layout layout;
  checking::Standards standards;

  // Shares of kGbit, by rail and host. GPU rails follow the NICs', and suffer from their NICs too.
  using Limits = std::map<std::pair<int, int>, double>;
  Limits sending;
  Limits receiving;
  Limits uplinks;  // by rail and leaf; all that cross one share it
  std::map<checking::Flow, double> paths;
  std::map<int, checking::HostHealth> health;
  // Has the last word on each outcome.
  std::function<void(const checking::Task&, checking::Outcome&)> spoil = [](const auto&, auto&) {};
  double hiccups = 0;  // the chance that a stream runs at half its rate
  int rounds = 0;

 private:
  std::vector<checking::Outcome> run(const std::vector<checking::Task>& tasks);
  checking::Flow flow_of(const checking::Task& task) const;
  double share_alone(const checking::Flow& flow) const;
  int leaf_of(int host) const { return shape_.hosts_per_leaf > 0 ? host / shape_.hosts_per_leaf : 0; }

  Shape shape_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a test must repeat
};

// "slow-nic node3 rail0 send" for each finding.
std::vector<std::string> blamed(const checking::Report& report);
// Those about an expectation start with "stated: ".
std::vector<std::string> doubts(const checking::Report& report);

}  // namespace weft::testing
