#include "launcher/coordinator/restores.h"

#include <numeric>

#include "control/settings.h"
#include "launcher/verdict/naming.h"

namespace weft::launcher {

void Restores::refuse(int rank, uint64_t communicator, const std::string& why) const {
  roster_.deliver({rank}, control::Survivors{.communicator = communicator, .rank = rank, .refusal = why});
}

std::string Restores::objection_to(const control::Shrink& request) const {
  if (!replace_)
    return "only `weft run --respawn` replaces ranks; without it, weft_shrink goes on with fewer";
  if (const auto ended = refusals_.find(request.communicator); ended != refusals_.end())
    return ended->second.empty() ? "this communicator has been restored already" : ended->second;
  if (under_way_ && under_way_->communicator == request.communicator) return "";
  const auto group = job_.groups.find(request.communicator);
  if (group == job_.groups.end()) return "the coordinator does not know this communicator";
  const auto is_renumbered = [](const auto& entry) { return entry.first != entry.second.process; };
  if (group->second.size != processes_ || std::ranges::any_of(group->second.members, is_renumbered))
    return "only a communicator of all the job's ranks, in their order, can be restored; split it afresh "
           "afterwards";
  if (!under_way_) return "";
  return fmt::format("other ranks are restoring {}; all must restore the same one",
                     describe_communicator(job_, under_way_->communicator));
}

void Restores::add(int process, const control::Shrink& request) {
  control::Survivors answer{.communicator = request.communicator, .rank = request.rank};
  const bool is_newcomer = request.attempts == control::Shrink::kNewcomer;
  const bool is_under_way = under_way_ && under_way_->communicator == request.communicator;
  if (request.timeout_seconds == 0) {
    if (!is_under_way || (!is_newcomer && request.attempts != under_way_->attempts.count)) return;
    under_way_->attempts.is_overdue |= !is_newcomer;
    answer.is_pending = true;
    return roster_.deliver({process}, answer);
  }
  // Its script has started a further program, which is to start as the others' do.
  const auto ended = refusals_.find(request.communicator);
  answer.settled = is_newcomer && !is_under_way && (ended == refusals_.end() || ended->second.empty());
  answer.refusal = answer.settled ? "" : objection_to(request);
  if (answer.settled || !answer.refusal.empty()) return roster_.deliver({process}, answer);

  if (!under_way_) under_way_.emplace(Restore{request.communicator, {exchanges_, request.communicator}});
  control::Shrink counted = request;
  if (const auto found = under_way_->replacements.find(process); found != under_way_->replacements.end()) {
    if (job_.processes.at(process).generation < found->second.generation) return;  // it is about to be killed
    found->second.has_asked = true;
    counted.completed = {UINT64_MAX, UINT64_MAX};
  }
  if (!under_way_->attempts.take(process, counted))
    refuse(process, request.communicator, "this rank is restoring it already");
}

bool Restores::is_lost(const Restore& restore, int rank, const std::set<int>& unresponsive) const {
  const Process& process = job_.processes.at(rank);
  const auto replacement = restore.replacements.find(rank);
  const bool is_replaced = replacement != restore.replacements.end();
  if (is_replaced && process.generation < replacement->second.generation)
    return replacement->second.arrival.expired();
  if (process.is_gone()) return true;
  if (restore.attempts.answers.contains(rank)) return false;
  if (is_replaced && !replacement->second.has_asked) return replacement->second.arrival.expired();
  return restore.attempts.is_overdue || unresponsive.contains(rank);
}

// The verdict may have been on a smaller communicator. It is stale if the rank has been at work since.
std::set<int> Restores::unresponsive_processes() const {
  std::set<int> found;
  for (const auto& [id, group] : job_.groups) {
    if (!group.failure || group.is_superseded) continue;
    for (const auto& [rank, member] : group.members) {
      const bool is_stale =
          member.destroyed || (member.failed_ns != 0 && member.failed_ns < job_.process_of(member).active_ns);
      if (!is_stale && is_unresponsive(group, member)) found.insert(member.process);
    }
  }
  return found;
}

void Restores::replace_the_lost(Restore& restore) {
  // A short timeout for calls must leave a replacement time to load its libraries and its data.
  constexpr Seconds kLeastTimeToStart{600};
  const std::set<int> unresponsive = restore.attempts.count == 0 ? unresponsive_processes() : std::set<int>();
  for (int rank = 0; rank < processes_; ++rank) {
    if (!job_.processes.contains(rank) || !is_lost(restore, rank, unresponsive)) continue;
    restore.attempts.note_loss(rank, rank);
    restore.has_losses = true;
    const auto earlier = restore.replacements.find(rank);
    const int generation = std::max(job_.processes.at(rank).generation,
                                    earlier == restore.replacements.end() ? 0 : earlier->second.generation);
    restore.replacements.insert_or_assign(
        rank, Replacement{generation + 1, Deadline(std::max(process_settings().timeout, kLeastTimeToStart))});
  }
  restore.attempts.is_overdue = false;
  if (std::ssize(restore.replacements) == processes_)
    fail(ErrorCode::peer_lost, "no rank that has the job's state is left");
  for (const auto& [rank, replacement] : restore.replacements) {
    if (job_.processes.at(rank).generation < replacement.generation)
      replace_({rank, replacement.generation, restore.communicator});
  }
}

void Restores::review() {
  if (!under_way_) return;
  Restore& restore = *under_way_;
  if (!job_.groups.at(restore.communicator).failure) return;
  try {
    replace_the_lost(restore);
  } catch (const Failure& failure) {
    for (const auto& [rank, answer] : restore.attempts.answers)
      refuse(rank, restore.communicator, failure.what());
    refusals_[restore.communicator] = failure.what();
    return under_way_.reset();
  }
  if (std::ssize(restore.attempts.answers) == processes_) decide(restore);
}

void Restores::decide(Restore& restore) {
  std::vector<int> all(processes_);
  std::iota(all.begin(), all.end(), 0);
  control::Survivors news = restore.attempts.conclude(all, std::exchange(restore.has_losses, false));
  for (const auto& [rank, replacement] : restore.replacements)
    news.ranks[rank] = control::Survivors::kReplaced;
  for (const int rank : all) {
    news.rank = rank;
    roster_.deliver({rank}, news);
  }
  if (!restore.attempts.is_over) return;
  if (news.settled) exchanges_.level_rounds();
  for (auto& [id, group] : job_.groups) group.is_superseded |= news.settled && group.failure;
  refusals_[restore.communicator] = news.refusal;
  under_way_.reset();
}

void Restores::forget(uint64_t communicator) {
  refusals_.erase(communicator);
  if (under_way_ && under_way_->communicator == communicator) under_way_.reset();
}

}  // namespace weft::launcher
