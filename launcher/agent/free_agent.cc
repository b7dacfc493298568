#include "launcher/agent/free_agent.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <thread>

#include "control/settings.h"
#include "launcher/agent/agent.h"
#include "launcher/coordinator/coordinator.h"
#include "launcher/process_state.h"
#include "launcher/signals.h"
#include "support/headroom.h"
#include "support/log.h"
#include "support/random.h"
#include "support/socket/tcp.h"
#include "topology/discover/processors.h"

namespace weft::launcher {
namespace {

// For a first client, and for agents that are still starting when all the others have left.
constexpr Seconds kLinger{3};

// The coordinator, on a thread of the agent whose host has the job's first process.
class HostedCoordinator {
 public:
  explicit HostedCoordinator(const control::Attach& attach)
      : token_(attach.token.empty() ? random_text(2) : attach.token),
        loopback_only_(!attach.listen.starts_with('[')),
        hub_(Hub::open({attach.listen, attach.port_is_reserved, token_, process_settings().tls})),
        // Ranks that have no token look for the directory, under the name that they all know.
        directory_(attach.token.empty() ? attach.job : new_job_id(), contact()),
        coordinator_(*hub_, directory_,
                     {.command = attach.program,
                      .processes = attach.processes,
                      .loopback_only = loopback_only_,
                      .say = log_line}),
        thread_([this, processes = attach.processes](const std::stop_token& stop) { run(stop, processes); }) {
  }

  Contact contact() const {
    return {.host = this_host_name(),
            .addresses = advertised_addresses(hub_->port(), loopback_only_),
            .token = token_};
  }

 private:
  // `stop` says that this host's processes have gone. Other hosts' may go on for long.
  void run(const std::stop_token& stop, int processes) try {
    for (Deadline idle(kLinger);;) {
      // mpirun waits for this process, which has its standard error, so the end must not take a whole tick.
      const bool may_end = coordinator_.agents_likely_alive() == 0;
      wait_readable(std::array{hub_->fd()}, may_end ? std::chrono::milliseconds(2) : Coordinator::kTick);
      for (Hub::Arrival& arrival : hub_->take()) coordinator_.handle(std::move(arrival));
      coordinator_.advance();
      // gRPC would leave the other hosts waiting without a word.
      if (std::ssize(coordinator_.job().processes) < processes)
        require_descriptors(2, "for the hosts' connections");
      if (coordinator_.agents_likely_alive() > 0 || !stop.stop_requested()) {
        idle = Deadline(kLinger);
      } else if (idle.expired() || std::ssize(coordinator_.job().processes) >= processes) {
        return coordinator_.finish(false);
      }
    }
  } catch (const std::exception&) {
    warn("the job's coordinator has failed: {}", current_failure().what());
    ::_exit(1);
  }

  std::string token_;
  bool loopback_only_;
  std::unique_ptr<Hub> hub_;
  JobDirectory directory_;
  Coordinator coordinator_;
  std::jthread thread_;
};

class FreeAgent {
 public:
  explicit FreeAgent(LocalListener listener)
      : agent_(std::move(listener), agent_host_name(),
               {.send = [this](const Upward& message) { send(message); },
                .outage = [this] { return line_ ? line_->state().outage : std::nullopt; },
                .admit = [this](const control::Attach& attach) { return admit(attach); }}) {}

  void run() {
    for (const Deadline first_client(kLinger);
         agent_.has_clients() || (!had_client_ && !first_client.expired());) {
      std::vector<int> fds = agent_.fds();
      fds.push_back(signals_.fd());
      if (line_) fds.push_back(line_->fd());
      wait_readable(fds, agent_.patience());
      if (!signals_.take().empty()) send(Terminated{});
      for (Line::Arrival& arrival : line_ ? line_->take() : std::vector<Line::Arrival>()) {
        if (const auto* hangup = std::get_if<Hangup>(&arrival)) {
          agent_.lose_coordinator(hangup->reason);
        } else {
          agent_.handle(std::get<Downward>(std::move(arrival)));
        }
      }
      agent_.advance();
      had_client_ |= agent_.has_clients();
    }
    send(Goodbye{});
    if (line_) line_->close(kLinger);
  }

 private:
  void send(const Upward& message) const {
    if (line_) line_->send(message);
  }

  std::string admit(const control::Attach& attach) {
    if (!attach.listen.empty() && !coordinator_) coordinator_ = std::make_unique<HostedCoordinator>(attach);
    if (line_) return attach.job;
    std::function<Contact()> find =
        [given = Contact{.addresses = attach.coordinator, .token = attach.token}] { return given; };
    if (attach.coordinator.empty())
      find = [job = jobs_folder() / attach.job] { return read_contact(job).value_or(Contact{}); };
    if (coordinator_) find = [own = coordinator_->contact()] { return own; };
    line_ = Line::dial({std::move(find), Seconds(attach.patience_seconds), process_settings().tls});
    line_->send(Hello{.host = agent_host_name()});
    return attach.job;
  }

  Signals signals_{SIGTERM};
  std::unique_ptr<HostedCoordinator> coordinator_;  // outlasts the others, which frees the listener's name
  std::unique_ptr<Line> line_;
  Agent agent_;
  bool had_client_ = false;
};

}  // namespace

int run_free_agent() {
  struct stat input{};
  if (::fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode))
    fail(ErrorCode::invalid_argument, "only a rank starts an agent");
  // Launchers signal a rank's whole group, and the agent must outlive the rank to say what became of it.
  if (const pid_t pid = ::fork(); pid != 0) ::_exit(pid < 0);
  ::setsid();
  close_inherited_files();
  raise_file_limit();
  FileDescriptor listener(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "take over the listener");
  ::dup2(STDOUT_FILENO, STDIN_FILENO);
  // The rank that started this process may be bound to one core, and spin on it.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  ::sched_setaffinity(0, sizeof all, &all);
  const SuspensionWatch suspensions;
  FreeAgent(LocalListener(std::move(listener))).run();
  return 0;
}

}  // namespace weft::launcher
