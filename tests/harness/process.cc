#include "tests/harness/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <regex>

#include "support/error.h"

namespace weft::testing {
namespace {

// Pipes, unlike files, would block a child whose output nobody reads yet.
FileDescriptor capture_file() {
  FileDescriptor file(::memfd_create("output", MFD_CLOEXEC), "create a capture file");
  if (::fcntl(file.get(), F_SETFL, O_APPEND) != 0) fail_errno("set up a capture file");
  return file;
}

std::string contents(const FileDescriptor& file) {
  std::string text(::lseek(file.get(), 0, SEEK_END), '\0');
  if (::pread(file.get(), text.data(), text.size(), 0) < 0) fail_errno("read captured output");
  return text;
}

}  // namespace

Process::Process(const std::vector<std::string>& command, const std::vector<std::string>& environment)
    : out_(capture_file()), err_(capture_file()) {
  std::vector<std::string> words{"env"};
  words.insert(words.end(), environment.begin(), environment.end());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, out_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err_.get(), STDERR_FILENO);
  errno = ::posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (errno != 0) fail_errno("start " + command.front());
}

Process::~Process() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

std::string Process::output_so_far() const { return contents(out_); }

Outcome Process::wait() {
  int status = 0;
  if (::waitpid(std::exchange(pid_, 0), &status, 0) < 0) fail_errno("wait for a child");
  // Open MPI says this when its child for ssh wins a harmless race, as on a busy machine.
  static const std::regex race(R"(\[[^\]\n]{1,80}\] plm:rsh: Warning: setpgid\(.*\n?)");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), contents(out_),
          std::regex_replace(contents(err_), race, "")};
}

}  // namespace weft::testing
