#include "launcher/run/starter.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "control/settings.h"
#include "launcher/agent/agent.h"
#include "support/file_descriptor.h"
#include "support/socket/tcp.h"
#include "support/text.h"
#include "topology/discover/processors.h"
#include "topology/probe/run_program.h"

namespace weft::launcher {
namespace {

using Command = std::vector<std::string>;

// A task among several is on its own host, with its own `weft run`.
bool owns_allocation() {
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  return std::getenv("SLURM_JOB_NODELIST") != nullptr && (tasks == nullptr || to_integer(tasks) == 1);
}

bool is_this_host(const std::string& name) {
  const std::string own = to_lower(this_host_name());
  const std::string given = to_lower(name);
  const char* in_slurm = std::getenv("SLURMD_NODENAME");
  return is_loopback(given) || given == own || own.starts_with(given + ".") || given.starts_with(own + ".") ||
         name == agent_host_name() || (in_slurm != nullptr && name == in_slurm);
}

// One argument holds at most 128 KiB, so the names go in a file that the starter reads through this process.
std::string file_of(const std::vector<JobHost>& hosts) {
  std::string names;
  for (const JobHost& host : hosts) names += host.name + "\n";
  static std::map<std::string, FileDescriptor> files;
  FileDescriptor& file = files[names];
  if (!file) file = create_memory_file("weft-hosts");
  resize_memory_file(file.get(), names.size());
  if (::pwrite(file.get(), names.data(), names.size(), 0) != std::ssize(names)) fail_errno("list the hosts");
  return fmt::format("/proc/{}/fd/{}", ::getpid(), file.get());
}

// Each supervisor learns its name from SLURMD_NODENAME.
Command by_srun(const std::string& srun, const std::vector<JobHost>& hosts, const std::string& weft) {
  const std::string count = std::to_string(hosts.size());
  return {srun,
          "--nodes=" + count,
          "--ntasks=" + count,
          "--ntasks-per-node=1",
          "--nodelist=" + (hosts.size() == 1 ? hosts.front().name : file_of(hosts)),
          "--mpi=none",
          "--whole",
          "--overlap",
          "--cpu-bind=none",
          "--no-kill",
          "--kill-on-bad-exit=0",
          "--export=ALL",
          weft,
          "supervisor"};
}

// Variables are passed by name, which keeps the token off every command line.
Command by_mpirun(const std::string& mpirun, const std::vector<JobHost>& hosts, const std::string& weft) {
  static const std::string version =
      in_context("a job on several hosts needs mpirun, or srun inside an allocation",
                 [&] { return run_program({mpirun, "--version"}, "", std::chrono::seconds(30)); });
  const bool is_open_mpi =
      version.find("Open MPI") != std::string::npos || version.find("OpenRTE") != std::string::npos;
  // Both take an IPv6 address's colon for the start of a slot count, except in Open MPI's hostfiles, which
  // cannot be mixed with --host.
  const bool has_ipv6 = std::ranges::any_of(
      hosts, [](const JobHost& host) { return host.name.find(':') != std::string::npos; });
  if (has_ipv6 && !is_open_mpi)
    fail(ErrorCode::invalid_argument, "this mpirun cannot take IPv6 addresses: give the hosts' names");
  Command command = is_open_mpi ? Command{mpirun, "--bind-to", "none"}
                                : Command{mpirun, "-disable-auto-cleanup", "-f", file_of(hosts), "-ppn", "1"};
  // Open MPI 4's usual way to compress the list of hosts refuses colons.
  if (has_ipv6) command.insert(command.end(), {"--mca", "regx", "naive"});
  for (const JobHost& host : hosts) {
    if (&host != &hosts.front()) command.emplace_back(":");
    if (is_open_mpi) {
      command.insert(command.end(),
                     {has_ipv6 ? "--hostfile" : "--host", has_ipv6 ? file_of({host}) : host.name, "-x",
                      kCoordinatorVariable, "-x", kTokenVariable});
      for (const char* name : {"WEFT_TLS", "LD_LIBRARY_PATH"}) {
        if (std::getenv(name) != nullptr) command.insert(command.end(), {"-x", name});
      }
    }
    command.insert(command.end(), {"-n", "1", weft, "supervisor", host.name});
  }
  return command;
}

}  // namespace

std::vector<JobHost> default_hosts() {
  const char* allocation = std::getenv("SLURM_JOB_NODELIST");
  if (allocation == nullptr || !owns_allocation()) return {{agent_host_name()}};
  return in_context("SLURM_JOB_NODELIST", [&] { return parse_host_list(allocation); });
}

Starter choose_starter(const std::vector<JobHost>& hosts, std::string via) {
  const std::string weft = std::filesystem::read_symlink("/proc/self/exe");
  if (via.empty() && hosts.size() == 1 && is_this_host(hosts.front().name)) {
    return {{weft, "supervisor", hosts.front().name}, true};
  }
  if (via.empty()) via = owns_allocation() ? "srun" : "mpirun";
  if (std::filesystem::path(via).filename() == "srun") return {by_srun(via, hosts, weft)};
  Starter starter{by_mpirun(via, hosts, weft)};
  // Open MPI probes the idle connections to its daemons, and would end the job after an outage of 3 to 8
  // minutes.
  for (const char* name : {"OMPI_MCA_oob_tcp_keepalive_time", "PRTE_MCA_oob_tcp_keepalive_time"}) {
    if (std::getenv(name) == nullptr) starter.environment.push_back(std::string(name) + "=0");
  }
  return starter;
}

Starter starter_for(const JobHost& host, const std::string& via) {
  return choose_starter({host}, is_this_host(host.name) ? "" : via);
}

}  // namespace weft::launcher
