#include "launcher/coordinator/shrinks.h"

#include <algorithm>
#include <numeric>

namespace weft::launcher {
namespace {

constexpr const char* kLeftBehind = "the other ranks have gone on without this one";

}  // namespace

void Shrinks::add(int process, const control::Shrink& request) {
  if (request.timeout_seconds == 0) {
    const auto shrink = shrinks_.find(request.communicator);
    if (shrink != shrinks_.end() && shrink->second.attempts.count == request.attempts)
      shrink->second.attempts.is_overdue = true;
    return;
  }
  const auto refuse = [&](const char* why) {
    roster_.deliver(
        {process},
        control::Survivors{.communicator = request.communicator, .rank = request.rank, .refusal = why});
  };
  const auto group = job_.groups.find(request.communicator);
  if (group == job_.groups.end()) return refuse("the coordinator does not know this communicator");
  const auto [place, is_new] =
      shrinks_.try_emplace(request.communicator, Shrink{{}, {exchanges_, request.communicator}});
  Shrink& shrink = place->second;
  if (is_new) {
    shrink.candidates.resize(group->second.size);
    std::iota(shrink.candidates.begin(), shrink.candidates.end(), 0);
  }
  if (!std::ranges::binary_search(shrink.candidates, request.rank) || is_lost(group->second, request.rank))
    return refuse(kLeftBehind);
  if (!shrink.attempts.take(process, request)) refuse("this communicator has been shrunk already");
}

void Shrinks::review() {
  for (auto& [communicator, shrink] : shrinks_) {
    Group& group = job_.groups.at(communicator);
    Attempts& attempts = shrink.attempts;
    if (attempts.is_over || !group.failure) continue;
    bool all_known = true;
    for (const int rank : shrink.candidates) {
      if (!is_lost(group, rank)) {
        all_known &= attempts.answers.contains(rank);
        continue;
      }
      const int process = group.members.at(rank).process;
      if (attempts.answers.contains(rank))
        roster_.deliver({process}, control::Survivors{
                                       .communicator = communicator, .rank = rank, .refusal = kLeftBehind});
      attempts.note_loss(rank, process);
    }
    if (!attempts.answers.empty() && (all_known || attempts.is_overdue)) decide(group, shrink);
  }
}

bool Shrinks::is_lost(const Group& group, int rank) const {
  const auto found = group.members.find(rank);
  if (found == group.members.end()) return false;
  const Member& member = found->second;
  return is_unresponsive(group, member) || member.destroyed || job_.process_of(member).is_gone() ||
         !roster_.has_agent(member.process);
}

void Shrinks::decide(Group& group, Shrink& shrink) {
  std::erase_if(shrink.attempts.answers,
                [&](const auto& entry) { return !group.members.contains(entry.first); });
  std::vector<int> processes;
  processes.reserve(shrink.attempts.answers.size());
  for (const auto& [rank, answer] : shrink.attempts.answers)
    processes.push_back(group.members.at(rank).process);
  control::Survivors news = shrink.attempts.conclude(processes, processes.size() < shrink.candidates.size());
  for (const auto& [rank, member] : group.members) {
    news.rank = rank;
    if (std::ranges::binary_search(news.ranks, rank)) {
      roster_.deliver({member.process}, news);
    } else if (news.settled) {
      left_behind_.insert(member.process);
    }
  }
  group.is_superseded = news.settled;
  shrink.candidates = std::move(news.ranks);
}

void Shrinks::note_going_on(int process) {
  gone_on_.insert(process);
  left_behind_.erase(process);
  const auto is_its_own = [&](const auto& entry) { return entry.second.process == process; };
  for (const auto& [id, group] : job_.groups) {
    if (!group.failure || !std::ranges::any_of(group.members, is_its_own)) continue;
    for (const auto& [rank, member] : group.members) {
      const bool is_back = gone_on_.contains(member.process);
      if (!member.destroyed &&
          (job_.process_of(member).is_gone() || (is_unresponsive(group, member) && !is_back)))
        left_behind_.insert(member.process);
    }
  }
}

}  // namespace weft::launcher
