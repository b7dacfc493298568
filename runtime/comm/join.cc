#include "runtime/comm/join.h"

#include <unistd.h>

#include "runtime/bootstrap/agent_link.h"
#include "runtime/bootstrap/job_topology.h"
#include "runtime/bootstrap/planning.h"
#include "runtime/comm/directory_tree.h"
#include "runtime/comm/network_start.h"
#include "runtime/monitor/spread.h"
#include "support/log.h"
#include "support/random.h"
#include "support/socket/large_message.h"
#include "topology/discover/processors.h"
#include "topology/discover/sysfs.h"

namespace weft {
namespace {

// A host's other ranks wait this much longer than its leader, which knows the cause.
constexpr Seconds kLeadersMargin{1};

void describe_this_rank(RankInfo& info, const LocalListener& listener, const Settings& settings, int ranks) {
  static const std::string boot = sysfs::read("/proc/sys/kernel/random/boot_id");
  // One for all the communicators that this process leads, since listeners keep every key.
  static const std::string secret = random_text(2);
  const std::optional<double> quota = this_host(false).hardware->cpu_quota;
  info.self.socket = {listener.name()};
  for (const int cpu : bound_cpus()) info.self.cpus.set(cpu % info.self.cpus.size());
  info.algorithm = settings.algorithm;
  info.reproducible = settings.reproducible;
  info.cpu_quota = quota ? std::max(1, static_cast<int>(*quota)) : 0;
  info.spare_descriptors = spare_descriptors(HostDomain::descriptors_for(std::min(ranks, kMostRanksOnAHost)));
  info.machine = std::hash<std::string>()(boot);
  info.host_id = std::hash<std::string>()(settings.host_id);
  if (settings.replacement == 0) info.warnings = take_setting_warnings();
  if (info.self.rank != 0) return;
  info.has_tuning_table = Planning::has_table(settings, ranks);
  info.secret = secret + std::to_string(info.self.pid);
}

// Leaves those whose local sockets this rank can reach, itself included.
void probe_neighbours(std::vector<Neighbour>& neighbours, const Neighbour& self) {
  std::optional<RankIdentity> out_of_reach;
  std::erase_if(neighbours, [&](const Neighbour& peer) {
    if (peer.rank == self.rank || LocalSocket::connect(peer.socket.str())) return false;
    if (!out_of_reach) out_of_reach = peer.identity();
    return true;
  });
  if (out_of_reach && neighbours.front().rank == self.rank && out_of_reach->rank < self.rank) {
    warn(
        "{} runs on the machine of {} but cannot reach its socket, so they count as two hosts. To share "
        "memory, ranks need one network namespace and one user",
        self.identity().describe(), out_of_reach->describe());
  }
}

CpuList list_of(const std::bitset<1024>& cpus) {
  CpuList list;
  for (int cpu = 0; cpu < static_cast<int>(cpus.size()); ++cpu) {
    if (cpus[cpu]) list.push_back(cpu);
  }
  return list;
}

// The part of joining that only a job on several hosts has.
class HostJoin {
 public:
  // Collective.
  HostJoin(Bootstrap& bootstrap, const Settings& settings, const Welcome& welcome, int local_rank,
           bool has_agent)
      : bootstrap_(bootstrap), timeout_(settings.timeout), leads_(local_rank == 0) {
    const Neighbour& self = welcome.neighbours[local_rank];
    NetworkEntry mine{welcome.neighbours.front().rank, {.host = self.host.str(), .pid = self.pid}};
    try {
      NetworkPlace place{.rank = self.rank,
                         .ranks = bootstrap.size(),
                         .local_rank = local_rank,
                         .cores = std::min(welcome.cores_each, static_cast<int>(self.cpus.count())),
                         .has_agent = has_agent};
      for (const Neighbour& neighbour : welcome.neighbours)
        place.local_cpus.push_back(list_of(neighbour.cpus));
      network = open_network(place, settings);
      mine.entry.address = network->address();
    } catch (...) {
      mine.failure = control::Verdict::of(0, current_failure());
    }
    Directory directory;
    relatives_ = decoded<Relatives>(bootstrap.exchange(
        encoded(mine), timeout_, [&](const auto& entries) { return find_relatives(entries, directory); }));
    if (self.rank == 0 || bootstrap.answers_everywhere()) news_ = encoded(directory);
    network->set_peers(welcome.secret + settings.token, [book = book_, relatives = relatives_](int rank) {
      if (relatives.parent && relatives.parent->rank == rank) return relatives.parent->entry.address;
      const auto child = std::ranges::find(relatives.children, rank, &Relatives::Leader::rank);
      return child != relatives.children.end() ? child->entry.address : (*book)[rank].address;
    });
  }

  // Only leaders take part.
  void pass_directory_down() {
    if (!leads_ || bootstrap_.answers_everywhere()) return;
    const auto meanwhile = [this] { bootstrap_.throw_if_aborted(); };
    if (relatives_.parent) news_ = receive_directory(*network, relatives_, timeout_, meanwhile);
    pass_on_directory(*network, relatives_, news_, timeout_, meanwhile);
  }

  // Collective on the host. Completes the roster.
  void share_directory(const HostDomain& host, Roster& roster) {
    if (!bootstrap_.answers_everywhere() && host.size() > 1) {
      std::vector<Message> all =
          host.exchange([&] { return leads_ ? wrap_large(encoded(news_)) : Message{}; });
      if (!leads_) news_ = decoded<DirectoryNews>(unwrap_large(all.front()));
    }
    if (const auto* const verdict = std::get_if<control::Verdict>(&news_)) throw verdict->failure();
    auto directory = decoded<Directory>(std::get<std::string>(news_));
    *book_ = std::move(directory.book);
    roster.hosts = directory.hosts();
    roster.book = book_;
  }

  Seconds longest_wait() const { return directory_limit(relatives_, timeout_) + kLeadersMargin; }

  // Those whose addresses are known without the Directory.
  std::set<int> relatives() const {
    std::set<int> ranks;
    if (relatives_.parent) ranks.insert(relatives_.parent->rank);
    for (const Relatives::Leader& child : relatives_.children) ranks.insert(child.rank);
    return ranks;
  }

  std::unique_ptr<NetworkLinks> network;

 private:
  Bootstrap& bootstrap_;
  Seconds timeout_;
  bool leads_;
  Relatives relatives_;
  DirectoryNews news_;
  std::shared_ptr<AddressBook> book_ = std::make_shared<AddressBook>();
};

}  // namespace

Membership join_job(Bootstrap& bootstrap, const std::string& name, const std::vector<int>& global_ranks,
                    const Settings& settings, AgentLink* agent) {
  std::unique_ptr<LocalListener> listener;
  RankInfo mine{WEFT_VERSION, {.rank = bootstrap.rank(), .pid = ::getpid(), .host = {this_host_name()}}};
  try {
    listener = std::make_unique<LocalListener>();
    describe_this_rank(mine, *listener, settings, bootstrap.size());
    if (agent != nullptr) mine.process = agent->process();
  } catch (...) {
    mine.failure = control::Verdict::of(0, current_failure());
  }
  auto welcome = decoded<Welcome>(bootstrap.exchange(encoded(mine), settings.timeout, welcome_ranks));
  const auto self = std::ranges::find(welcome.neighbours, mine.self.rank, &Neighbour::rank);
  if (self == welcome.neighbours.end() || self->socket.str() != mine.self.socket.str()) {
    fail(ErrorCode::invalid_argument,
         "rank 0 has another process down as rank {}: two claim that rank, or the ranks are not making their "
         "communicators in the same order",
         mine.self.rank);
  }
  for (const std::string& warning : welcome.warnings) {
    if (mine.self.rank == 0) warn_once(warning);
  }
  if (agent != nullptr && bootstrap.size() > 1)
    bootstrap.announce(*agent, welcome.communicator, std::move(welcome.processes));

  probe_neighbours(welcome.neighbours, mine.self);
  Roster roster{.rank = mine.self.rank,
                .hosts = Grouping::blocks(bootstrap.size(), bootstrap.size()),
                .id = welcome.communicator,
                .name = name,
                .global_ranks = global_ranks};
  for (const Neighbour& neighbour : welcome.neighbours)
    roster.local_ranks.emplace_back(neighbour.identity()).global_offset =
        roster.global_offset(neighbour.rank);
  const auto local_rank = static_cast<int>(
      std::ranges::find(roster.local_ranks, roster.rank, &RankIdentity::rank) - roster.local_ranks.begin());
  std::optional<HostJoin> hosts;
  if (std::ssize(roster.local_ranks) < bootstrap.size())
    hosts.emplace(bootstrap, settings, welcome, local_rank, agent != nullptr);

  std::optional<HostDomain> host;
  try {
    if (hosts) hosts->pass_directory_down();
    host.emplace(roster.local_ranks, local_rank, *listener,
                 hosts && local_rank != 0 ? hosts->longest_wait() : settings.timeout,
                 [&] { bootstrap.throw_if_aborted(); });
    if (hosts) hosts->share_directory(*host, roster);
    host->set_timeout(settings.timeout);
  } catch (...) {
    listener.reset();
    if (hosts)
      tell_ranks(*hosts->network, hosts->relatives(), located(current_failure(), mine.self.identity()));
    throw;
  }
  return {.roster = std::move(roster),
          .host = *std::move(host),
          .network = hosts ? std::move(hosts->network) : nullptr,
          .has_own_core = welcome.cores_each > 0,
          .shared_cores = welcome.shared_cores,
          .has_tuning_table = welcome.has_tuning_table};
}

void give_up_joining(Membership& job, const Failure& failure) noexcept try {
  job.host.give_up(failure);
  if (job.network) tell_ranks(*job.network, ranks_to_tell(job.roster), located(failure, job.roster.me()));
} catch (...) {  // NOLINT(bugprone-empty-catch): the others then see only that this rank has gone
}

}  // namespace weft
