// Version 1 of the PMI wire protocol: lines of words, NAME=VALUE, on a socket that the launcher leaves open.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

#include "runtime/bootstrap/rendezvous/rendezvous.h"
#include "support/socket/stream_socket.h"
#include "support/text.h"

namespace weft {
namespace {

// In hexadecimal this stays under the 1,024 characters that Hydra and Slurm allow for a whole line.
static_assert(sizeof(Noticeboard::Record) <= 384);
constexpr Seconds kLauncherLimit{60};

std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at + 1 < text.size(); at += 2) {
    bytes += static_cast<char>(to_integer(text.substr(at, 2), 16).value_or(0));
  }
  return bytes;
}

std::string_view word_of(std::string_view line, const std::string& name) {
  for (const std::string_view word : split(line)) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return {};
}

ino_t inode_of(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// This process's one conversation with the launcher, which an MPI library may take turns in.
class PmiSession {
 public:
  explicit PmiSession(int fd)
      : inherited_(fd),
        socket_({::fcntl(fd, F_DUPFD_CLOEXEC, 3), "use the socket that PMI_FD names"},
                "the launcher (PMI_FD)") {
    ask("cmd=init pmi_version=1 pmi_subversion=1");
    space_ = word_of(ask("cmd=get_my_kvsname"), "kvsname");
  }
  PmiSession(const PmiSession&) = delete;
  PmiSession& operator=(const PmiSession&) = delete;

  // mpiexec counts an exit without this as a crash. MPI_Finalize says it for us, and closes its socket.
  ~PmiSession() {
    if (::getpid() != owner_ || abandoned_ || inode_of(inherited_) != inode_of(socket_.fd())) return;
    try {
      ask("cmd=finalize");
    } catch (...) {  // NOLINT(bugprone-empty-catch): the launcher has gone
    }
  }

  // Collective. `record` is rank 0's, and empty on the others.
  std::string broadcast(std::string_view record, Seconds timeout) {
    const std::scoped_lock lock(mutex_);
    if (abandoned_) fail(ErrorCode::system, "an earlier start-up under this launcher has timed out");
    const std::string key = fmt::format("weft-{}", ++round_);
    if (!record.empty()) ask(fmt::format("cmd=put kvsname={} key={} value={}", space_, key, to_hex(record)));

    abandoned_ = true;
    socket_.write("cmd=barrier_in\n", timeout);
    // The launcher cannot say who is missing.
    for (Deadline deadline(timeout); !socket_.await(POLLIN, Seconds(0));)
      check_start_up_deadline(deadline, {}, 0);
    socket_.read_line(timeout);
    abandoned_ = false;
    return from_hex(word_of(ask(fmt::format("cmd=get kvsname={} key={}", space_, key)), "value"));
  }

 private:
  std::string ask(const std::string& question) {
    socket_.write(question + "\n", kLauncherLimit);
    std::string answer = socket_.read_line(kLauncherLimit);
    if (const std::string_view code = word_of(answer, "rc"); !code.empty() && code != "0") {
      fail(ErrorCode::system, "the launcher refuses PMI's {}: {:.200}", word_of(question, "cmd"),
           printable(answer));
    }
    return answer;
  }

  int inherited_;
  StreamSocket socket_;
  pid_t owner_ = ::getpid();
  std::string space_;
  std::mutex mutex_;
  int round_ = 0;
  bool abandoned_ = false;  // a barrier is still open
};

}  // namespace

std::unique_ptr<Bootstrap> pmi_bootstrap(int fd, int rank, int size) {
  static PmiSession session(fd);
  return rendezvous(std::make_unique<BroadcastBoard>(std::bind_front(&PmiSession::broadcast, &session)), rank,
                    size);
}

}  // namespace weft
