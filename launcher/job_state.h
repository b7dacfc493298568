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
  int generation = 0;     // how often its rank had been replaced when it started
  std::string stack;

  bool is_gone() const { return condition == Condition::ended || condition == Condition::unreachable; }
  WEFT_FIELDS(Process, id, pid, host, condition, ending, status, seen_ns, active_ns, generation, stack)
};

struct Call {
  Side side = Side::host;
  uint64_t sequence = 0;
  std::string what;  // "all_reduce(count=4, int32, sum)"
  int peer = -1;
  int64_t entered_ns = 0;
  int64_t completed_ns = 0;  // 0 if it has not, and for a CUDA call
  bool unawaited = false;    // an unfinished send or receive that its rank does not wait for
  std::string label;
  WEFT_FIELDS(Call, side, sequence, what, peer, entered_ns, completed_ns, unawaited, label)
};

// Sequence numbers. A CUDA call is entered when it is enqueued, and started when its stream reaches it.
struct Progress {
  uint64_t entered = 0;
  uint64_t started = 0;
  uint64_t completed = 0;
  int64_t waited_ns = 0;  // in the call after `completed`
  WEFT_FIELDS(Progress, entered, started, completed, waited_ns)
};

// A rank's calls of one kind by one algorithm.
struct Usage {
  Side side = Side::host;  // or cuda
  std::string collective;
  std::string algorithm;
  uint64_t calls = 0;
  uint64_t bytes = 0;
  int64_t time_ns = 0;
  double bus_rate = 0;  // bytes a second of the time in them, lately; 0 if unknown

  WEFT_FIELDS(Usage, side, collective, algorithm, calls, bytes, time_ns, bus_rate)
};

// A stretch of time, and what a rank has spent of it in a communicator's calls.
struct Period {
  int64_t length_ns = 0;
  int64_t in_calls_ns = 0;
  // In those in which every rank waits for every other.
  int64_t joined_ns = 0;
  uint64_t joined_calls = 0;

  WEFT_FIELDS(Period, length_ns, in_calls_ns, joined_ns, joined_calls)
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
  int global_offset = 0;     // from `rank` to the program's own number for it
  std::string timeout_name;  // unless WEFT_TIMEOUT applies
  std::vector<Usage> usage;
  // The thirds of the last six seconds, and of the last minute, the latest first; or none while it is
  // younger.
  std::vector<Period> moments;
  std::vector<Period> minute;

  bool has_made_a_call() const { return host.entered + cuda.entered > 0 || !calls.empty(); }
  const Progress& progress(Side side) const {
    return side == Side::host ? host : side == Side::cuda ? cuda : pairs;
  }
  WEFT_FIELDS(Member, communicator, name, size, rank, process, gpu, xids, aborted, destroyed, failed_ns, host,
              cuda, pairs, calls, global_offset, timeout_name, usage, moments, minute)
};

// Bytes that have lately queued between a NIC and one on another host.
struct Backlog {
  std::string peer_host;
  std::string peer_nic;
  bool is_inbound = false;
  double share = 0;  // of the time

  WEFT_FIELDS(Backlog, peer_host, peer_nic, is_inbound, share)
};

struct NicUsage {
  std::string host;
  std::string name;
  // Of this job.
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t retries = 0;
  uint64_t failovers = 0;
  // Bytes a second, lately, whoever has moved them.
  double send_rate = 0;
  double receive_rate = 0;
  double proven_rate = 0;         // that it has been seen to be capable of
  std::vector<Backlog> backlogs;  // the worst few

  WEFT_FIELDS(NicUsage, host, name, sent_bytes, received_bytes, retries, failovers, send_rate, receive_rate,
              proven_rate, backlogs)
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
  std::vector<NicUsage> nics;
  WEFT_FIELDS(JobRecord, format, version, id, command, state, started_ns, taken_ns, verdicts, waits,
              processes, members, nics)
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
