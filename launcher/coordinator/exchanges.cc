#include "launcher/coordinator/exchanges.h"

#include <algorithm>
#include <numeric>

#include "launcher/wire/table.h"
#include "support/codec.h"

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
  Table& table = scope.tables[round];
  table.entries.resize(size);
  table.entries[entry.rank] = std::move(entry.bytes);
  table.waiting.push_back(process);
  if (++table.given < table.entries.size()) return fail_if_hopeless(entry.scope, scope, round, table);
  roster_.deliver(table.waiting, control::Table{entry.scope, compress_table(encoded(table.entries))});
  scope.tables.erase(round);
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
    if (!table.entries[rank].empty()) continue;
    const char* when =
        round == 0 && id == control::kJobScope ? " before it reached weft_init" : " during start-up";
    return roster_.deliver(std::exchange(table.waiting, {}), control::Missing{id, {rank}, how + when});
  }
}

}  // namespace weft::launcher
