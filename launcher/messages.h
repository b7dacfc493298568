// What agents and the coordinator say to each other.
#pragma once

#include "control/messages.h"
#include "launcher/job_state.h"

namespace weft::launcher {

// A call on this host has stood still for a while.
struct Stalled {
  WEFT_FIELDS(Stalled)
};
// The agent has had SIGTERM.
struct Terminated {
  WEFT_FIELDS(Terminated)
};
// From `weft status`; the answer is a JobRecord.
struct Query {
  bool all_calls = false;

  WEFT_FIELDS(Query, all_calls)
};

struct Hello {
  int version = control::kProtocolVersion;
  std::string host;
  // From a supervisor.
  std::string nvlink_domain;
  std::string switches;  // "spine.leaf.host", where Slurm says
  int free_port = 0;
  WEFT_FIELDS(Hello, version, host, nvlink_domain, switches, free_port)
};

// An agent's last message.
struct Goodbye {
  std::string error;  // why a supervisor could not start its ranks
  ErrorCode code = ErrorCode::system;
  WEFT_FIELDS(Goodbye, error, code)
};

struct Refusal {
  std::string reason;
  WEFT_FIELDS(Refusal, reason)
};

// Asks for a Report on everything.
struct Survey {
  uint64_t number = 0;
  int calls = 0;  // of each ring
  WEFT_FIELDS(Survey, number, calls)
};

struct Report {
  uint64_t survey = 0;  // 0: unasked, and only what has changed
  std::vector<Process> processes;
  std::vector<Member> members;
  std::vector<NicUsage> nics;  // in the answer to a survey
  WEFT_FIELDS(Report, survey, processes, members, nics)
};

struct Relayed {
  int process = 0;
  control::Request request;
  WEFT_FIELDS(Relayed, process, request)
};

struct Delivery {
  std::vector<int> processes;
  control::News news;
  WEFT_FIELDS(Delivery, processes, news)
};

// A supervisor's orders.
struct Start {
  std::string job;
  std::vector<std::string> command;
  std::vector<std::string> environment;  // NAME=VALUE, the same for all of the host's ranks
  std::string directory;
  int first_rank = 0;
  int ranks = 0;
  std::string binding;
  bool to_terminal = false;
  std::string job_directory;
  bool stays = false;     // until it is dismissed, though its ranks have ended
  bool replaces = false;  // it stands in for a lost host, so each rank waits for its Replace
  WEFT_FIELDS(Start, job, command, environment, directory, first_rank, ranks, binding, to_terminal,
              job_directory, stays, replaces)
};

// Ends the rank's process, if it has one, and starts another.
struct Replace {
  int rank = 0;
  int generation = 0;
  uint64_t communicator = 0;

  WEFT_FIELDS(Replace, rank, generation, communicator)
};

struct Dismiss {
  WEFT_FIELDS(Dismiss)
};

struct Signal {
  int number = 0;
  WEFT_FIELDS(Signal, number)
};

struct Output {
  int rank = 0;
  bool is_error = false;
  std::string text;
  WEFT_FIELDS(Output, rank, is_error, text)
};

// Lets the supervisor send that much more output.
struct Written {
  uint64_t bytes = 0;
  WEFT_FIELDS(Written, bytes)
};

using Upward = std::variant<Hello, Report, Relayed, Stalled, Output, Terminated, Goodbye, Query>;
using Downward = std::variant<Delivery, Survey, Start, Signal, Written, JobRecord, Refusal, Replace, Dismiss>;

}  // namespace weft::launcher
