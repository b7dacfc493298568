#include "launcher/coordinator/attempts.h"

namespace weft::launcher {
namespace {

// A rank can see a peer's death before that peer's agent does, so one fruitless attempt proves nothing.
constexpr int kMostAttemptsWithoutLoss = 3;

}  // namespace

bool is_unresponsive(const Group& group, const Member& member) {
  if (!group.failure || std::ranges::count(group.failure->processes, member.process) == 0) return false;
  const Cause cause = group.failure->cause;
  return cause == Cause::stopped || cause == Cause::late || cause == Cause::stream || cause == Cause::silent;
}

bool Attempts::take(int process, const control::Shrink& request) {
  if (is_over || (request.attempts != count && request.attempts != control::Shrink::kNewcomer)) return false;
  answers[request.rank] = request;
  if (request.attempts > 0 && !request.joined) exchanges_.give_up_on(scope_, process, "gave up");
  return true;
}

void Attempts::note_loss(int rank, int process) {
  answers.erase(rank);
  if (count > 0) exchanges_.give_up_on(scope_, process, "was lost");
}

control::Survivors Attempts::conclude(const std::vector<int>& processes, bool has_losses) {
  control::Survivors news{.communicator = communicator_, .completed = {UINT64_MAX, UINT64_MAX}};
  news.settled = count > 0 && !has_losses;
  for (const auto& [rank, answer] : std::exchange(answers, {})) {
    news.ranks.push_back(rank);
    news.completed = {std::min(news.completed.host_calls, answer.completed.host_calls),
                      std::min(news.completed.cuda_calls, answer.completed.cuda_calls)};
    news.settled &= answer.joined;
  }
  if (!news.settled && !has_losses && ++count_without_loss_ > kMostAttemptsWithoutLoss)
    news.refusal = "the survivors cannot connect to each other";
  is_over = news.settled || !news.refusal.empty() || news.ranks.empty();
  is_overdue = false;
  if (count > 0) exchanges_.close_scope(scope_);
  if (!is_over) news.scope = scope_ = exchanges_.open_scope(processes);
  news.attempts = ++count;
  return news;
}

}  // namespace weft::launcher
