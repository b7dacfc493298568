#include "launcher/supervisor/supervisor.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>

#include "control/settings.h"
#include "launcher/agent/agent.h"
#include "launcher/headroom.h"
#include "launcher/job_directory.h"
#include "launcher/process_state.h"
#include "launcher/signals.h"
#include "launcher/spawn.h"
#include "launcher/supervisor/binding.h"
#include "launcher/supervisor/line_reader.h"
#include "launcher/wire/streams.h"
#include "support/codec.h"
#include "support/log.h"
#include "support/socket/tcp.h"
#include "support/text.h"
#include "topology/discover/discover.h"
#include "topology/discover/processors.h"

namespace weft::launcher {
namespace {

// Output that the launcher has not yet written. Beyond it the ranks wait, and verdicts never queue behind
// more.
constexpr int64_t kOutputCredit = 256 * kKiB;
// While the launcher is out of reach or suspended, a rank that waited to write would hold up all the others.
constexpr int64_t kOutputKeptInOutage = 256 * kMiB;
// For ranks that are cut off from the launcher to act on their verdict.
constexpr Seconds kLastWords{3};
constexpr Seconds kReachLimit{30};

// Without what would make the ranks believe that they are this supervisor, or part of an outer job.
Environment environment_for_ranks() {
  Environment environment = Environment::inherited();
  for (const char* prefix : {"PMIX_", "PMI_", "OMPI_COMM_WORLD_", "OMPI_MCA_ess", "OMPI_MCA_pmix",
                             "OMPI_MCA_orte_", "TORCHELASTIC_", "WEFT_TOKEN=", "WEFT_COORDINATOR="}) {
    environment.unset_prefix(prefix);
  }
  return environment;
}

class Supervisor {
 public:
  explicit Supervisor(const std::string& host)
      : line_(Line::dial({[] {
                            return Contact{.addresses = process_settings().coordinator,
                                           .token = process_settings().token};
                          },
                          std::max(kReachLimit, process_settings().host_timeout), process_settings().tls})),
        host_(discover_host().hosts.front()),
        agent_(LocalListener(), host,
               {.send = [this](const Upward& message) { line_->send(message); },
                .outage = [this] { return line_->state().outage; },
                .admit = [this](const control::Attach&) { return start_.job; }}) {
    const char* switches = std::getenv("SLURM_TOPOLOGY_ADDR");
    line_->send(Hello{.host = host,
                      .nvlink_domain = host_.nvlink_fabric,
                      .switches = switches ? switches : "",
                      .free_port = ReservedPort(false).number()});
  }

  void run() {
    Goodbye goodbye;
    try {
      while ((start_.ranks == 0 || start_.stays || running() > 0) && !(orphaned_ && orphaned_->expired()))
        advance();
    } catch (...) {
      const Failure failure = current_failure();
      goodbye = {failure.what(), failure.code()};
    }
    kill_descendants();
    for (Rank& rank : ranks_) drain(rank);
    line_->send(goodbye);
    take_leave();
    if (job_lock_) job_lock_->tidy_if_released();
  }

 private:
  struct Rank {
    int number = 0;
    pid_t pid = 0;  // 0 once it is collected
    std::array<LineReader, 2> outputs;
    std::optional<Replace> successor;  // to be started once it is collected
  };

  int64_t running() const { return std::ssize(ranks_) - std::ranges::count(ranks_, 0, &Rank::pid); }

  // The launcher is owed the ranks' last output and their statuses, even if it is away for a while.
  void take_leave() {
    const Settings& settings = process_settings();
    const Seconds patience = orphaned_ ? kLastWords : std::max(settings.timeout, settings.host_timeout);
    for (std::optional<Deadline> hurry; !line_->close(Seconds(0.1));) {
      for (const int signal : signals_.take()) terminated_ |= signal != SIGCHLD;
      if (terminated_ && !hurry) hurry.emplace(Seconds(0.5));
      const std::optional<Outage> outage = line_->state().outage;
      if ((hurry && hurry->expired()) || (outage && outage->length() >= patience)) return;
    }
  }

  void advance() {
    const Line::State line = line_->state();
    const bool launcher_is_away = line.outage || line.silence > 2 * heartbeat_period() + Seconds(1);
    if (terminated_ && (launcher_is_away || start_.ranks == 0)) end_without_launcher(line);
    const int64_t least_credit = launcher_is_away ? -kOutputKeptInOutage : 0;
    std::vector<int> fds = agent_.fds();
    fds.insert(fds.end(), {signals_.fd(), line_->fd()});
    for (const Rank& rank : ranks_) {
      if (credit_ > least_credit) fds.insert(fds.end(), {rank.outputs[0].fd(), rank.outputs[1].fd()});
    }
    wait_readable(fds, agent_.patience());
    for (Line::Arrival& arrival : line_->take()) {
      std::visit(Match{[&](Downward& message) { obey(std::move(message)); },
                       [&](Hangup& hangup) { lose_launcher(hangup.reason); }},
                 arrival);
    }
    // Each in turn comes first, so that a rank that floods cannot use up all the credit.
    for (size_t turn = 0; turn < ranks_.size() && credit_ > least_credit; ++turn) {
      Rank& rank = ranks_[next_speaker_++ % ranks_.size()];
      for (const bool is_error : {false, true}) forward(rank, is_error, rank.outputs[is_error].read());
    }
    for (const int signal : signals_.take()) {
      if (signal == SIGCHLD) {
        collect_statuses();
      } else {
        terminated_ = true;
        line_->send(Terminated{});
      }
    }
    agent_.advance();
    if (agent_.is_cut_off() && !orphaned_) orphaned_.emplace(kLastWords);
  }

  // mpirun sends SIGTERM when the launcher has died, and SIGKILL a second later.
  void end_without_launcher(const Line::State& line) {
    if (line.is_refused || start_.ranks == 0) {
      orphaned_.emplace(Seconds(0));
    } else if (!std::exchange(has_signalled_, true)) {
      pass_on(SIGTERM);
    }
    start_.stays = false;
  }

  void obey(Downward message) {
    if (const auto* written = std::get_if<Written>(&message)) credit_ += static_cast<int64_t>(written->bytes);
    if (const auto* signal = std::get_if<Signal>(&message)) {
      has_signalled_ |= signal->number == SIGTERM;
      pass_on(signal->number);
    }
    if (const auto* refusal = std::get_if<Refusal>(&message)) lose_launcher(refusal->reason);
    if (std::holds_alternative<Dismiss>(message)) start_.stays = false;
    if (const auto* order = std::get_if<Replace>(&message)) return replace(*order);
    if (auto* start = std::get_if<Start>(&message)) return start_ranks(std::move(*start));
    agent_.handle(std::move(message));
  }

  void start_ranks(Start start) {
    start_ = std::move(start);
    if (!start_.job_directory.empty()) job_lock_.emplace(start_.job_directory);
    make_room_for_files(3 * start_.ranks);  // its two outputs, and its socket
    if (!start_.directory.empty() && ::chdir(start_.directory.c_str()) != 0)
      fail_errno("enter " + printable(start_.directory));
    cpus_ = bind_ranks(*host_.hardware, bound_cpus(), start_.ranks, start_.binding);
    for (int local = 0; local < start_.ranks && !start_.replaces; ++local)
      ranks_.push_back(start_rank({start_.first_rank + local}));
  }

  Rank start_rank(const Replace& order) {
    Environment environment = environment_for_ranks();
    for (const std::string& entry : start_.environment) environment.set(entry);
    environment.set(kLauncherVariable, agent_.socket_name());
    for (const char* name : {kRankVariable, "RANK", "ROLE_RANK"})
      environment.set(name, std::to_string(order.rank));
    const int local = order.rank - start_.first_rank;
    environment.set("LOCAL_RANK", std::to_string(local));
    environment.unset_prefix(kReplacementVariable);
    if (order.generation > 0) environment.set(kReplacementVariable, std::to_string(order.communicator));

    Rank rank{order.rank, 0, {LineReader(start_.to_terminal), LineReader(start_.to_terminal)}};
    const FileDescriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
    const FileDescriptor output = rank.outputs[0].take_writer();
    const FileDescriptor errors = rank.outputs[1].take_writer();
    rank.pid = spawn({start_.command, environment, rank.number == 0 ? -1 : nothing.get(), output.get(),
                      errors.get(), cpus_.at(local)});
    agent_.note_start(rank.number, rank.pid, order.generation);
    return rank;
  }

  void replace(const Replace& order) {
    const auto old = std::ranges::find(ranks_, order.rank, &Rank::number);
    if (old == ranks_.end()) return ranks_.push_back(start_rank(order));
    if (old->pid == 0) return void(*old = start_rank(order));
    old->successor = order;
    ::kill(-old->pid, SIGKILL);
  }

  // Those that end a program go to the rank's whole group, as a terminal's would.
  void pass_on(int signal) const {
    const bool ends = signal != SIGUSR1 && signal != SIGUSR2;
    for (const Rank& rank : ranks_) {
      if (rank.pid == 0) continue;
      ::kill(ends ? -rank.pid : rank.pid, signal);
      if (ends) ::kill(-rank.pid, SIGCONT);
    }
  }

  void collect_statuses() {
    std::vector<std::pair<Rank*, int>> ended;
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank = std::ranges::find(ranks_, pid, &Rank::pid);
      if (rank != ranks_.end()) ended.emplace_back(&*rank, status);
    }
    // Of those found together, one that was killed is more likely the cause than one that gave up.
    std::ranges::partition(ended, [](const auto& entry) { return WIFSIGNALED(entry.second); });
    for (const auto& [rank, wait_status] : ended) {
      // Its helpers, such as data loaders, would hold on to memory and GPUs that a replacement needs.
      if (start_.stays && wait_status != 0) ::kill(-rank->pid, SIGKILL);
      rank->pid = 0;
      drain(*rank);
      const Exit exit = exit_of(wait_status);
      agent_.note_exit(rank->number, exit.ending, exit.status);
      if (const std::optional<Replace> order = rank->successor; order && start_.stays)
        *rank = start_rank(*order);
    }
  }

  void drain(Rank& rank) {
    for (const bool is_error : {false, true}) forward(rank, is_error, rank.outputs[is_error].drain());
  }

  void forward(const Rank& rank, bool is_error, std::string text) {
    if (text.empty()) return;
    if (!orphaned_) credit_ -= std::ssize(text);
    line_->send(Output{rank.number, is_error, std::move(text)});
  }

  void lose_launcher(const std::string& reason) {
    if (orphaned_) return;
    orphaned_.emplace(Seconds(0));
    agent_.lose_coordinator(reason);
    if (start_.ranks == 0) log_line(fmt::format("{} cannot work for the launcher: {}", host_.name, reason));
  }

  Signals signals_{SIGCHLD, SIGTERM, SIGINT, SIGHUP};
  std::unique_ptr<Line> line_;
  Host host_;
  Agent agent_;
  Start start_;
  std::vector<CpuList> cpus_;  // by local rank
  std::vector<Rank> ranks_;
  size_t next_speaker_ = 0;
  int64_t credit_ = kOutputCredit;
  std::optional<JobLock> job_lock_;
  std::optional<Deadline> orphaned_;
  bool terminated_ = false;
  bool has_signalled_ = false;  // the ranks have had SIGTERM
};

}  // namespace

int run_supervisor(const std::string& host) {
  if (process_settings().coordinator.empty())
    fail(ErrorCode::invalid_argument, "only `weft run` starts a supervisor");
  adopt_orphans();
  Supervisor(host).run();
  // The launcher knows how the ranks have fared. Any other status would make mpirun end the other hosts.
  return 0;
}

}  // namespace weft::launcher
