#pragma once

#include "launcher/run/console.h"
#include "launcher/run/starter.h"

namespace weft::launcher {

struct JobOptions {
  std::vector<std::string> command;
  std::vector<JobHost> hosts;  // with their ranks
  Starter starter;
  std::vector<std::string> environment;  // NAME=VALUE
  std::string binding;
  bool keep_going = false;
  // With these, a rank that is lost is replaced so often, and a host by a spare one that is reached by `via`.
  int most_respawns = 0;
  std::vector<JobHost> spares;
  std::string via;
  Console::Options console;
};

// Runs the job to its end, with this process as its coordinator. Returns the first failed rank's status.
int run_job(JobOptions options);

}  // namespace weft::launcher
