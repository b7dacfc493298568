#include "launcher/run/job.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "control/settings.h"
#include "launcher/coordinator/coordinator.h"
#include "launcher/headroom.h"
#include "launcher/process_state.h"
#include "launcher/run/crew.h"
#include "launcher/run/respawner.h"
#include "launcher/signals.h"
#include "launcher/spawn.h"
#include "support/random.h"
#include "support/socket/local_socket.h"
#include "support/socket/tcp.h"
#include "support/text.h"
#include "topology/discover/processors.h"
#include "topology/host_list.h"

namespace weft::launcher {
namespace {

// From the first failure to SIGTERM, in which the other ranks get their errors; from there to SIGKILL; and
// from there to giving up on the supervisors.
constexpr Seconds kGrace{3};

int count_ranks(const std::vector<JobHost>& hosts) {
  int ranks = 0;
  for (const JobHost& host : hosts) ranks += host.ranks;
  return ranks;
}

class Job {
 public:
  explicit Job(JobOptions options)
      : options_(std::move(options)),
        hub_(Hub::open(
            {.listen = listen_address(0, is_local()), .token = token_, .tls = process_settings().tls})),
        console_(options_.console),
        directory_(new_job_id(), contact()),
        coordinator_(*hub_, directory_,
                     {.command = join(options_.command, " "),
                      .processes = count_ranks(options_.hosts),
                      .supervised = true,
                      .loopback_only = is_local(),
                      .say = [this](const std::string& line) { console_.say(line); },
                      .on_exit = [this](const Process& process) { note_exit(process); },
                      .on_loss = [this](int agent, size_t processes,
                                        bool is_unreachable) { note_loss(agent, processes, is_unreachable); },
                      .replace = respawns() ? [this](const Replace& order) { replace(order); }
                                            : Restores::Replacer()}),
        crew_(*hub_, options_),
        starters_(contact()),
        respawner_(*hub_, crew_, starters_, options_,
                   [this](const std::string& line) { console_.say(line); }) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { kill_descendants(); }

  int run() {
    start_supervisors();
    while (!abandoned_ && (!started_ || coordinator_.agents() > 0)) advance();
    const int status = final_status();
    coordinator_.advance();
    coordinator_.finish(status != 0);
    dismiss_starter();
    finish_output(status);
    if (error_) throw Failure(*error_);
    return status != 0 ? status : console_.has_failed();
  }

 private:
  bool is_local() const { return options_.starter.is_local; }
  bool respawns() const { return options_.most_respawns > 0; }
  Contact contact() const {
    return {.host = this_host_name(),
            .addresses = advertised_addresses(hub_->port(), is_local()),
            .token = token_};
  }

  void start_supervisors() {
    // A host has two connections while it dials.
    const int files = options_.console.folder.empty() ? 0 : 2 * count_ranks(options_.hosts);
    make_room_for_files(2 * static_cast<int>(options_.hosts.size()) + files);
    if (!respawns() || is_local()) return starters_.start("", options_.starter, true);
    for (const JobHost& host : options_.hosts)
      starters_.start(host.name, starter_for(host, options_.via), &host == &options_.hosts.front());
  }

  void advance() {
    wait_readable(std::array{hub_->fd(), signals_.fd()}, Coordinator::kTick);
    for (Hub::Arrival& arrival : hub_->take()) {
      if (look_at(arrival)) coordinator_.handle(std::move(arrival));
    }
    for (const int signal : signals_.take()) signal == SIGCHLD ? collect_children() : pass_on(signal);
    if (!started_ && !abandoned_) await_crew();
    coordinator_.advance();
    if (console_.is_closed() && !std::exchange(closed_output_, true)) end_with(SIGTERM);
    if (!failures_.empty() || !coordinator_.left_behind().empty()) end_if_only_culprits_remain();
    if (ending_ && ending_->expired()) escalate();
    if (respawns() && started_ && (signal_ != 0 || last_sent_ != 0 || have_all_exited()) &&
        !std::exchange(dismissed_, true))
      crew_.tell_all(Dismiss{});
  }

  // False if the coordinator is not to see it.
  bool look_at(Hub::Arrival& arrival) {
    auto* message = std::get_if<Upward>(&arrival.content);
    if (const auto* hello = std::get_if<Hello>(message)) {
      if (!started_ || !respawns()) return crew_.greet(arrival.stream, *hello), true;
      if (!dismissed_ && respawner_.greet(arrival.stream, *hello)) return true;
      hub_->send(arrival.stream, Refusal{"it does not need this host any more"});
      return false;
    }
    const std::optional<size_t> seat = crew_.seat_of_stream(arrival.stream);
    if (!seat) return true;
    if (auto* output = std::get_if<Output>(message)) {
      const Written written{output->text.size()};
      console_.print(std::move(*output),
                     [hub = hub_.get(), stream = arrival.stream, written] { hub->send(stream, written); });
    } else if (const auto* goodbye = std::get_if<Goodbye>(message);
               goodbye && !goodbye->error.empty() && !error_) {
      const std::string why =
          is_local() ? goodbye->error : fmt::format("on {}: {}", crew_.seats()[*seat].name, goodbye->error);
      if (respawner_.pass_over_spare(arrival.stream, why)) return true;
      error_.emplace(goodbye->code, why);
      end_with(SIGTERM);
    } else if (std::get_if<Terminated>(message) && signal_ == 0 && !ending_) {
      if (respawns() && started_ && !is_local()) return respawner_.retire(arrival.stream), false;
      pass_on(SIGTERM);
    }
    return true;
  }

  void replace(const Replace& order) {
    if (dismissed_) fail(ErrorCode::peer_lost, "the job is ending");
    respawner_.replace(order);
  }

  bool have_all_exited() const {
    const std::map<int, Process>& processes = coordinator_.job().processes;
    return exited_ >= count_ranks(options_.hosts) && std::ssize(processes) == count_ranks(options_.hosts) &&
           std::ranges::none_of(processes,
                                [](const auto& entry) { return entry.second.status == Process::kNoStatus; });
  }

  void await_crew() {
    if (crew_.is_complete()) {
      started_ = true;
      std::error_code ignored;
      return crew_.start({.job = directory_.id(),
                          .command = options_.command,
                          .directory = is_local() ? "" : std::filesystem::current_path(ignored).string(),
                          .binding = options_.binding,
                          .to_terminal = console_.is_terminal(),
                          .job_directory = directory_.path(),
                          .stays = respawns()});
    }
    const bool warning_due = gathering_.warning_due();
    if (!starter_ending_ && !gathering_.expired() && !warning_due) return;
    const std::string text =
        fmt::format("no supervisor has reported from {}", brief_host_list(crew_.absent()));
    if (starter_ending_) fail(ErrorCode::system, "{}, and {}", *starter_ending_, text);
    if (gathering_.expired())
      fail(ErrorCode::timeout, "after {:g} s (WEFT_TIMEOUT), {}", gathering_.limit().count(), text);
    console_.say(fmt::format("warning: after {:.0f} s, {}", gathering_.waited().count(), text));
  }

  void collect_children() {
    for (const Starters::End& end : starters_.collect()) {
      starter_ending_ = end.account;
      if (end.host.empty()) coordinator_.note_end_of_starter();
      if (const std::optional<int> stream = crew_.stream_on(end.host))
        coordinator_.note_end_of_starter(*stream);
      respawner_.note_end_of_starter(end);
    }
  }

  // Ranks may take their time over the first such signal, to save a checkpoint, say; a second is final.
  void pass_on(int signal) {
    if (signal == SIGUSR1 || signal == SIGUSR2) return crew_.tell_all(Signal{signal});
    abandoned_ = !started_;
    if (signal_ != 0 && Clock::now() - signalled_at_ > Seconds(1)) return end_with(SIGKILL);
    if (signal_ != 0) return;
    signal_ = signal;
    signalled_at_ = Clock::now();
    coordinator_.note_termination([this, signal] { crew_.tell_all(Signal{signal}); });
  }

  // The ranks that its supervisor has reported are accounted for one by one.
  void note_loss(int agent, size_t processes, bool is_unreachable) {
    const std::optional<size_t> seat = crew_.seat_of_stream(agent);
    if (!seat) return;
    const JobHost& host = crew_.seats()[*seat];
    if (respawns() && std::ssize(coordinator_.job().processes) == count_ranks(options_.hosts)) {
      respawner_.note_loss(agent, is_unreachable);
      return crew_.note_loss(agent);
    }
    if ((started_ && processes == static_cast<size_t>(host.ranks)) || error_ || signal_ != 0) return;
    error_.emplace(ErrorCode::system,
                   fmt::format("the supervisor on {} was lost before its ranks had started", host.name));
    abandoned_ = !started_;
    end_with(SIGTERM);
  }

  void note_exit(const Process& process) {
    ++exited_;
    if (process.status == 0 || last_sent_ != 0) return;
    failures_.push_back(process.id);
    const bool host_is_named =
        process.condition == Process::Condition::unreachable && !lost_hosts_.insert(process.host).second;
    if (signal_ == 0 && !host_is_named && (options_.keep_going || failures_.size() == 1)) {
      console_.say(
          fmt::format("rank {} (pid {} on {}) {}", process.id, process.pid, process.host, process.ending));
    }
    if (!options_.keep_going && !ending_ && signal_ == 0) ending_.emplace(kGrace);
  }

  // A rank that was found stopped or late will not end by itself.
  void end_if_only_culprits_remain() {
    if (last_sent_ != 0 || signal_ != 0 || have_all_exited()) return;
    for (const auto& [id, process] : coordinator_.job().processes) {
      if (process.status == Process::kNoStatus && !coordinator_.judge().holds_others_up(id) &&
          !coordinator_.left_behind().contains(id))
        return;
    }
    end_with(SIGTERM);
  }

  void end_with(int signal) {
    coordinator_.judge().fall_silent();
    crew_.tell_all(Signal{last_sent_ = signal});
    ending_.emplace(kGrace);
  }

  void escalate() {
    abandoned_ = last_sent_ == SIGKILL;
    end_with(last_sent_ == 0 ? SIGTERM : SIGKILL);
  }

  int final_status() {
    // A rank that has ended well has had a replacement.
    std::erase_if(failures_, [&](int id) {
      return coordinator_.job().processes.at(id).status <= 0 ||
             (options_.keep_going && coordinator_.left_behind().contains(id));
    });
    if (failures_.empty())
      return closed_output_                          ? 128 + SIGPIPE
             : last_sent_ == SIGKILL && signal_ != 0 ? 128 + SIGKILL
             : !started_                             ? 128 + signal_
                                                     : 0;
    // A rank may get its verdict, and exit, before the culprit's status has come.
    int first = failures_.front();
    for (const Judgement& verdict : coordinator_.judge().verdicts()) {
      const auto dead = std::ranges::find_first_of(verdict.processes, failures_);
      if (dead == verdict.processes.end()) continue;
      first = *dead;
      break;
    }
    return coordinator_.job().processes.at(first).status;
  }

  // mpirun and srun have files and remote processes of their own to clear away. With a lost host they would
  // wait long.
  void dismiss_starter() {
    for (const Seconds patience : {abandoned_ ? Seconds(0) : Seconds(1), kGrace}) {
      for (const Deadline deadline(patience); starters_.are_running() && !deadline.expired();
           collect_children()) {
        wait_readable(std::array{signals_.fd()}, Coordinator::kTick);
        signals_.take();
      }
      starters_.signal(SIGTERM);
    }
  }

  // A reader that has stalled is waited for, but not by a job that has been told to end.
  void finish_output(int status) {
    for (std::optional<Deadline> patience; !console_.flush(Coordinator::kTick);) {
      for (const int signal : signals_.take()) {
        if (signal != SIGCHLD && signal != SIGUSR1 && signal != SIGUSR2) signal_ = signal;
      }
      if (signal_ != 0 && !patience) patience.emplace(kGrace);
      if (!patience || !patience->expired()) continue;
      kill_descendants();
      directory_.close();
      ::_exit(status != 0 ? status : 128 + signal_);  // the console's thread cannot be woken
    }
  }

  Signals signals_{SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
  JobOptions options_;
  std::string token_ = random_text(2);
  std::unique_ptr<Hub> hub_;
  Console console_;
  JobDirectory directory_;
  Coordinator coordinator_;
  Crew crew_;

  Starters starters_;
  Respawner respawner_;

  std::optional<std::string> starter_ending_;
  Deadline gathering_{std::max(process_settings().timeout, Deadline::kWarningAfter)};
  bool started_ = false;
  bool abandoned_ = false;
  bool dismissed_ = false;  // supervisors that stay for replacements have been told to go
  bool closed_output_ = false;
  std::optional<Failure> error_;

  int exited_ = 0;
  std::set<std::string> lost_hosts_;
  std::vector<int> failures_;  // ranks, in order; not those that the launcher ended
  int signal_ = 0;             // that told the job to end
  Clock::time_point signalled_at_;
  int last_sent_ = 0;  // of the launcher's own accord
  std::optional<Deadline> ending_;
};

}  // namespace

int run_job(JobOptions options) {
  adopt_orphans();
  return Job(std::move(options)).run();
}

}  // namespace weft::launcher
