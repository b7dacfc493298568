#include "runtime/bootstrap/find_agent.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "support/log.h"
#include "support/random.h"
#include "support/socket/tcp.h"
#include "topology/discover/processors.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kStartLimit{30};

std::string agent_program(const Settings& settings) {
  if (!settings.agent.empty()) return settings.agent;
  Dl_info self{};
  ::dladdr(&kStartLimit, &self);
  std::error_code ignored;
  // Inside the `weft` command the name is argv[0], which is no path if the shell found it on the PATH.
  const bool is_path = self.dli_fname != nullptr && fs::path(self.dli_fname).has_parent_path();
  return fs::canonical(is_path ? self.dli_fname : "/proc/self/exe", ignored).parent_path() / WEFT_LIB_TO_BIN /
         "weft";
}

// The program leaves a detached agent behind, so that the application never meets a child of ours.
void start_agent(std::string program, const LocalListener& listener) {
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  std::string subcommand = "agent";
  const std::array<char*, 3> arguments{program.data(), subcommand.data()};

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, listener.fd(), STDIN_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_RDWR, 0);
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, program.c_str(), &files, nullptr, arguments.data(), environment.data());
  ::posix_spawn_file_actions_destroy(&files);
  errno = error;
  if (error != 0) fail_errno(fmt::format("start {} as this host's agent (WEFT_AGENT)", program));
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) fail(ErrorCode::system, "`{} agent` has failed (WEFT_AGENT)", program);
}

// With its script, if it is Python. The other arguments may hold secrets.
std::string program_name() {
  std::string name = program_invocation_short_name;
  if (!name.starts_with("python")) return name;
  std::ifstream words("/proc/self/cmdline");
  for (std::string word, before; std::getline(words, word, '\0') && word != "-c"; before = word) {
    if (before == "-m") return fmt::format("{} -m {}", name, word);
    if (word.ends_with(".py")) return fmt::format("{} {}", name, word);
  }
  return name;
}

uint64_t digest(const std::string& text) { return std::hash<std::string>()(text); }

uint64_t host_key(const Settings& settings) { return digest(this_host_name() + "/" + settings.host_id); }

// What the ranks must know of each other to choose a job.
struct Standing {
  uint64_t process;
  uint64_t host;
  uint64_t job;  // 0: none yet
  enum : uint64_t { ready, switched_off, no_program } agent;
};

// What rank 0 makes of them.
struct Decision {
  enum { keep_job, found_job, no_agents } course;
  bool is_one_host;
  // For a new job. Ranks that are threads of one process share the lowest number among them.
  int process;
  bool is_first_on_host;
  enum { nothing, different_jobs, no_program } warning;  // that this rank is to give
};

// From rank 0, for a new job.
struct Charter {
  std::string job;
  std::string token;
  std::string addresses;

  WEFT_FIELDS(Charter, job, token, addresses)
};

uint64_t process_key() {
  static const uint64_t drawn = random_number();
  return drawn + ::getpid();
}

Standing own_standing(const Settings& settings) {
  Standing standing{process_key(), host_key(settings)};
  if (is_under_weft_run(settings)) {
    try {
      link_to_supervisor(settings);
    } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): a rank's child, whose job is its own
    }
  }
  if (AgentLink* const link = AgentLink::current(); link != nullptr && !link->loss()) {
    standing.job = digest(link->job()) | 1;
  } else if (settings.agent == kNoAgent || link != nullptr) {
    standing.agent = Standing::switched_off;
  } else if (::access(agent_program(settings).c_str(), X_OK) != 0) {
    standing.agent = Standing::no_program;
  }
  return standing;
}

Bootstrap::Answers decide(const std::vector<std::string>& entries) {
  std::vector<Standing> all(entries.size());
  std::ranges::transform(entries, all.begin(), decoded<Standing>);
  const auto shared = [&](auto member) {
    return std::ranges::count(all, all.front().*member, member) == std::ssize(all);
  };
  Decision common{Decision::no_agents, shared(&Standing::host)};
  std::pair warner(Decision::nothing, ptrdiff_t{0});
  const auto lacking = std::ranges::find(all, Standing::no_program, &Standing::agent);
  if (shared(&Standing::job) && all.front().job != 0) {
    common.course = Decision::keep_job;
  } else if (shared(&Standing::process) ||
             std::ranges::count(all, Standing::switched_off, &Standing::agent) > 0) {
    common.course = Decision::no_agents;
  } else if (!shared(&Standing::job)) {
    warner.first = Decision::different_jobs;
  } else if (lacking != all.end()) {
    warner = {Decision::no_program, lacking - all.begin()};
  } else {
    common.course = Decision::found_job;
  }
  Bootstrap::Answers answers;
  std::map<uint64_t, int> first_of_process;
  std::set<uint64_t> hosts;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    Decision own = common;
    own.process = first_of_process.try_emplace(all[rank].process, rank).first->second;
    own.is_first_on_host = hosts.insert(all[rank].host).second;
    own.warning = rank == warner.second ? warner.first : Decision::nothing;
    answers.texts.push_back(encoded(own));
    answers.text_of_rank.push_back(rank);
  }
  return answers;
}

AgentLink* found_job(Bootstrap& bootstrap, const Settings& settings, const Decision& decision) {
  const bool one_host = decision.is_one_host;
  const int process = decision.process;
  Charter charter;
  std::optional<ReservedPort> port;
  if (bootstrap.rank() == 0)
    charter = {random_text(1), random_text(2),
               advertised_addresses(port.emplace(one_host).number(), one_host)};
  charter = decoded<Charter>(bootstrap.exchange(encoded(charter), settings.timeout, [](const auto& charters) {
    return Bootstrap::Answers::to_all(charters.front());
  }));

  control::Attach attach{.process = process,
                         .processes = bootstrap.size(),
                         .job = charter.job,
                         .coordinator = charter.addresses,
                         // Whoever can overhear the start-up then still lacks the user's part.
                         .token = charter.token + settings.token,
                         .port_is_reserved = true,
                         .patience_seconds = kStartLimit.count()};
  if (process == 0) {
    const std::string_view last =
        std::string_view(attach.coordinator).substr(attach.coordinator.rfind(',') + 1);
    attach.listen = listen_address(parse_address(last).port, one_host);
  }
  try {
    return &link_to_free_agent(std::move(attach), settings);
  } catch (const Failure& failure) {
    if (decision.is_first_on_host) warn("{}. {}", failure.what(), kWithoutAgents);
    return nullptr;
  }
}

}  // namespace

AgentLink& link_to_supervisor(const Settings& settings) {
  return AgentLink::establish([&] {
    if (settings.rank < 0 || settings.rank >= settings.size) {
      fail(ErrorCode::invalid_argument, "{} is {} and {} is {}; leave both to `weft run`", kRankVariable,
           settings.rank, kSizeVariable, settings.size);
    }
    LocalSocket socket = LocalSocket::connect(settings.launcher);
    std::optional<std::string> job;
    if (socket) job = AgentLink::attach(socket, {.process = settings.rank}, settings.timeout);
    if (!job) {
      fail(ErrorCode::system,
           "cannot reach the `weft run` that {} names: it has ended, or is outside this network namespace",
           kLauncherVariable);
    }
    return AgentLink::Connection{std::move(socket), *job, settings.rank};
  });
}

AgentLink& link_to_free_agent(control::Attach attach, const Settings& settings) {
  return AgentLink::establish([&] {
    if (settings.agent == kNoAgent) {
      fail(ErrorCode::invalid_argument,
           "under this launcher the ranks meet through agents, but WEFT_AGENT is off");
    }
    attach.program = program_name();
    const std::string name =
        fmt::format("weft-agent-{}-{:016x}-{:016x}", ::geteuid(), digest(attach.job), host_key(settings));
    bool started = false;
    // An earlier program's agent may be on its way out.
    for (const Deadline deadline(kStartLimit); !started && !deadline.expired();) {
      if (const std::optional<LocalListener> listener = LocalListener::claim(name)) {
        start_agent(agent_program(settings), *listener);
        started = true;
      }
      LocalSocket socket = LocalSocket::connect(name);
      const auto job = socket ? AgentLink::attach(socket, attach, kStartLimit) : std::nullopt;
      if (job) return AgentLink::Connection{std::move(socket), *job, attach.process, started};
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    fail(ErrorCode::system, "this host's agent, {}, does not start", agent_program(settings));
  });
}

AgentLink* join_agents(Bootstrap& bootstrap, const Settings& settings) {
  if (AgentLink* const link = bootstrap.agent()) return link;
  if (bootstrap.size() == 1) return nullptr;
  const auto decision =
      decoded<Decision>(bootstrap.exchange(encoded(own_standing(settings)), settings.timeout, decide));
  if (decision.course == Decision::keep_job) return AgentLink::current();
  if (decision.course == Decision::found_job) return found_job(bootstrap, settings, decision);
  if (decision.warning == Decision::different_jobs)
    warn("the ranks of this communicator belong to different jobs. {}", kWithoutAgents);
  if (decision.warning == Decision::no_program) {
    warn_once(fmt::format("there is no {} to start as the agent (WEFT_AGENT). {}", agent_program(settings),
                          kWithoutAgents));
  }
  return nullptr;
}

}  // namespace weft
