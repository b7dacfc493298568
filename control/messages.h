// What a process of a job and its host's agent say to each other.
//
// A job's processes are numbered by their ranks in the launcher's numbering or, without a launcher, in the
// communicator that founded the job. A communicator is known by a random number.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "support/codec.h"
#include "support/traffic.h"

namespace weft::control {

// Of these messages, of the call page and of proto/control.proto.
inline constexpr int kProtocolVersion = 5;

// Of those that an exchange waits for.
inline constexpr size_t kMostRanksNamed = 16;

// Exchanges among all of a job's processes. Those of a shrink have a scope of their own.
inline constexpr uint64_t kJobScope = 0;

// Requests, which the agent passes on to the coordinator

struct Entry {
  uint64_t scope = kJobScope;
  int rank = 0;
  int size = 0;
  std::string bytes;
  WEFT_FIELDS(Entry, scope, rank, size, bytes)
};

// From rank 0, once it has had the Table.
struct Answers {
  static Answers to_all(std::string text) { return {.texts = {std::move(text)}}; }
  size_t index_of(int rank) const { return text_of_rank.empty() ? 0 : text_of_rank.at(rank); }
  const std::string& of(int rank) const { return texts.at(index_of(rank)); }

  uint64_t scope = kJobScope;
  std::vector<std::string> texts;
  std::vector<int> text_of_rank;  // empty if all get the first
  WEFT_FIELDS(Answers, scope, texts, text_of_rank)
};

// About the exchange in which this rank waits.
struct WhoIsMissing {
  uint64_t scope = kJobScope;
  int rank = 0;
  WEFT_FIELDS(WhoIsMissing, scope, rank)
};

// A failure, as it travels.
struct Verdict {
  static Verdict of(uint64_t communicator, const Failure& failure) {
    return {communicator, failure.code(), failure.what(), failure.culprit(), failure.about()};
  }
  Failure failure() const { return {code, text, culprit, about}; }

  uint64_t communicator = 0;
  ErrorCode code = ErrorCode::internal;
  std::string text;
  int culprit = kNoCulprit;
  Failure::About about = Failure::About::process;

  WEFT_FIELDS(Verdict, communicator, code, text, culprit, about)
};

// A failure as one rank sees it. The answer is the coordinator's Verdict.
struct Trouble {
  int rank = 0;
  Verdict seen;

  WEFT_FIELDS(Trouble, rank, seen)
};

struct Completed {
  uint64_t host_calls = 0;
  uint64_t cuda_calls = 0;
  WEFT_FIELDS(Completed, host_calls, cuda_calls)
};

// Sent first to ask who survives, then after each attempt to join those.
struct Shrink {
  static constexpr int kNewcomer = -1;

  uint64_t communicator = 0;
  int rank = 0;
  int attempts = 0;  // kNewcomer in a replacement's first
  bool joined = false;
  Completed completed;         // here
  double timeout_seconds = 0;  // the agent repeats the request with 0 once this has passed
  bool restores = false;       // those that are lost are to be replaced

  WEFT_FIELDS(Shrink, communicator, rank, attempts, joined, completed, timeout_seconds, restores)
};

// The process has made a new communicator since a verdict, so it needs those that were lost no more.
struct WentOn {
  WEFT_FIELDS(WentOn)
};

// Whom does this rank's pending call wait for? The answer is an Explanation.
struct Inquiry {
  uint64_t communicator = 0;
  int rank = 0;

  WEFT_FIELDS(Inquiry, communicator, rank)
};

// The processes that are about to open a communicator, by rank. So one that dies before it has can be named.
struct Lineup {
  uint64_t communicator = 0;
  std::vector<int> processes;
  WEFT_FIELDS(Lineup, communicator, processes)
};

// A peer on another host has not answered on the data path for WEFT_HOST_TIMEOUT, or its connection has
// broken. By itself this is no failure.
struct Silence {
  uint64_t communicator = 0;
  int peer = 0;
  bool is_broken = false;
  std::string evidence;  // how it has broken
  WEFT_FIELDS(Silence, communicator, peer, is_broken, evidence)
};

using Request = std::variant<Entry, WhoIsMissing, Trouble, Shrink, Lineup, Silence, Answers, WentOn, Inquiry>;

// News from the coordinator

// Every rank's entry, for rank 0.
struct Table {
  uint64_t scope = kJobScope;
  std::string table;  // an encoded list of strings, compressed
  WEFT_FIELDS(Table, scope, table)
};

// One of rank 0's Answers.
struct Answer {
  uint64_t scope = kJobScope;
  std::vector<int> ranks;  // of one host that it is for, with at most one of each process
  std::string text;
  WEFT_FIELDS(Answer, scope, ranks, text)
};

struct Missing {
  uint64_t scope = kJobScope;
  std::vector<int> ranks;  // the first few
  std::string reason;      // if not empty, the first of them will never come, and the exchange has failed
  int count = 1;
  WEFT_FIELDS(Missing, scope, ranks, reason, count)
};

struct Survivors {
  static constexpr int kReplaced = -1;

  uint64_t communicator = 0;
  int rank = 0;            // that asked
  std::vector<int> ranks;  // in the failed communicator, or kReplaced
  uint64_t scope = 0;      // for the exchanges of this attempt
  bool settled = false;    // they have all joined. Without `ranks`, that was before this process asked
  Completed completed;     // by them all
  std::string refusal;
  int attempts = 0;         // for the next request
  bool is_pending = false;  // a replacement is on its way, so ask again

  WEFT_FIELDS(Survivors, communicator, rank, ranks, scope, settled, completed, refusal, attempts, is_pending)
};

struct Explanation {
  int rank = 0;   // that asked
  Verdict found;  // it fails nothing, and has no text if nobody is missing

  WEFT_FIELDS(Explanation, rank, found)
};

using News = std::variant<Table, Missing, Verdict, Survivors, Answer, Explanation>;

// Between the process and its agent alone

// The first message. Under `weft run` only the first two members count, and the answer is Attached.
struct Attach {
  int version = kProtocolVersion;
  int process = 0;
  int processes = 0;
  std::string job;
  std::string coordinator;  // its addresses; empty if they are to be read from the job's directory
  std::string token;
  std::string listen;  // where this host's agent is to serve as the coordinator; empty if it is not
  bool port_is_reserved = false;
  double patience_seconds = 0;  // for reaching the coordinator
  std::string program;
  WEFT_FIELDS(Attach, version, process, processes, job, coordinator, token, listen, port_is_reserved,
              patience_seconds, program)
};

// Comes with the descriptor of the rank's CallPage.
struct Open {
  uint64_t communicator = 0;
  int rank = 0;
  int size = 0;
  std::string name;
  int global_rank = 0;
  std::string timeout_name;  // of one that the program sets

  WEFT_FIELDS(Open, communicator, rank, size, name, global_rank, timeout_name)
};

struct Close {
  uint64_t communicator = 0;
  int rank = 0;
  WEFT_FIELDS(Close, communicator, rank)
};

// Where the program is, for when it keeps the others waiting.
struct Stack {
  std::string text;

  WEFT_FIELDS(Stack, text)
};

struct Attached {
  std::string job;
  WEFT_FIELDS(Attached, job)
};

// The agent will pass nothing more on.
struct Detached {
  std::string reason;
  WEFT_FIELDS(Detached, reason)
};

using ToAgent = std::variant<Attach, Open, Close, Request, Stack, NetworkTraffic>;
using FromAgent = std::variant<Attached, Detached, News>;

}  // namespace weft::control
