// Runs this rank's steps of a schedule, folding straight from some links into others. Over the network, large
// pieces of the input and the output travel from and to where they lie.
#pragma once

#include <memory>
#include <vector>

#include "runtime/host/landings.h"
#include "runtime/host/simd/wire.h"
#include "runtime/monitor/hang_detector.h"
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
  // After a failure: the network lets go of the call's buffers.
  void abandon() { lent_.reset(); }

 private:
  struct Outgoing {
    Link& link;
    NetworkLink* in_place;  // if the body can leave from the caller's memory
    std::byte* body;
  };

  bool find_sources(const Step& step);
  bool find_destinations(const Step& step);
  bool reclaim(std::optional<int> reader);
  void run(const Step& step);
  const std::byte* compute(const Step& step);
  Link& link_of(const Operand& operand) const { return links_.link(ranks_[operand.peer], id_.channel); }
  size_t bytes_of(const Step& step, const Operand& operand) const {
    return operand.bytes(step.count, buffers_.call.collective.type);
  }

  PeerLinks& links_;
  HangDetector& detector_;
  Team ranks_;
  ScheduleCursor cursor_;
  std::optional<Landings> landings_;  // in a job that spans hosts
  std::unique_ptr<std::byte[]> scratch_;
  WireFold wire_fold_;

  StepBuffers buffers_;
  std::unique_ptr<UserBuffers> lent_;  // during a large call
  CallId id_;
  const Step* step_ = nullptr;
  int awaited_ = 0;
  // Of the current step, as far as they have been found.
  std::vector<const std::byte*> sources_;
  std::vector<double> factors_;
  std::vector<Link*> read_links_;
  std::vector<std::byte*> buffers_written_;
  std::vector<Outgoing> outgoing_;
  const std::byte* result_in_place_ = nullptr;  // where the caller's memory holds the result, or will
};

}  // namespace weft::host
