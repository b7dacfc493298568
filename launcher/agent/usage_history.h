// Turns a rank's running totals into what it has done lately.
#pragma once

#include <deque>

#include "control/call_page.h"
#include "launcher/job_state.h"

namespace weft::launcher {

class UsageHistory {
 public:
  // Once a second, at the same moment on every host.
  void sample(control::CallPage& page);

  // Fills in the usage and the periods.
  void report(control::CallPage& page, double ns_per_tick, Member& member) const;

 private:
  struct Row {
    Side side;
    CollectiveKind kind;
    std::string algorithm;
    uint64_t calls = 0;
    uint64_t bytes = 0;
    uint64_t timed_bytes = 0;
    uint64_t time = 0;  // as in a Tally

    bool is_like(const Row& other) const {
      return side == other.side && kind == other.kind && algorithm == other.algorithm;
    }
  };

  // Times stay in the counter's unit, as its rate is known better the longer the agent has run.
  struct Totals {
    int64_t at_ns = 0;
    std::array<uint64_t, 2> in_calls{};  // by Side
    std::array<uint64_t, 2> joined{};
    uint64_t joined_calls = 0;
  };

  static std::vector<Row> read_rows(control::CallPage& page, Totals& totals);
  std::vector<Period> thirds_of(size_t seconds, double ns_per_tick) const;

  std::deque<Totals> totals_;  // the latest first
  std::deque<std::vector<Row>> rows_;
};

}  // namespace weft::launcher
