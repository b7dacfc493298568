// What has gone wrong, as data. A rank and the coordinator each make findings from what they can see, and
// wording.h puts both into words.
#pragma once

#include <string>
#include <vector>

#include "control/call_page.h"
#include "support/error.h"

namespace weft::control {

// A call that stands still.
struct Wait {
  uint64_t communicator = 0;
  Side side = Side::host;
  uint64_t sequence = 0;  // 0 if nobody has counted it
  std::string what;       // "all_reduce(count=4, int32, sum)", or of a transfer "4 int32"
  int rank = -1;          // with `peer`, for a send or a receive
  int peer = -1;
  int64_t waited_ns = 0;
  bool is_replay = false;         // `sequence` counts the replays of CUDA graphs
  bool is_cuda_transfer = false;  // only ranks see those
  std::string label;              // the program's
};

// Where several hold, the first is taken for the root cause.
enum class Cause {
  mismatch,
  unreachable,
  died,
  reported,  // a rank's own words, such as a CUDA error
  stopped,
  aborted,
  destroyed,
  deadlock,
  stream,
  late,
  silent,      // its agent does not answer
  link,        // between the hosts of two ranks that both wait
  unanswered,  // it does not answer a peer on another host
  stuck,       // nobody is missing
};

// Those who have done the same.
struct Party {
  std::string deed;  // "called barrier"
  std::vector<int> processes;
  std::string label;  // of the first one's call
};

// Adds a process to the party with its deed.
void join_party(std::vector<Party>& parties, int process, const std::string& deed,
                const std::string& label = {});
// The largest first, and of equal ones the one with the lowest process.
void rank_parties(std::vector<Party>& parties);

// A rank numbers processes by their ranks in its communicator, and the coordinator by their ranks in the job.
struct Finding {
  // `process` is needed in `wait`, but is itself in the next step's.
  struct Step {
    Wait wait;
    int process = 0;
  };
  // The two ends of a transfer differ.
  struct Dispute {
    int sender = 0;
    int receiver = 0;
    std::string sent;  // "4 int32"
    std::string expected;
  };

  // The odd ones are those outside the largest party.
  static Finding of_mismatch(Wait at, std::vector<Party> parties);
  // The process at fault is the only one that is a party to all of them, if there is one.
  static Finding of_disputes(Wait at, std::vector<Dispute> disputes);

  // Whether nothing tells which of the two largest parties is wrong.
  bool is_tie() const {
    return parties.size() > 1 && parties[0].processes.size() == parties[1].processes.size();
  }
  int culprit() const { return processes.empty() || is_tie() ? kNoCulprit : processes.front(); }
  ErrorCode code() const;
  Failure::About about() const;

  Cause cause = Cause::stuck;
  std::vector<int> processes;  // at fault
  Wait at;                     // the call that they hold up directly
  std::vector<Party> parties;  // of a mismatch, the largest first
  bool is_sample = false;      // not every rank is in a party
  std::vector<Dispute> disputes;
  std::vector<Step> cycle;  // of a deadlock
  std::string detail;       // how they have ended or the link has broken, the hosts out of reach, or a stack
  std::string text;         // where a rank's own words are kept
};

}  // namespace weft::control
