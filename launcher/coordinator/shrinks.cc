#include "launcher/coordinator/shrinks.h"

#include <algorithm>
#include <numeric>

namespace weft::launcher {
namespace {

// A rank can see a peer's death before that peer's agent does, so one fruitless attempt proves nothing.
constexpr int kMostAttemptsWithoutLoss = 3;
constexpr const char* kLeftBehind = "the other ranks have gone on without this one";

// Waiting for these would repeat the wait that has just failed. A rank that only erred is asked like any
// other.
bool is_unresponsive(Cause cause) {
  return cause == Cause::stopped || cause == Cause::late || cause == Cause::stream || cause == Cause::silent;
}

}  // namespace

void Shrinks::add(int process, const control::Shrink& request) {
  if (request.timeout_seconds == 0) {
    const auto shrink = shrinks_.find(request.communicator);
    if (shrink != shrinks_.end() && shrink->second.attempts == request.attempts)
      shrink->second.is_overdue = true;
    return;
  }
  const auto refuse = [&](const char* why) {
    roster_.deliver(
        {process},
        control::Survivors{.communicator = request.communicator, .rank = request.rank, .refusal = why});
  };
  const auto group = job_.groups.find(request.communicator);
  if (group == job_.groups.end()) return refuse("the coordinator does not know this communicator");
  const auto [place, is_new] = shrinks_.try_emplace(request.communicator);
  Shrink& shrink = place->second;
  if (is_new) {
    shrink.candidates.resize(group->second.size);
    std::iota(shrink.candidates.begin(), shrink.candidates.end(), 0);
  }
  if (!std::ranges::binary_search(shrink.candidates, request.rank) || is_lost(group->second, request.rank))
    return refuse(kLeftBehind);
  if (shrink.over || request.attempts != shrink.attempts)
    return refuse("this communicator has been shrunk already");
  shrink.answers[request.rank] = request;
  if (shrink.attempts > 0 && !request.joined) exchanges_.give_up_on(shrink.scope, process, "gave up");
}

void Shrinks::review() {
  for (auto& [communicator, shrink] : shrinks_) {
    const Group& group = job_.groups.at(communicator);
    if (shrink.over || !group.failure) continue;
    bool all_known = true;
    for (const int rank : shrink.candidates) {
      const bool lost = is_lost(group, rank);
      if (lost && shrink.attempts > 0)
        exchanges_.give_up_on(shrink.scope, group.members.at(rank).process, "was lost");
      all_known &= lost || shrink.answers.contains(rank);
    }
    if (!shrink.answers.empty() && (all_known || shrink.is_overdue)) decide(communicator, group, shrink);
  }
}

bool Shrinks::is_lost(const Group& group, int rank) const {
  const auto found = group.members.find(rank);
  if (found == group.members.end()) return false;
  const Member& member = found->second;
  const bool is_blamed = group.failure && is_unresponsive(group.failure->cause) &&
                         std::ranges::count(group.failure->processes, member.process) > 0;
  return is_blamed || member.destroyed || job_.process_of(member).is_gone() ||
         !roster_.has_agent(member.process);
}

void Shrinks::decide(uint64_t communicator, const Group& group, Shrink& shrink) {
  control::Survivors news{.communicator = communicator, .completed = {UINT64_MAX, UINT64_MAX}};
  std::vector<int> processes;
  bool all_joined = true;
  for (const auto& [rank, answer] : shrink.answers) {
    if (is_lost(group, rank) || !group.members.contains(rank)) continue;
    news.ranks.push_back(rank);
    processes.push_back(group.members.at(rank).process);
    news.completed = {std::min(news.completed.host_calls, answer.completed.host_calls),
                      std::min(news.completed.cuda_calls, answer.completed.cuda_calls)};
    all_joined &= answer.joined;
  }
  const bool nobody_lost = news.ranks == shrink.candidates;
  news.settled = shrink.attempts > 0 && nobody_lost && all_joined;
  if (!news.settled && nobody_lost && ++shrink.attempts_without_loss > kMostAttemptsWithoutLoss) {
    news.refusal = "the survivors cannot connect to each other";
  }
  shrink.over = news.settled || !news.refusal.empty() || news.ranks.empty();

  if (shrink.attempts++ > 0) exchanges_.close_scope(shrink.scope);
  if (!shrink.over) exchanges_.open_scope(news.scope = shrink.scope = ++last_scope_, processes);
  for (const auto& [rank, member] : group.members) {
    const bool survives = std::ranges::binary_search(news.ranks, rank);
    if (!survives && news.settled) left_behind_.insert(member.process);
    if (!shrink.answers.contains(rank)) continue;
    news.rank = rank;
    roster_.deliver(
        {member.process},
        survives ? news
                 : control::Survivors{.communicator = communicator, .rank = rank, .refusal = kLeftBehind});
  }
  shrink.candidates = std::move(news.ranks);
  shrink.answers.clear();
  shrink.is_overdue = false;
}

}  // namespace weft::launcher
