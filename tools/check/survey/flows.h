#pragma once

#include "tools/check/survey/survey.h"

namespace weft::checking {

struct Flow {
  int rail = 0;
  Path path;
  auto operator<=>(const Flow&) const = default;
};

// Measurements between hosts, each in one round. They keep their results in the survey.
class Flows {
 public:
  explicit Flows(Survey& survey) : survey_(survey) {}

  // Both hosts are there, and the path is not known to be dead.
  bool is_open(const Flow& flow) const;

  // Connects each flow's hosts, also if its path is dead, and notes those that fail as dead in both
  // directions. The dead then cost one wait, and not one in each round.
  void greet(const std::vector<Flow>& flows);
  // For flows that have their ends to themselves. On a GPU rail it measures both directions.
  void stream(const std::vector<Flow>& flows, double seconds);
  // For any flows. Gives the rates of the open ones, and keeps only their wrong bytes.
  std::map<Flow, Measured> load(std::vector<Flow> flows, double seconds);
  void echo(const std::vector<Flow>& flows, uint64_t bytes);

 private:
  // For each flow, the sender's task and then the receiver's.
  std::vector<Task> tasks_for(const std::vector<Flow>& flows, Probe probe, double seconds,
                              bool pings = false) const;
  Readings& pairs_of(const Flow& flow) const { return survey_.measured.rails[flow.rail].pairs; }
  void note_dead(const Flow& flow, const std::string& error, bool drops_large = false);

  Survey& survey_;
};

// Keeps the best of the retests, or without any the first reading.
void add_reading(Readings& readings, Path path, const Measured& measured);

}  // namespace weft::checking
