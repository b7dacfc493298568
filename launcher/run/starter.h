// The one command that starts a supervisor on each host.
#pragma once

#include "launcher/run/hosts.h"

namespace weft::launcher {

struct Starter {
  std::vector<std::string> command;
  bool is_local = false;                 // it is the supervisor itself
  std::vector<std::string> environment;  // NAME=VALUE
};

// The hosts of the Slurm allocation that this process may start steps in, or else this host.
std::vector<JobHost> default_hosts();

// `via` names srun or an mpirun. If it is empty, this host alone needs neither, and an allocation takes srun.
Starter choose_starter(const std::vector<JobHost>& hosts, std::string via);
// For one host of several. This process's own needs neither.
Starter starter_for(const JobHost& host, const std::string& via);

}  // namespace weft::launcher
