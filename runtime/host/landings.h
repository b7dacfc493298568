// Reads a schedule ahead of the StepRunner, and tells the network where in the output the coming messages
// belong. A message is let in there once no earlier step has anything left to do with that range.
#pragma once

#include <deque>
#include <unordered_map>

#include "collectives/schedule/cursor.h"
#include "runtime/call/step_buffers.h"
#include "runtime/progress/peer_links.h"

namespace weft::host {

class Landings {
 public:
  // As for the StepRunner.
  Landings(PeerLinks& links, const Grouping& hosts, const Team& ranks, int index)
      : links_(links), ranks_(ranks), cursor_(hosts, index) {}

  // The arguments must last until the call's end.
  void start(const Schedule& schedule, const StepBuffers& buffers, Channel channel, UserBuffers& lent);
  // After each step has run, and released its messages.
  void pass(const Step& step);

 private:
  struct Use {
    size_t step;
    std::span<std::byte> range;
  };
  struct Landing {
    size_t free_from;  // the number of steps that must have run
    int peer;
    size_t message;  // of the call's from that peer
    std::span<std::byte> place;
  };
  struct Messages {
    size_t seen = 0;
    size_t released = 0;
  };

  void advance();
  void look_at(const Step& step);

  PeerLinks& links_;
  const Team& ranks_;
  ScheduleCursor cursor_;
  const StepBuffers* buffers_ = nullptr;
  UserBuffers* lent_ = nullptr;
  Channel channel_{};

  size_t steps_seen_ = 0;
  size_t steps_run_ = 0;
  std::deque<Use> uses_;  // of the input and the output, by the steps between those two
  std::vector<Landing> waiting_;
  std::unordered_map<int, Messages> from_;
};

}  // namespace weft::host
