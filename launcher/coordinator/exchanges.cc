#include "launcher/coordinator/exchanges.h"

#include <algorithm>
#include <numeric>

#include "support/codec.h"
#include "support/compression.h"

namespace weft::launcher {

Exchanges::Exchanges(const Roster& roster, int processes) : roster_(roster) {
  std::vector<int> all(processes);
  std::iota(all.begin(), all.end(), 0);
  open_scope(control::kJobScope, std::move(all));
}

void Exchanges::open_scope(uint64_t scope, std::vector<int> process_of_rank) {
  std::vector<int> rounds(process_of_rank.size());
  scopes_[scope] = {std::move(process_of_rank), std::move(rounds)};
}

void Exchanges::add(int process, control::Entry entry) {
  const auto found = scopes_.find(entry.scope);
  const auto refuse = [&](const std::string& why) {
    roster_.deliver({process}, control::Missing{entry.scope, {entry.rank}, why});
  };
  if (found == scopes_.end()) return refuse("came after the others had given up on it");
  Scope& scope = found->second;
  const auto size = std::ssize(scope.process_of_rank);
  if (entry.size != size || entry.rank < 0 || entry.rank >= size || entry.bytes.empty()) {
    return refuse(fmt::format("counts {} ranks in a job of {}", entry.size, size));
  }
  const int round = scope.rounds_joined[entry.rank]++;
  // It has given up on those.
  for (auto& [earlier, table] : scope.tables) table.waiting.erase(entry.rank);
  Table& table = scope.tables[round];
  table.entries.resize(size);
  table.entries[entry.rank] = std::move(entry.bytes);
  table.waiting[entry.rank] = process;
  if (++table.given == table.entries.size()) {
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
  std::vector<std::vector<int>> readers(answers.texts.size());
  for (const auto& [rank, process] : table.mapped().waiting)
    readers.at(answers.index_of(rank)).push_back(process);
  for (size_t text = 0; text < readers.size(); ++text)
    roster_.deliver(readers[text], control::Answer{answers.scope, answers.texts[text]});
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
  const std::vector<int>& joined = found->second.rounds_joined;
  control::Missing missing{question.scope};
  for (int rank = 0; rank < std::ssize(joined); ++rank) {
    if (joined[rank] < joined[question.rank]) missing.ranks.push_back(rank);
  }
  if (missing.ranks.empty()) missing.ranks = {0};  // it owes its answers
  roster_.deliver({process}, std::move(missing));
}

void Exchanges::give_up_on(uint64_t scope, int process, const std::string& how) {
  const auto found = scopes_.find(scope);
  if (found == scopes_.end()) return;
  Scope& state = found->second;
  const auto rank = std::ranges::find(state.process_of_rank, process);
  if (rank == state.process_of_rank.end()) return;
  const auto number = static_cast<int>(rank - state.process_of_rank.begin());
  if (std::ranges::count(state.lost, number, &std::pair<int, std::string>::first) == 0)
    state.lost.emplace_back(number, how);
  for (auto& [round, table] : state.tables) fail_if_hopeless(scope, state, round, table);
}

void Exchanges::expect_again(int process) {
  std::erase_if(scopes_.at(control::kJobScope).lost,
                [&](const auto& entry) { return entry.first == process; });
}

void Exchanges::fail_if_hopeless(uint64_t id, const Scope& scope, int round, Table& table) const {
  for (const auto& [rank, how] : scope.lost) {
    const bool is_needed = rank == 0 || (!table.entries.empty() && table.entries[rank].empty());
    if (!is_needed) continue;
    const bool has_come = scope.rounds_joined[rank] > round;
    const char* when = round == 0 && id == control::kJobScope && !has_come ? " before it reached weft_init"
                                                                           : " during start-up";
    return roster_.deliver(take_waiting(table), control::Missing{id, {rank}, how + when});
  }
}

}  // namespace weft::launcher
