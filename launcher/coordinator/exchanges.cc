#include "launcher/coordinator/exchanges.h"

#include <algorithm>
#include <numeric>

#include "support/codec.h"
#include "support/compression.h"

namespace weft::launcher {

Exchanges::Exchanges(const Roster& roster, int processes) : roster_(roster) {
  std::vector<int> all(processes);
  std::iota(all.begin(), all.end(), 0);
  open_scope(all);
}

uint64_t Exchanges::open_scope(const std::vector<int>& process_of_rank) {
  Scope& opened = scopes_[next_scope_] = {.rounds_joined = std::vector<int>(process_of_rank.size())};
  for (int rank = 0; rank < std::ssize(process_of_rank); ++rank)
    opened.rank_of_process.try_emplace(process_of_rank[rank], rank);
  return next_scope_++;
}

void Exchanges::add(int process, control::Entry entry) {
  const auto found = scopes_.find(entry.scope);
  const auto refuse = [&](const std::string& why) {
    roster_.deliver({process}, control::Missing{entry.scope, {entry.rank}, why});
  };
  if (found == scopes_.end()) return refuse("came after the others had given up on it");
  Scope& scope = found->second;
  const auto size = std::ssize(scope.rounds_joined);
  if (entry.size != size || entry.rank < 0 || entry.rank >= size || entry.bytes.empty()) {
    return refuse(fmt::format("counts {} ranks in a job of {}", entry.size, size));
  }
  const int round = scope.rounds_joined[entry.rank]++;
  // It has given up on those.
  for (auto& [earlier, table] : scope.tables) table.waiting.erase(entry.rank);
  const bool is_first = !scope.tables.contains(round);
  Table& table = scope.tables[round];
  for (int rank = 0; is_first && rank < size; ++rank) table.absent.insert(table.absent.end(), rank);
  table.absent.erase(entry.rank);
  table.entries.resize(size);
  table.entries[entry.rank] = std::move(entry.bytes);
  table.waiting[entry.rank] = process;
  if (table.absent.empty()) {
    const std::vector<std::string> entries = std::exchange(table.entries, {});
    if (table.waiting.contains(0))
      roster_.deliver({table.waiting.at(0)}, control::Table{entry.scope, compress(encoded(entries))});
  }
  fail_if_hopeless(entry.scope, scope, round, table);
}

void Exchanges::hand_out(const control::Answers& answers) {
  const auto found = scopes_.find(answers.scope);
  if (found == scopes_.end()) return;
  Scope& scope = found->second;
  auto table = scope.tables.extract(scope.rounds_joined.at(0) - 1);
  if (table.empty()) return;
  table.mapped().waiting.erase(0);
  // One message for each text and host, and one more for each further rank in a process.
  std::map<std::tuple<size_t, int, int>, std::pair<std::vector<int>, std::vector<int>>> messages;
  std::map<int, int> ranks_in;
  for (const auto& [rank, process] : table.mapped().waiting) {
    auto& [ranks, processes] =
        messages[{answers.index_of(rank), roster_.agent_of(process), ranks_in[process]++}];
    ranks.push_back(rank);
    processes.push_back(process);
  }
  for (const auto& [key, readers] : messages)
    roster_.deliver(readers.second,
                    control::Answer{answers.scope, readers.first, answers.texts.at(std::get<0>(key))});
}

std::vector<int> Exchanges::take_waiting(Table& table) {
  std::vector<int> processes;
  for (const auto& [rank, process] : std::exchange(table.waiting, {})) processes.push_back(process);
  return processes;
}

void Exchanges::answer(int process, const control::WhoIsMissing& question) const {
  const auto found = scopes_.find(question.scope);
  if (found == scopes_.end() || question.rank < 0 || question.rank >= std::ssize(found->second.rounds_joined))
    return;
  const auto table = found->second.tables.find(found->second.rounds_joined[question.rank] - 1);
  control::Missing missing{question.scope, {0}};  // if all have come, rank 0 owes its answers
  if (table != found->second.tables.end() && !table->second.absent.empty()) {
    const std::set<int>& absent = table->second.absent;
    missing.count = static_cast<int>(absent.size());
    missing.ranks.assign(absent.begin(),
                         std::next(absent.begin(), std::min<int>(missing.count, control::kMostRanksNamed)));
  }
  roster_.deliver({process}, std::move(missing));
}

void Exchanges::give_up_on(uint64_t scope, int process, const std::string& how) {
  const auto found = scopes_.find(scope);
  if (found == scopes_.end()) return;
  Scope& state = found->second;
  const auto rank = state.rank_of_process.find(process);
  if (rank == state.rank_of_process.end()) return;
  if (state.is_lost.insert(rank->second).second) state.lost.emplace_back(rank->second, how);
  for (auto& [round, table] : state.tables) fail_if_hopeless(scope, state, round, table);
}

void Exchanges::expect_again(int process) {
  scopes_.at(control::kJobScope).is_lost.erase(process);
  std::erase_if(scopes_.at(control::kJobScope).lost,
                [&](const auto& entry) { return entry.first == process; });
}

void Exchanges::level_rounds() {
  Scope& job = scopes_.at(control::kJobScope);
  std::ranges::fill(job.rounds_joined, std::ranges::max(job.rounds_joined));
  job.tables.clear();
}

void Exchanges::fail_if_hopeless(uint64_t id, const Scope& scope, int round, Table& table) const {
  for (const auto& [rank, how] : scope.lost) {
    // While others are absent, rank 0 may have left because it gave up on them.
    const bool is_needed = table.absent.empty() ? rank == 0 : table.absent.contains(rank);
    if (!is_needed) continue;
    const bool has_come = scope.rounds_joined[rank] > round;
    const char* when = round == 0 && id == control::kJobScope && !has_come ? " before it reached weft_init"
                                                                           : " during start-up";
    return roster_.deliver(take_waiting(table), control::Missing{id, {rank}, how + when});
  }
}

}  // namespace weft::launcher
