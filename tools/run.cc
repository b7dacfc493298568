#include <CLI/CLI.hpp>

#include <cstdlib>
#include <memory>

#include "control/settings.h"
#include "launcher/agent/free_agent.h"
#include "launcher/run/job.h"
#include "launcher/supervisor/binding.h"
#include "launcher/supervisor/supervisor.h"
#include "support/text.h"
#include "tools/command.h"
#include "topology/read/read.h"

namespace weft::tools {
namespace {

using launcher::JobHost;

struct RunOptions {
  std::optional<int> ranks;
  std::optional<int> ranks_per_host;
  std::optional<std::string> hostfile;
  std::optional<std::string> hosts;
  std::vector<std::string> topology;
  std::vector<std::string> exports;
  std::optional<std::string> replace;
  std::string output_folder;
  bool dry_run = false;
  launcher::JobOptions job{.binding = launcher::kBindings.front()};
};

std::vector<std::string> program_of(const CLI::App& command, const std::vector<std::string>& from_dashes) {
  std::vector<std::string> program = command.remaining();
  // After the program's name, a -- is the program's own.
  const bool dashes_are_ours = program.empty() && !from_dashes.empty();
  if (!program.empty() && program.front().starts_with('-')) {
    fail(ErrorCode::invalid_argument, "weft run has no option {}", program.front());
  }
  program.insert(program.end(), from_dashes.begin() + dashes_are_ours, from_dashes.end());
  if (program.empty()) fail(ErrorCode::invalid_argument, "name a program: weft run -n 4 -- PROGRAM ARGS...");
  return program;
}

std::vector<JobHost> hosts_of(const RunOptions& options) {
  std::vector<JobHost> hosts =
      options.hostfile
          ? in_context(*options.hostfile,
                       [&] { return launcher::parse_hostfile(read_text_file(*options.hostfile)); })
      : options.hosts ? in_context("--hosts", [&] { return launcher::parse_host_list(*options.hosts); })
                      : launcher::default_hosts();
  if (!options.topology.empty()) launcher::locate_hosts(hosts, read_topology(options.topology));
  launcher::order_hosts(hosts);
  return hosts;
}

std::string exported(const std::string& given) {
  if (given.empty() || given.starts_with('='))
    fail(ErrorCode::invalid_argument, "-x takes NAME or NAME=VALUE");
  if (given.find('=') != std::string::npos) return given;
  const char* value = std::getenv(given.c_str());
  if (value == nullptr)
    fail(ErrorCode::invalid_argument, "-x {}: that variable is not set", printable(given));
  return given + "=" + value;
}

void print_dry_run(const launcher::JobOptions& job) {
  int first = 0;
  for (const JobHost& host : job.hosts) {
    fmt::print("{}: {}\n", host.name,
               host.ranks == 1 ? fmt::format("rank {}", first)
                               : fmt::format("ranks {}-{}", first, first + host.ranks - 1));
    first += host.ranks;
  }
  const bool one_by_one = job.most_respawns > 0 && !job.starter.is_local;
  for (const JobHost& host : job.spares) {
    if (one_by_one && host.slots != 0) fmt::print("{}: spare\n", host.name);
  }
  fmt::print("program: {}\nbinding: {}\nstarted by: {}{}\n", join(job.command, " "), job.binding,
             join((one_by_one ? launcher::starter_for(job.hosts.back(), job.via) : job.starter).command, " "),
             one_by_one ? ", and the like for each host" : "");
}

int run(RunOptions options) {
  launcher::JobOptions& job = options.job;
  job.hosts = hosts_of(options);
  job.spares = launcher::share_ranks(job.hosts, options.ranks, options.ranks_per_host);
  job.keep_going |= job.most_respawns > 0;
  job.console.folder = options.output_folder;
  for (const std::string& given : options.exports) job.environment.push_back(exported(given));
  if (options.replace) {
    if (!names_torch_backends(*options.replace)) {
      fail(ErrorCode::invalid_argument, "--replace takes gloo, nccl or gloo,nccl, not '{}'",
           printable(*options.replace));
    }
    job.environment.push_back(fmt::format("{}={}", kTorchReplaceVariable, *options.replace));
  }
  job.starter = launcher::choose_starter(job.hosts, job.via);
  if (!options.dry_run) return launcher::run_job(std::move(job));
  print_dry_run(job);
  return kExitSuccess;
}

}  // namespace

Action define_run(CLI::App& command, const std::vector<std::string>& from_dashes) {
  const auto options = std::make_shared<RunOptions>();
  const CLI::Range count(1, 1 << 24);
  command.add_option("-n,--np", options->ranks, "Ranks to start (default: one for each slot)")->check(count);
  CLI::Option* hostfile =
      command.add_option("--hostfile", options->hostfile, "Hosts, in Open MPI's or MPICH's syntax");
  command.add_option("-H,--hosts,--host", options->hosts, "Hosts, as in a,b:4,gpu[01-08]")
      ->excludes(hostfile);
  command.add_option("-N,--ranks-per-host", options->ranks_per_host, "Instead of the hosts' slots")
      ->check(count);
  command.add_option("--topology", options->topology, "Order the hosts by this file, as weft topo reads it")
      ->allow_extra_args(false);
  command.add_option("-x", options->exports, "NAME or NAME=VALUE, for every rank")->allow_extra_args(false);
  command.add_option("--replace", options->replace, "PyTorch's backends that Weft stands in for: gloo,nccl");
  command
      .add_option("--bind", options->job.binding,
                  "Of the cores near its GPU, a rank gets a share, one core, or all that are near")
      ->check(CLI::IsMember(std::vector<std::string>(launcher::kBindings.begin(), launcher::kBindings.end())))
      ->capture_default_str();
  command.add_option("--via", options->job.via, "The srun or mpirun that reaches the hosts");
  command.add_flag("--tag-output", options->job.console.tag, "Put its rank before each line");
  command.add_option("--output-dir", options->output_folder, "Write each rank's output to files there");
  command.add_flag("--keep-going", options->job.keep_going, "Let the others go on when a rank fails");
  command
      .add_option("--respawn", options->job.most_respawns,
                  "Also start up to this many replacements for lost ranks, when the others call weft_restore")
      ->check(CLI::Range(0, 1 << 24));
  command.add_flag("--dry-run", options->dry_run, "Show where the ranks would run, and start nothing");
  command.prefix_command();
  command.footer("The program and its arguments follow: weft run -n 4 -- PROGRAM ARGS...");
  return [options, &command, from_dashes] {
    options->job.command = program_of(command, from_dashes);
    return run(*options);
  };
}

Action define_supervisor(CLI::App& command) {
  const auto host = std::make_shared<std::string>();
  command.group("")->add_option("host", *host)->envname("SLURMD_NODENAME")->required();
  return [host] { return launcher::run_supervisor(*host); };
}

Action define_agent(CLI::App& command) {
  command.group("");
  return launcher::run_free_agent;
}

}  // namespace weft::tools
