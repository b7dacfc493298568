// What the agents have seen of a job. Times are nanoseconds since 1970, by the clock of the process's host.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "control/call_page.h"
#include "support/codec.h"

namespace weft::launcher {

using control::Side;

inline int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}
inline Seconds seconds_of(int64_t ns) { return std::chrono::nanoseconds(ns); }

struct Process {
  enum class Condition {
    running,
    stopped,
    ended,
    unreachable,  // its host is
    silent,       // its agent has ended or does not answer, so the rest is old
  };
  static constexpr int kNoStatus = -1;

  int id = 0;
  int pid = 0;
  std::string host;
  Condition condition = Condition::running;
  std::string ending;      // "was killed by signal 9 (Killed)", where known
  int status = kNoStatus;  // once a supervisor has collected it; 128 + N after signal N
  int64_t seen_ns = 0;
  int64_t active_ns = 0;  // when it last completed a host call or joined a communicator

  bool is_gone() const { return condition == Condition::ended || condition == Condition::unreachable; }
  WEFT_FIELDS(Process, id, pid, host, condition, ending, status, seen_ns, active_ns)
};

struct Call {
  Side side = Side::host;
  uint64_t sequence = 0;
  std::string what;  // "all_reduce(count=4, int32, sum)"
  int peer = -1;
  int64_t entered_ns = 0;
  int64_t completed_ns = 0;  // 0 if it has not, and for a CUDA call
  bool unawaited = false;    // an unfinished send or receive that its rank does not wait for
  WEFT_FIELDS(Call, side, sequence, what, peer, entered_ns, completed_ns, unawaited)
};

// Sequence numbers. A CUDA call is entered when it is enqueued, and started when its stream reaches it.
struct Progress {
  uint64_t entered = 0;
  uint64_t started = 0;
  uint64_t completed = 0;
  int64_t waited_ns = 0;  // in the call after `completed`
  WEFT_FIELDS(Progress, entered, started, completed, waited_ns)
};

// One rank of one communicator.
struct Member {
  uint64_t communicator = 0;
  std::string name;
  int size = 0;
  int rank = 0;
  int process = 0;
  std::string gpu;
  std::string xids;  // "Xid 79": the driver's errors on that GPU
  bool aborted = false;
  bool destroyed = false;
  int64_t failed_ns = 0;  // when the verdict reached its agent
  Progress host;
  Progress cuda;
  Progress pairs;  // says only whether it waits for a send or receive, and the longest wait
  std::vector<Call> calls;

  bool has_made_a_call() const { return host.entered + cuda.entered > 0 || !calls.empty(); }
  const Progress& progress(Side side) const {
    return side == Side::host ? host : side == Side::cuda ? cuda : pairs;
  }
  WEFT_FIELDS(Member, communicator, name, size, rank, process, gpu, xids, aborted, destroyed, failed_ns, host,
              cuda, pairs, calls)
};

struct Judgement {
  std::string cause;           // "stopped"
  std::vector<int> processes;  // at fault
  std::string text;
  WEFT_FIELDS(Judgement, cause, processes, text)
};

// What `weft status` shows.
struct JobRecord {
  static constexpr int kVersion = 1;

  std::string format = "weft-record";
  int version = kVersion;
  std::string id;
  std::string command;
  std::string state;  // "running", "failed", "terminated" or "recovered"
  int64_t started_ns = 0;
  int64_t taken_ns = 0;
  std::vector<Judgement> verdicts;
  std::vector<Judgement> waits;  // why calls stood still when it was taken
  std::vector<Process> processes;
  std::vector<Member> members;
  WEFT_FIELDS(JobRecord, format, version, id, command, state, started_ns, taken_ns, verdicts, waits,
              processes, members)
};

// How to reach a running job's coordinator.
struct Contact {
  std::string format = "weft-contact";
  int version = JobRecord::kVersion;
  std::string host;
  std::string addresses;
  std::string token;
  WEFT_FIELDS(Contact, format, version, host, addresses, token)
};

}  // namespace weft::launcher
