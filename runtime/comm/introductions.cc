#include "runtime/comm/introductions.h"

#include <algorithm>
#include <map>
#include <set>

#include "control/finding.h"
#include "support/compression.h"
#include "transport/shm/host_domain.h"

namespace weft {
namespace {

// Three levels then reach 30,000 hosts, and no leader sends more than 64 MiB.
constexpr int kChildrenOfAHost = 32;

[[noreturn]] void fail_for(const RankIdentity& rank, const control::Verdict& failure) {
  throw Failure(failure.code, fmt::format("{}: {}", rank.describe(), failure.text), rank.rank);
}

// The odd rank is the first that differs from the most, and need not be the first that differs from rank 0.
void check_equal(int ranks, const char* what, const std::function<std::string(int)>& value_of,
                 const std::function<std::string(int)>& describe) {
  std::vector<control::Party> parties;
  for (int rank = 0; rank < ranks; ++rank) join_party(parties, rank, value_of(rank));
  if (parties.size() == 1) return;
  rank_parties(parties);
  const std::vector<int>& most = parties[0].processes;
  const std::vector<int>& odd = parties[1].processes;
  throw Failure(ErrorCode::mismatch,
                fmt::format("{} is '{}' on {}, but '{}' on {}; it must be the same on every rank", what,
                            parties[1].deed, describe(odd.front()), parties[0].deed, describe(most.front())),
                odd.size() < most.size() ? odd.front() : kNoCulprit);
}

std::vector<RankInfo> read_infos(const std::vector<std::string>& entries) {
  const auto ranks = static_cast<int>(entries.size());
  // It comes first in an entry, whose rest may be laid out differently.
  check_equal(
      ranks, "Weft's version", [&](int rank) { return decoded<std::string>(entries[rank]); },
      [](int rank) { return fmt::format("rank {}", rank); });
  std::vector<RankInfo> infos;
  infos.reserve(ranks);
  for (const std::string& entry : entries) {
    const RankInfo& info = infos.emplace_back(decoded<RankInfo>(entry));
    if (info.failure) fail_for(info.self.identity(), *info.failure);
  }
  const auto describe = [&](int rank) { return infos[rank].self.identity().describe(); };
  check_equal(ranks, "WEFT_ALGORITHM", [&](int rank) { return infos[rank].algorithm; }, describe);
  check_equal(
      ranks, "WEFT_REPRODUCIBLE", [&](int rank) { return std::to_string(int{infos[rank].reproducible}); },
      describe);
  return infos;
}

// So that none waits for a rank that would run out of descriptors.
void check_descriptors(const RankInfo& info, size_t ranks_on_host) {
  const int needed =
      HostDomain::descriptors_for(std::min(static_cast<int>(ranks_on_host), kMostRanksOnAHost));
  if (info.spare_descriptors >= needed) return;
  throw Failure(
      ErrorCode::system,
      fmt::format(
          "{} can open only {} more files, and needs {} to meet the ranks on its host; raise `ulimit -n`",
          info.self.identity().describe(), info.spare_descriptors, needed),
      info.self.rank);
}

// Cores are counted by machine, since pretend hosts take them from each other.
struct Machine {
  int ranks = 0;
  int quota = 0;
  std::bitset<1024> cpus;

  int cores() const {
    const auto count = static_cast<int>(cpus.count());
    return quota > 0 ? std::min(count, quota) : count;
  }
};

}  // namespace

Bootstrap::Answers welcome_ranks(const std::vector<std::string>& entries) {
  const std::vector<RankInfo> infos = read_infos(entries);
  Bootstrap::Answers answers;
  std::map<uint64_t, Machine> machines;
  std::map<std::pair<uint64_t, uint64_t>, int> host_of;
  std::vector<std::vector<Neighbour>> hosts;
  std::vector<int> processes;
  std::set<std::string> warnings;
  for (const RankInfo& info : infos) {
    Machine& machine = machines[info.machine];
    machine = {machine.ranks + 1, info.cpu_quota, machine.cpus | info.self.cpus};
    const auto [host, is_new] =
        host_of.try_emplace({info.machine, info.host_id}, static_cast<int>(hosts.size()));
    if (is_new) hosts.emplace_back();
    hosts[host->second].push_back(info.self);
    answers.text_of_rank.push_back(host->second);
    processes.push_back(info.process);
    warnings.insert(info.warnings.begin(), info.warnings.end());
  }
  for (const RankInfo& info : infos)
    check_descriptors(info, hosts[answers.text_of_rank[info.self.rank]].size());
  int busy_cores = 0;
  for (const auto& [key, machine] : machines) busy_cores += std::min(machine.ranks, machine.cores());

  const RankInfo& first = infos.front();
  for (std::vector<Neighbour>& neighbours : hosts) {
    const int leader = neighbours.front().rank;
    const Machine& machine = machines.at(infos[leader].machine);
    answers.texts.push_back(
        encoded(Welcome{.communicator = std::hash<std::string>()(first.self.socket.str()),
                        .secret = first.secret,
                        .has_tuning_table = first.has_tuning_table,
                        .shared_cores = busy_cores < std::ssize(infos) ? busy_cores : 0,
                        .cores_each = machine.cores() / machine.ranks,
                        .neighbours = std::move(neighbours),
                        .processes = leader < Bootstrap::kAnnouncers ? processes : std::vector<int>(),
                        .warnings = {warnings.begin(), warnings.end()}}));
  }
  return answers;
}

Bootstrap::Answers find_relatives(const std::vector<std::string>& entries, Directory& directory) {
  Bootstrap::Answers answers;
  std::vector<AddressBook::Entry> by_rank;
  std::vector<int32_t> leader_of;
  std::vector<int32_t> leaders;
  for (const std::string& text : entries) {
    const auto rank = static_cast<int>(by_rank.size());
    auto [leader, entry, failure] = decoded<NetworkEntry>(text);
    if (failure) fail_for({rank, entry.pid, entry.host}, *failure);
    if (leader == rank) leaders.push_back(rank);
    answers.text_of_rank.push_back(leader == rank ? static_cast<int>(leaders.size()) - 1
                                                  : answers.text_of_rank.at(leader));
    leader_of.push_back(leader);
    by_rank.push_back(std::move(entry));
  }
  // As differences, the leaders of like hosts repeat each other.
  std::vector<int32_t> distances(leader_of.size());
  for (size_t rank = 0; rank < distances.size(); ++rank)
    distances[rank] = static_cast<int>(rank) - leader_of[rank];
  directory = {compress(encoded(distances)), AddressBook(by_rank)};

  const auto leader_at = [&](size_t host) {
    return Relatives::Leader{leaders[host], by_rank[leaders[host]]};
  };
  for (size_t host = 0; host < leaders.size(); ++host) {
    Relatives relatives;
    if (host > 0) relatives.parent = leader_at((host - 1) / kChildrenOfAHost);
    for (size_t above = host; above > 0; above = (above - 1) / kChildrenOfAHost) ++relatives.depth;
    const size_t first_child = host * kChildrenOfAHost + 1;
    for (size_t child = first_child; child < std::min(first_child + kChildrenOfAHost, leaders.size());
         ++child)
      relatives.children.push_back(leader_at(child));
    answers.texts.push_back(encoded(relatives));
  }
  return answers;
}

Grouping Directory::hosts() const {
  auto leaders = decoded<std::vector<int>>(expand(distances_to_leaders));
  for (int rank = 0; rank < std::ssize(leaders); ++rank) leaders[rank] = rank - leaders[rank];
  return Grouping::by_label(leaders);
}

}  // namespace weft
