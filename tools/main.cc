#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <unistd.h>
#include <weft/weft.hpp>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <set>

#include "control/settings.h"
#include "support/error.h"
#include "support/log.h"
#include "support/running_time.h"
#include "support/text.h"
#include "tools/command.h"
#include "tools/completion/completion.h"

namespace weft::tools {
namespace {

int run_command_line(int argc, char** argv) {
  CLI::App app("Collective communication for distributed training", "weft");
  app.set_version_flag("--version", WEFT_VERSION);
  app.require_subcommand(1);

  std::map<const CLI::App*, Action> actions;
  const auto add = [&](const char* name, const char* summary, const auto& define) {
    CLI::App* command = app.add_subcommand(name, summary);
    actions[command] = define(*command);
  };
  const bool runs_program = argc > 1 && std::string_view(argv[1]) == "run";
  char** const dashes = runs_program ? std::find(argv, argv + argc, std::string_view("--")) : argv + argc;
  add("run", "Start the ranks of a program, on this host or several",
      [&](CLI::App& command) { return define_run(command, {dashes, argv + argc}); });
  add("status", "Show what a job is doing and what slows it, or why it failed", define_status);
  add("bench", "Time and check a collective, under any launcher", define_bench);
  add("check", "Measure the fabric and the hosts, and name what is at fault", define_check);
  add("topo", "Show the GPUs, NICs and switches, and what is wrong with them", define_topo);
  add("plan", "Show how a collective would run, and why", define_plan);
  add("tune", "Time the algorithms on this job, and save the fastest for later jobs", define_tune);
  add("info", "Show this build's features and the settings", define_info);
  add("completion", "Print the script that lets a shell complete this command", define_completion);
  add("agent", "Watch over the ranks on this host", define_agent);
  add("supervisor", "Start the ranks on this host for weft run", define_supervisor);

  if (argc > 1 && std::string_view(argv[1]) == kCompleteRequest)
    return print_completions(app, {argv + 2, argv + argc});
  if (argc > 1 && argv[1][0] != '-' &&
      app.get_subcommands([&](CLI::App* command) { return command->check_name(argv[1]); }).empty()) {
    fail(ErrorCode::invalid_argument, "there is no command '{}'; weft --help lists them", printable(argv[1]));
  }
  // Fingers that know mpirun type this, which CLI11 would read as -n p.
  static char np[] = "--np";
  if (runs_program && argc > 2 && std::string_view(argv[2]) == "-np") argv[2] = np;

  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitSuccess : kExitUsage;
  }
  const CLI::App* const chosen = app.get_subcommands().front();
  // The others start or are ranks, which warn once for their whole job.
  if (std::set<std::string>{"info", "plan", "status", "topo"}.contains(chosen->get_name())) {
    for (const std::string& warning : take_setting_warnings()) warn("{}", warning);
  }
  // The agent forks first. A thread that held a lock at that moment would leave it locked in the child.
  std::optional<SuspensionWatch> suspensions;
  if (chosen->get_name() != "agent") suspensions.emplace();
  return actions.at(chosen)();
}

// A closed standard stream counts as /dev/null, except that writing to standard output still fails. This runs
// before any library's constructor can take its number.
void open_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY);
  }
}
[[gnu::used, gnu::section(".preinit_array")]] void (*const kAtLoad)() = open_closed_streams;

// A write beyond `ulimit -f` is then an error. Were the signal ignored instead, ranks would inherit that.
void block_file_size_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
}

void flush_output() {
  if (std::fflush(stdout) != 0) fail_errno("write to standard output");
  if (std::ferror(stdout) != 0 || !std::cout) fail(ErrorCode::system, "cannot write to standard output");
}

int report(const std::exception& error, bool is_usage) {
  log_line(std::string("error: ") + error.what());
  return is_usage ? kExitUsage : kExitFailure;
}

}  // namespace
}  // namespace weft::tools

int main(int argc, char** argv) {
  weft::tools::block_file_size_signal();
  try {
    const int status = weft::tools::run_command_line(argc, argv);
    weft::tools::flush_output();
    return status;
  } catch (const weft::Error& error) {
    return weft::tools::report(error, error.status() == WEFT_ERROR_INVALID_ARGUMENT);
  } catch (...) {
    const weft::Failure failure = weft::current_failure();
    return weft::tools::report(failure, failure.code() == weft::ErrorCode::invalid_argument);
  }
}
