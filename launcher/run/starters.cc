#include "launcher/run/starters.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "control/settings.h"
#include "launcher/process_state.h"
#include "launcher/spawn.h"

namespace weft::launcher {

void Starters::start(const std::string& host, const Starter& starter, bool gets_input) {
  for (auto& [pid, earlier] : running_) {
    if (earlier.host == host && !std::exchange(earlier.is_forgotten, true)) ::kill(pid, SIGTERM);
  }
  const FileDescriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  Child child{.command = starter.command,
              .environment = Environment::inherited(),
              .input = gets_input ? -1 : nothing.get(),
              .signal_at_our_death = SIGTERM};
  child.environment.set(kCoordinatorVariable, coordinator_.addresses);
  child.environment.set(kTokenVariable, coordinator_.token);
  for (const std::string& entry : starter.environment) child.environment.set(entry);
  running_[spawn(std::move(child))] = {host, starter.command.front()};
}

std::vector<Starters::End> Starters::collect() {
  std::vector<End> ends;
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    const auto ended = running_.extract(pid);
    if (ended.empty() || ended.mapped().is_forgotten) continue;
    ends.push_back({ended.mapped().host, ended.mapped().program + " " + exit_of(status).ending});
  }
  return ends;
}

void Starters::signal(int number) const {
  for (const auto& [pid, starter] : running_) ::kill(pid, number);
}

}  // namespace weft::launcher
