// Runs this rank's steps of a schedule, folding straight from some links into others.
#pragma once

#include <memory>
#include <vector>

#include "collectives/schedule/cursor.h"
#include "runtime/call/step_buffers.h"
#include "runtime/monitor/hang_detector.h"
#include "runtime/progress/peer_links.h"
#include "runtime/progress/progress.h"

namespace weft::host {

class StepRunner {
 public:
  // The schedules' rank i is the communicator's ranks[i], and this one is `index`.
  StepRunner(PeerLinks& links, HangDetector& detector, const Grouping& hosts, Team ranks, int index);

  // `id` heads every message, and must head those that arrive.
  void start(const Schedule& schedule, const Call& call, const CallId& id);
  Progress advance();
  void examine(Deadline& stall) const;

 private:
  bool find_sources(const Step& step);
  bool find_destinations(const Step& step);
  void compute(const Step& step);
  Link& link_of(const Operand& operand) const { return links_.link(ranks_[operand.peer], id_.channel); }

  PeerLinks& links_;
  HangDetector& detector_;
  Team ranks_;
  ScheduleCursor cursor_;
  std::unique_ptr<std::byte[]> scratch_;

  StepBuffers buffers_;
  CallId id_;
  const Step* step_ = nullptr;
  int awaited_ = 0;
  // Of the current step, as far as they have been found.
  std::vector<const std::byte*> sources_;
  std::vector<double> factors_;
  std::vector<std::byte*> destinations_;
  std::vector<Link*> read_links_;
  std::vector<Link*> written_links_;
};

}  // namespace weft::host
