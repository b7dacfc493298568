// What agents and the coordinator say to each other.
#pragma once

#include "control/messages.h"
#include "launcher/job_state.h"

namespace weft::launcher {

struct Bare {
  static auto fields(auto& /*message*/) { return std::tie(); }
};
struct Stalled : Bare {};     // a call on this host has stood still for a while
struct Terminated : Bare {};  // the agent has had SIGTERM
struct Query : Bare {};       // from `weft status`; the answer is a JobRecord

struct Hello {
  int version = control::kProtocolVersion;
  std::string host;
  // From a supervisor.
  std::string nvlink_domain;
  std::string switches;  // "spine.leaf.host", where Slurm says
  int free_port = 0;
  static auto fields(auto& m) {
    return std::tie(m.version, m.host, m.nvlink_domain, m.switches, m.free_port);
  }
};

// An agent's last message.
struct Goodbye {
  std::string error;  // why a supervisor could not start its ranks
  ErrorCode code = ErrorCode::system;
  static auto fields(auto& m) { return std::tie(m.error, m.code); }
};

struct Refusal {
  std::string reason;
  static auto fields(auto& m) { return std::tie(m.reason); }
};

// Asks for a Report on everything.
struct Survey {
  uint64_t number = 0;
  int calls = 0;  // of each ring
  static auto fields(auto& m) { return std::tie(m.number, m.calls); }
};

struct Report {
  uint64_t survey = 0;  // 0: unasked, and only what has changed
  std::vector<Process> processes;
  std::vector<Member> members;
  static auto fields(auto& m) { return std::tie(m.survey, m.processes, m.members); }
};

struct Relayed {
  int process = 0;
  control::Request request;
  static auto fields(auto& m) { return std::tie(m.process, m.request); }
};

struct Delivery {
  std::vector<int> processes;
  control::News news;
  static auto fields(auto& m) { return std::tie(m.processes, m.news); }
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
  static auto fields(auto& m) {
    return std::tie(m.job, m.command, m.environment, m.directory, m.first_rank, m.ranks, m.binding,
                    m.to_terminal, m.job_directory);
  }
};

struct Signal {
  int number = 0;
  static auto fields(auto& m) { return std::tie(m.number); }
};

struct Output {
  int rank = 0;
  bool is_error = false;
  std::string text;
  static auto fields(auto& m) { return std::tie(m.rank, m.is_error, m.text); }
};

// Lets the supervisor send that much more output.
struct Written {
  uint64_t bytes = 0;
  static auto fields(auto& m) { return std::tie(m.bytes); }
};

using Upward = std::variant<Hello, Report, Relayed, Stalled, Output, Terminated, Goodbye, Query>;
using Downward = std::variant<Delivery, Survey, Start, Signal, Written, JobRecord, Refusal>;

}  // namespace weft::launcher
