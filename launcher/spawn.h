#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <string_view>
#include <vector>

#include "support/file_descriptor.h"
#include "topology/model/hardware.h"

namespace weft::launcher {

// NAME=VALUE entries, one for each name.
class Environment {
 public:
  static Environment inherited();

  void set(std::string_view name, std::string_view value);
  void set(const std::string& entry);
  void unset_prefix(std::string_view prefix);
  const std::vector<std::string>& entries() const { return entries_; }

 private:
  std::vector<std::string> entries_;
};

struct Child {
  std::vector<std::string> command;  // no shell reads it
  Environment environment;
  // -1 keeps this process's.
  int input = -1;
  int output = -1;
  int errors = -1;
  CpuList cpus;  // empty: not bound
  int signal_at_our_death = SIGKILL;
};

// The child leads a session of its own, so a terminal's signals reach it only when they are passed on. Call
// this on the main thread, whose end counts as our death. Throws ErrorCode::invalid_argument if it cannot be
// run.
pid_t spawn(Child child);

struct Pipe {
  FileDescriptor reader;
  FileDescriptor writer;
};
Pipe open_pipe();

}  // namespace weft::launcher
