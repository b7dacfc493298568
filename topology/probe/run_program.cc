#include "topology/probe/run_program.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "support/deadline.h"
#include "support/file_descriptor.h"
#include "support/text.h"

namespace weft {
namespace {

// Files in memory take the place of pipes, so that neither side can block the other.
FileDescriptor memory_file(std::string_view content = {}) {
  FileDescriptor file(::memfd_create("weft-program", MFD_CLOEXEC), "create a memory file");
  if (::pwrite(file.get(), content.data(), content.size(), 0) != std::ssize(content))
    fail_errno("write a memory file");
  return file;
}

std::string content_of(const FileDescriptor& file) {
  std::string content(::lseek(file.get(), 0, SEEK_END), '\0');
  if (::pread(file.get(), content.data(), content.size(), 0) != std::ssize(content))
    fail_errno("read a memory file");
  return content;
}

}  // namespace

std::string run_program(const std::vector<std::string>& command, std::string_view input,
                        std::chrono::seconds limit) {
  const std::array streams{memory_file(input), memory_file(), memory_file()};
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < std::ssize(streams); ++stream)
    ::posix_spawn_file_actions_adddup2(&actions, streams[stream].get(), stream);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    fail(ErrorCode::unsupported, "cannot run {}: {}", command[0], std::generic_category().message(error));

  int status = 0;
  for (const Deadline deadline(limit); ::waitpid(child, &status, WNOHANG) == 0;) {
    if (deadline.expired()) {
      ::kill(child, SIGKILL);
      ::waitpid(child, nullptr, 0);
      fail(ErrorCode::system, "{} did not finish in {} s", command[0], limit.count());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (status != 0)
    fail(ErrorCode::system, "{} failed: {:.200}", command[0], printable(trim(content_of(streams[2]))));
  return content_of(streams[1]);
}

}  // namespace weft
