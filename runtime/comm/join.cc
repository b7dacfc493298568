#include "runtime/comm/join.h"

#include <unistd.h>

#include <bitset>
#include <map>

#include "control/finding.h"
#include "runtime/bootstrap/agent_link.h"
#include "runtime/bootstrap/job_topology.h"
#include "runtime/bootstrap/planning.h"
#include "runtime/comm/network_start.h"
#include "runtime/monitor/spread.h"
#include "support/fixed_text.h"
#include "support/headroom.h"
#include "support/log.h"
#include "topology/discover/discover.h"
#include "topology/discover/processors.h"
#include "topology/discover/sysfs.h"
#include "topology/model/affinity.h"

namespace weft {
namespace {

constexpr int kMostRanksOnAHost = 8192;

// What each rank tells all the others.
struct RankInfo {
  FixedText<16> version;
  FixedText<72> host;
  FixedText<48> socket;
  // Plans must be equal on every rank, and so must the settings that shape them.
  FixedText<32> algorithm;
  int32_t reproducible;
  int32_t has_tuning_table;
  int32_t pid;
  int32_t cpu_quota;  // 0: none
  int32_t spare_descriptors;
  int32_t has_failed;  // then only the host and the process are filled in
  int64_t process;     // its number in the job, where there are agents
  uint64_t machine;    // two machines can have one name, and a machine's containers different ones
  uint64_t host_id;
  std::bitset<1024> cpus;
};

RankInfo describe_this_rank(const LocalListener& listener, const Settings& settings, int rank, int ranks) {
  static const std::string boot = sysfs::read("/proc/sys/kernel/random/boot_id");
  const std::optional<double> quota = this_host(false).hardware->cpu_quota;
  RankInfo info{
      .version = {WEFT_VERSION},
      .host = {this_host_name()},
      .socket = {listener.name()},
      .algorithm = {settings.algorithm},
      .reproducible = settings.reproducible,
      .has_tuning_table = rank == 0 && Planning::has_table(settings, ranks),
      .pid = ::getpid(),
      .cpu_quota = quota ? std::max(1, static_cast<int>(*quota)) : 0,
      .spare_descriptors = spare_descriptors(HostDomain::descriptors_for(std::min(ranks, kMostRanksOnAHost))),
      .machine = std::hash<std::string>()(boot),
      .host_id = std::hash<std::string>()(settings.host_id)};
  for (const int cpu : bound_cpus()) info.cpus.set(cpu % info.cpus.size());
  return info;
}

// The odd rank is the first that differs from the most, and need not be the first that differs from rank 0.
void check_equal(std::span<const RankInfo> infos, std::span<const RankIdentity> identities, const char* what,
                 const std::function<std::string(const RankInfo&)>& value_of) {
  std::vector<control::Party> parties;
  for (int rank = 0; rank < std::ssize(infos); ++rank) join_party(parties, rank, value_of(infos[rank]));
  if (parties.size() == 1) return;
  rank_parties(parties);
  const auto& [usual, most] = parties[0];
  const auto& [unusual, odd] = parties[1];
  throw Failure(
      ErrorCode::mismatch,
      fmt::format("{} is '{}' on {}, but '{}' on {}; it must be the same on every rank", what, unusual,
                  identities[odd.front()].describe(), usual, identities[most.front()].describe()),
      odd.size() < most.size() ? odd.front() : kNoCulprit);
}

void check_settings(std::span<const RankInfo> infos, std::span<const RankIdentity> identities) {
  check_equal(infos, identities, "Weft's version", [](const RankInfo& info) { return info.version.str(); });
  check_equal(infos, identities, "WEFT_ALGORITHM", [](const RankInfo& info) { return info.algorithm.str(); });
  check_equal(infos, identities, "WEFT_REPRODUCIBLE",
              [](const RankInfo& info) { return std::to_string(info.reproducible); });
}

std::vector<RankIdentity> identify(std::span<const RankInfo> infos) {
  std::vector<RankIdentity> identities;
  for (const RankInfo& info : infos)
    identities.push_back({static_cast<int>(identities.size()), info.pid, info.host.str(), info.socket.str()});
  return identities;
}

// All ranks can tell who would run out of descriptors, and so none waits for it.
void check_descriptors(std::span<const RankInfo> infos, std::span<const RankIdentity> identities) {
  std::map<std::pair<uint64_t, uint64_t>, int> ranks_on;
  for (const RankInfo& info : infos) ++ranks_on[{info.machine, info.host_id}];
  for (const RankIdentity& rank : identities) {
    const RankInfo& info = infos[rank.rank];
    const int needed =
        HostDomain::descriptors_for(std::min(ranks_on[{info.machine, info.host_id}], kMostRanksOnAHost));
    if (info.spare_descriptors >= needed) continue;
    throw Failure(
        ErrorCode::system,
        fmt::format(
            "{} can open only {} more files, and needs {} to meet the ranks on its host; raise `ulimit -n`",
            rank.describe(), info.spare_descriptors, needed),
        rank.rank);
  }
}

// The ranks whose local sockets this one can reach, itself included.
std::vector<RankIdentity> probe_neighbours(std::span<const RankInfo> infos, const Roster& roster) {
  const RankInfo& mine = infos[roster.rank];
  std::vector<RankIdentity> neighbours;
  const RankIdentity* out_of_reach = nullptr;
  for (const RankIdentity& peer : roster.identities) {
    if (infos[peer.rank].machine != mine.machine || infos[peer.rank].host_id != mine.host_id) continue;
    if (peer.rank == roster.rank || LocalSocket::connect(peer.socket)) {
      neighbours.push_back(peer);
    } else if (out_of_reach == nullptr) {
      out_of_reach = &peer;
    }
  }
  if (out_of_reach != nullptr && neighbours.front().rank == roster.rank && out_of_reach->rank < roster.rank) {
    warn(
        "{} runs on the machine of {} but cannot reach its socket, so they count as two hosts. To share "
        "memory, ranks need one network namespace and one user",
        roster[roster.rank].describe(), out_of_reach->describe());
  }
  return neighbours;
}

// Every rank's text. If `make` threw on any rank, all throw.
std::vector<std::string> exchange_texts(Bootstrap& bootstrap, const Roster& roster, Seconds timeout,
                                        const std::function<std::string()>& make) {
  struct Label {
    uint32_t bytes;
    int32_t error;
  };
  std::string mine;
  int32_t error = 0;
  try {
    mine = make();
  } catch (...) {
    const Failure failure = current_failure();
    mine = failure.what();
    error = static_cast<int32_t>(failure.code());
  }
  std::vector<Label> labels;
  for (const std::string& label :
       bootstrap.exchange(encoded(Label{static_cast<uint32_t>(mine.size()), error}), timeout)) {
    labels.push_back(decoded<Label>(label));
  }
  mine.resize(std::ranges::max(labels, {}, &Label::bytes).bytes);
  std::vector<std::string> texts = bootstrap.exchange(mine, timeout);
  for (int rank = 0; rank < std::ssize(texts); ++rank) {
    texts[rank].resize(labels[rank].bytes);
    if (labels[rank].error == 0) continue;
    throw Failure(static_cast<ErrorCode>(labels[rank].error),
                  fmt::format("{}: {}", roster[rank].describe(), texts[rank]), rank);
  }
  return texts;
}

// Completes the roster.
std::unique_ptr<NetworkLinks> connect_hosts(Bootstrap& bootstrap, Roster& roster, int leader,
                                            const NetworkPlace& place, const Settings& settings) {
  std::unique_ptr<NetworkLinks> network;
  std::vector<std::string> texts = exchange_texts(bootstrap, roster, settings.timeout, [&] {
    network = open_network(place, settings);
    return encoded(leader) + network->address();
  });
  std::vector<int> leaders;
  leaders.reserve(texts.size());
  for (const std::string& text : texts) leaders.push_back(decoded<int>(text));
  roster.hosts = Grouping::by_label(leaders);
  network->set_peers(roster[0].socket + settings.token,
                     [texts = std::move(texts)](int rank) { return texts.at(rank).substr(sizeof leader); });
  return network;
}

// By machine, since pretend hosts take cores from each other.
void count_cores(std::span<const RankInfo> infos, Membership& job) {
  struct Machine {
    int ranks = 0;
    int quota = 0;
    std::bitset<1024> cpus;
    int busy_cores() const {
      return std::min({ranks, static_cast<int>(cpus.count()), quota ? quota : ranks});
    }
  };
  std::map<uint64_t, Machine> machines;
  for (const RankInfo& info : infos) {
    Machine& machine = machines[info.machine];
    machine = {machine.ranks + 1, info.cpu_quota, machine.cpus | info.cpus};
  }
  int cores = 0;
  for (const auto& [key, machine] : machines) cores += machine.busy_cores();
  const Machine& mine = machines.at(infos[job.roster.rank].machine);
  job.has_own_core = mine.busy_cores() == mine.ranks;
  job.shared_cores = cores < std::ssize(infos) ? cores : 0;
}

}  // namespace

Membership join_job(Bootstrap& bootstrap, const std::string& name, const Settings& settings,
                    AgentLink* agent) {
  std::unique_ptr<LocalListener> listener;
  std::optional<Failure> failure;
  RankInfo mine{.host = {this_host_name()}, .pid = ::getpid(), .has_failed = 1};
  try {
    listener = std::make_unique<LocalListener>();
    mine = describe_this_rank(*listener, settings, bootstrap.rank(), bootstrap.size());
    if (agent != nullptr) mine.process = agent->process();
  } catch (...) {
    failure = current_failure();
  }
  std::vector<RankInfo> infos;
  for (const std::string& info : bootstrap.exchange(encoded(mine), settings.timeout))
    infos.push_back(decoded<RankInfo>(info));

  Roster roster{bootstrap.rank(), identify(infos), Grouping::blocks(bootstrap.size(), bootstrap.size()),
                name};
  if (std::ranges::any_of(infos, &RankInfo::has_failed)) {
    exchange_texts(bootstrap, roster, settings.timeout,
                   [&] { return failure ? throw Failure(*failure) : std::string(); });
  }
  check_settings(infos, roster.identities);
  check_descriptors(infos, roster.identities);
  if (roster[roster.rank].socket != listener->name()) {
    fail(ErrorCode::invalid_argument,
         "the address published for rank {} is not this process's: two processes claim that rank, or the "
         "store holds an earlier communicator's keys. Give each communicator its own name",
         roster.rank);
  }
  if (agent != nullptr && roster.size() > 1) {
    std::vector<int> processes(infos.size());
    std::ranges::transform(infos, processes.begin(),
                           [](const RankInfo& info) { return static_cast<int>(info.process); });
    bootstrap.announce(*agent, roster.communicator(), std::move(processes));
  }
  std::vector<RankIdentity> neighbours = probe_neighbours(infos, roster);
  const auto local_rank =
      static_cast<int>(std::ranges::find(neighbours, roster.rank, &RankIdentity::rank) - neighbours.begin());
  std::unique_ptr<NetworkLinks> network;
  if (std::ssize(neighbours) < roster.size()) {
    const NetworkPlace place{roster.rank, roster.size(),
                             local_rank,  std::vector(neighbours.size(), bound_cpus()),
                             1,           agent != nullptr};
    network = connect_hosts(bootstrap, roster, neighbours.front().rank, place, settings);
  }

  std::optional<HostDomain> host;
  try {
    host.emplace(std::move(neighbours), local_rank, *listener, settings.timeout,
                 [&] { bootstrap.throw_if_aborted(); });
  } catch (...) {
    listener.reset();
    if (network) tell_other_hosts(*network, roster, current_failure());
    throw;
  }
  Membership job{std::move(roster), *std::move(host), std::move(network)};
  job.has_tuning_table = infos.front().has_tuning_table != 0;
  count_cores(infos, job);
  return job;
}

void give_up_joining(Membership& job, const Failure& failure) noexcept {
  job.host.give_up(failure);
  if (job.network) tell_other_hosts(*job.network, job.roster, failure);
}

}  // namespace weft
