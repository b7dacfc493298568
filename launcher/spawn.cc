#include "launcher/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "launcher/headroom.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t at = 0; at < words.size(); ++at) pointers[at] = words[at].data();
  return pointers;
}

// The parent has threads, so nothing here may allocate or lock.
[[noreturn]] void become(const Child& child, char** arguments, char** environment,
                         const std::vector<cpu_set_t>& cpus, pid_t parent, int report) {
  ::prctl(PR_SET_PDEATHSIG, child.signal_at_our_death);
  if (::getppid() != parent) ::_exit(1);
  ::setsid();
  if (child.input >= 0) ::dup2(child.input, STDIN_FILENO);
  if (child.output >= 0) ::dup2(child.output, STDOUT_FILENO);
  if (child.errors >= 0) ::dup2(child.errors, STDERR_FILENO);
  if (!cpus.empty()) ::sched_setaffinity(0, cpus.size() * sizeof(cpu_set_t), cpus.data());
  restore_file_limit();
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  environ = environment;  // so that the child's own PATH finds the program
  ::execvp(arguments[0], arguments);
  const int error = errno;
  ::_exit(::write(report, &error, sizeof error) > 0 ? 127 : 126);
}

}  // namespace

Environment Environment::inherited() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.entries_.emplace_back(*entry);
  return environment;
}

void Environment::set(std::string_view name, std::string_view value) {
  set(fmt::format("{}={}", name, value));
}

void Environment::set(const std::string& entry) {
  unset_prefix(entry.substr(0, entry.find('=')) + "=");
  entries_.push_back(entry);
}

void Environment::unset_prefix(std::string_view prefix) {
  std::erase_if(entries_, [&](const std::string& entry) { return entry.starts_with(prefix); });
}

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("create a pipe");
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

pid_t spawn(Child child) {
  std::vector<std::string> entries = child.environment.entries();
  std::vector<char*> environment = pointers_to(entries);
  std::vector<char*> arguments = pointers_to(child.command);
  std::vector<cpu_set_t> cpus(child.cpus.empty() ? 0 : child.cpus.back() / CPU_SETSIZE + 1);
  for (const int cpu : child.cpus) CPU_SET(cpu % CPU_SETSIZE, &cpus[cpu / CPU_SETSIZE]);

  // A successful exec closes this pipe; a failed one sends its errno.
  Pipe report = open_pipe();
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0) fail_errno("start a process");
  if (pid == 0) become(child, arguments.data(), environment.data(), cpus, parent, report.writer.get());
  report.writer = {};
  int error = 0;
  if (::read(report.reader.get(), &error, sizeof error) <= 0) return pid;
  ::waitpid(pid, nullptr, 0);
  errno = error;
  if (error == ENOMEM || error == EAGAIN || error == EMFILE)
    fail_errno("run " + printable(child.command.front()));
  fail(ErrorCode::invalid_argument, "cannot run '{}': {}", printable(child.command.front()),
       std::generic_category().message(error));
}

}  // namespace weft::launcher
