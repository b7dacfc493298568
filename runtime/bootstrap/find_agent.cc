#include "runtime/bootstrap/find_agent.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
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

uint64_t digest(const std::string& text) { return std::hash<std::string>()(text); }

uint64_t host_key(const Settings& settings) { return digest(this_host_name() + "/" + settings.host_id); }

// What the ranks must know of each other to choose a job.
struct Standing {
  uint64_t process;
  uint64_t host;
  uint64_t job;  // 0: none yet
  enum : uint64_t { ready, switched_off, no_program } agent;
};

// From rank 0, for a new job.
struct Charter {
  std::array<char, 32> token;
  std::array<char, 224> addresses;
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

AgentLink* found_job(Bootstrap& bootstrap, const Settings& settings, const std::vector<Standing>& all) {
  const bool one_host = std::ranges::count(all, all.front().host, &Standing::host) == std::ssize(all);
  Charter charter{};
  std::optional<ReservedPort> port;
  if (bootstrap.rank() == 0) {
    std::string addresses = advertised_addresses(port.emplace(one_host).number(), one_host);
    while (addresses.size() >= charter.addresses.size()) addresses.erase(addresses.rfind(','));
    addresses.copy(charter.addresses.data(), addresses.size());
    random_text(2).copy(charter.token.data(), charter.token.size());
  }
  charter = decoded<Charter>(bootstrap.exchange(encoded(charter), settings.timeout).front());
  charter.addresses.back() = '\0';

  // Ranks that are threads of one process share the lowest number among them.
  const int process =
      static_cast<int>(std::ranges::find(all, process_key(), &Standing::process) - all.begin());
  control::Attach attach{
      .process = process,
      .processes = bootstrap.size(),
      .job = fmt::format("{:016x}", digest(encoded(all.front()) + charter.addresses.data())),
      .coordinator = charter.addresses.data(),
      // Whoever can read the store then still lacks the user's part.
      .token = std::string(charter.token.data(), charter.token.size()) + settings.token,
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
    const auto first_here = std::ranges::find(all, host_key(settings), &Standing::host) - all.begin();
    if (first_here == bootstrap.rank()) warn("{}. {}", failure.what(), kWithoutAgents);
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
    attach.program = program_invocation_short_name;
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
  const Standing own = own_standing(settings);
  std::vector<Standing> all;
  for (const std::string& entry : bootstrap.exchange(encoded(own), settings.timeout)) {
    all.push_back(decoded<Standing>(entry));
  }
  const auto shared = [&](auto member) {
    return std::ranges::count(all, own.*member, member) == std::ssize(all);
  };
  if (shared(&Standing::job) && own.job != 0) return AgentLink::current();
  if (shared(&Standing::process) || std::ranges::count(all, Standing::switched_off, &Standing::agent) > 0)
    return nullptr;
  if (!shared(&Standing::job)) {
    if (bootstrap.rank() == 0)
      warn("the ranks of this communicator belong to different jobs. {}", kWithoutAgents);
    return nullptr;
  }
  const auto lacking = std::ranges::find(all, Standing::no_program, &Standing::agent);
  if (lacking == all.end()) return found_job(bootstrap, settings, all);
  static std::once_flag once;
  if (lacking - all.begin() == bootstrap.rank()) {
    std::call_once(once, [&] {
      warn("there is no {} to start as the agent (WEFT_AGENT). {}", agent_program(settings), kWithoutAgents);
    });
  }
  return nullptr;
}

}  // namespace weft
