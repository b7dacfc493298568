#include "launcher/process_state.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "support/deadline.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

// A process in a driver that has hung cannot be collected.
constexpr Seconds kKillLimit{10};

std::vector<int> numbered_entries(const char* folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const auto number = to_integer(entry->path().filename().string())) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

ProcessState process_state(int pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  // After the name, which may hold anything: state, parent, group, session, terminal, its group, flags.
  const std::vector<std::string_view> fields = split(std::string_view(line).substr(line.rfind(')') + 1));
  if (fields.size() < 7) return {};
  constexpr unsigned kExitingFlag = 4;
  return {.parent = to_integer(fields[1]).value_or(0),
          .is_running = fields[0] == "R",
          .is_stopped = fields[0] == "T" || fields[0] == "t",
          .is_exiting = (to_integer<unsigned>(fields[6]).value_or(0) & kExitingFlag) != 0};
}

Exit exit_of(int wait_status) {
  if (!WIFSIGNALED(wait_status))
    return {WEXITSTATUS(wait_status), fmt::format("exited with status {}", WEXITSTATUS(wait_status))};
  const int signal = WTERMSIG(wait_status);
  return {128 + signal, fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal))};
}

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) fail_errno("adopt orphans");
}

// A child's id cannot be reused before it is collected, so no stranger is ever hit.
void kill_descendants() {
  for (const Deadline deadline(kKillLimit); !deadline.expired();) {
    pid_t collected = 0;
    while ((collected = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (collected < 0) return;
    for (const int pid : numbered_entries("/proc")) {
      if (process_state(pid).parent == ::getpid()) ::kill(pid, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void close_inherited_files() {
  for (const int fd : numbered_entries("/proc/self/fd")) {
    if (fd > STDERR_FILENO) ::close(fd);
  }
}

}  // namespace weft::launcher
