#include "launcher/verdict/diagnosis.h"

#include <algorithm>
#include <set>

namespace weft::launcher {
namespace {

using Condition = Process::Condition;

// A rank that has only just entered another call is passing through it, and is not held up there.
constexpr Seconds kShortestHoldUp{0.25};

// From a verdict on CUDA calls to the end of a process that ends itself over it.
constexpr Seconds kTimeToExit{5};

bool is_pair(Side side) { return side == Side::send || side == Side::receive; }

bool is_open_pair(const Call& call) { return is_pair(call.side) && call.completed_ns == 0; }

void take_words_from(const Member& member, Wait& wait) {
  for (const Call& call : member.calls) {
    if (call.side != wait.side || call.sequence != wait.sequence) continue;
    wait.what = call.what;
    wait.label = call.label;
  }
}

// Those that wait may have run ahead.
Wait first_missed(const Group& group, const Member& absent, const Wait& wait) {
  if (wait.side != Side::host || absent.host.started + 1 >= wait.sequence) return wait;
  Wait missed = wait;
  missed.sequence = absent.host.started + 1;
  missed.what = missed.label = "";  // unless some record goes back so far
  for (const auto& [rank, member] : group.members) {
    if (missed.what.empty()) take_words_from(member, missed);
  }
  return missed;
}

// A call that all ranks run in stands still only for as long as it has moved on none of them.
int64_t time_without_progress(const JobView& job, const Group& group, const Wait& wait) {
  int64_t least = wait.waited_ns;
  for (const auto& [rank, member] : group.members) {
    if (member.host.completed >= wait.sequence) continue;
    if (member.host.started < wait.sequence || job.process_of(member).condition != Condition::running)
      return wait.waited_ns;
    least = std::min(least, member.host.waited_ns);
  }
  return least;
}

Wait wait_of(const Member& member, const Call& transfer) {
  Wait wait{member.communicator, transfer.side, transfer.sequence,     transfer.what,
            member.rank,         transfer.peer, member.pairs.waited_ns};
  wait.label = transfer.label;
  return wait;
}

std::vector<Wait> find_waits(const JobView& job, uint64_t id, const Group& group) {
  std::vector<Wait> waits;
  std::map<Side, Wait> oldest;
  for (const auto& [rank, member] : group.members) {
    const Condition condition = job.process_of(member).condition;
    if (member.aborted || member.destroyed || condition != Condition::running) continue;
    for (const Call& call : member.calls) {
      if (is_open_pair(call) && !call.unawaited) waits.push_back(wait_of(member, call));
    }
    for (const Side side : {Side::host, Side::cuda}) {
      const Progress& progress = member.progress(side);
      if (progress.started <= progress.completed) continue;
      // A GPU's progress is sampled, so only a call that has stood still is sure to be the one that it is in.
      if (side == Side::cuda && seconds_of(progress.waited_ns) < kShortestHoldUp) continue;
      const uint64_t sequence = progress.completed + 1;
      Wait& wait = oldest[side];
      if (wait.sequence == 0 || sequence < wait.sequence) wait = {id, side, sequence};
      if (sequence != wait.sequence) continue;
      wait.waited_ns = std::max(wait.waited_ns, progress.waited_ns);
      if (wait.what.empty()) take_words_from(member, wait);
    }
  }
  for (auto& [side, wait] : oldest) {
    if (side == Side::host) wait.waited_ns = time_without_progress(job, group, wait);
    waits.push_back(wait);
  }
  return waits;
}

// The first call, up to the wait's, on which the records disagree. The ranks compare CUDA calls themselves:
// one may replay a graph, which leaves no record, where another enqueues.
std::optional<Finding> find_mismatch(const Group& group, const Wait& wait) {
  if (wait.side != Side::host) return std::nullopt;
  std::map<uint64_t, std::vector<control::Party>> parties_by_call;
  for (const auto& [rank, member] : group.members) {
    for (const Call& call : member.calls) {
      if (call.side != wait.side || call.sequence > wait.sequence) continue;
      join_party(parties_by_call[call.sequence], member.process, "called " + call.what, call.label);
    }
  }
  for (auto& [sequence, parties] : parties_by_call) {
    if (parties.size() > 1) return Finding::of_mismatch({wait.communicator, wait.side, sequence}, parties);
  }
  return std::nullopt;
}

// While most ranks have yet to show their hand, the odd one may be on either side.
bool shows_the_odd_ones(const Finding& mismatch, const Group& group) {
  const size_t most = mismatch.parties.front().processes.size();
  return 2 * most > static_cast<size_t>(group.size) ||
         most + mismatch.processes.size() == static_cast<size_t>(group.size);
}

bool is_needed(const Member& member, const Wait& wait) {
  return is_pair(wait.side) ? member.rank == wait.peer : member.progress(wait.side).completed < wait.sequence;
}

bool has_arrived(const Member& member, const Wait& wait) {
  if (!is_pair(wait.side)) return member.progress(wait.side).started >= wait.sequence;
  return std::ranges::any_of(member.calls, [&](const Call& call) {
    return is_open_pair(call) && call.peer == wait.rank && call.side != wait.side;
  });
}

bool is_held_in(const Member& member, const Wait& wait) {
  if (is_pair(wait.side) && member.rank != wait.rank) return false;
  const Progress& progress = member.progress(wait.side);
  return progress.started > progress.completed && seconds_of(progress.waited_ns) >= kShortestHoldUp;
}

}  // namespace

void keep_best(std::optional<Finding>& best, Finding found) {
  if (!best || found.cause < best->cause) {
    best = std::move(found);
  } else if (found.cause == best->cause && found.at.communicator == best->at.communicator &&
             found.cycle.empty()) {
    for (const int process : found.processes) {
      if (std::ranges::find(best->processes, process) == best->processes.end())
        best->processes.push_back(process);
    }
  }
}

// Depth first through the graph in which a call leads to the calls that hold up its absent ranks.
class Diagnosis::Search {
 public:
  explicit Search(const Diagnosis& diagnosis) : diagnosis_(diagnosis) {}

  Finding run(const Wait& wait) {
    visit(wait);
    return best_.value_or(Finding{.at = wait});
  }

 private:
  static auto key_of(const Wait& wait) {
    return std::tuple(wait.communicator, wait.side, wait.rank, wait.peer);
  }

  void visit(const Wait& wait) {
    if (!visited_.insert(key_of(wait)).second) return note_cycle_back_to(wait);
    std::vector<const Member*> absent;
    if (std::optional<Finding> found = diagnosis_.examine(wait, absent)) keep_best(best_, *std::move(found));
    for (const Member* member : absent) {
      path_.push_back({wait, member->process});
      follow(*member, wait);
      path_.pop_back();
    }
  }

  void follow(const Member& absent, const Wait& wait) {
    if (const Finding* earlier = diagnosis_.earlier_failure_of(absent.process))
      return keep_best(best_, *earlier);
    bool held = false;
    for (const Member* elsewhere : diagnosis_.memberships_.at(absent.process)) {
      for (const Wait& other : diagnosis_.waits(elsewhere->communicator)) {
        if (key_of(other) == key_of(wait) || !is_held_in(*elsewhere, other)) continue;
        held = true;
        visit(other);
      }
    }
    if (held) return;
    const bool enqueued = wait.side == Side::cuda && absent.cuda.entered >= wait.sequence;
    keep_best(best_, {enqueued ? Cause::stream : Cause::late,
                      {absent.process},
                      first_missed(diagnosis_.job_.groups.at(wait.communicator), absent, wait)});
  }

  void note_cycle_back_to(const Wait& wait) {
    const auto start =
        std::ranges::find(path_, key_of(wait), [](const Finding::Step& step) { return key_of(step.wait); });
    if (start == path_.end() || (best_ && best_->cause <= Cause::deadlock)) return;
    Finding finding{.cause = Cause::deadlock, .at = wait, .cycle = {start, path_.end()}};
    for (const Finding::Step& step : finding.cycle) finding.processes.push_back(step.process);
    best_ = std::move(finding);
  }

  const Diagnosis& diagnosis_;
  std::set<std::tuple<uint64_t, Side, int, int>> visited_;
  std::vector<Finding::Step> path_;
  std::optional<Finding> best_;
};

Diagnosis::Diagnosis(const JobView& job) : job_(job) {
  for (const auto& [id, group] : job.groups) {
    waits_[id] = group.failure ? std::vector<Wait>() : find_waits(job, id, group);
    for (const auto& [rank, member] : group.members) memberships_[member.process].push_back(&member);
  }
}

const std::vector<Wait>& Diagnosis::waits(uint64_t communicator) const { return waits_.at(communicator); }

std::vector<Wait> Diagnosis::long_waits(Seconds least) const {
  std::vector<Wait> found;
  for (const auto& [id, waits] : waits_) {
    std::ranges::copy_if(waits, std::back_inserter(found),
                         [&](const Wait& wait) { return seconds_of(wait.waited_ns) >= least; });
  }
  std::ranges::sort(found, std::greater(), &Wait::waited_ns);
  return found;
}

Finding Diagnosis::root_cause(const Wait& wait) const { return Search(*this).run(wait); }

std::optional<Finding> Diagnosis::hold_up_of(const Member& member) const {
  std::vector<Wait> own;
  for (const Wait& wait : waits(member.communicator)) {
    if (!is_pair(wait.side) && member.progress(wait.side).entered >= wait.sequence) own.push_back(wait);
  }
  for (const Call& call : member.calls) {
    if (is_open_pair(call)) own.push_back(wait_of(member, call));
  }
  for (const Wait& wait : own) {
    if (Finding found = root_cause(wait); found.cause != Cause::stuck) return found;
  }
  return std::nullopt;
}

std::optional<Finding> Diagnosis::certain_failure(uint64_t communicator) const {
  const Group& group = job_.groups.at(communicator);
  for (const Wait& wait : waits(communicator)) {
    if (std::optional<Finding> mismatch = find_mismatch(group, wait)) {
      return shows_the_odd_ones(*mismatch, group) ? mismatch : std::nullopt;
    }
    std::optional<Finding> best;
    for (const auto& [rank, member] : group.members) {
      const bool has_left = member.aborted || member.destroyed || job_.process_of(member).is_gone();
      // What a sender left behind may still be on its way, and a GPU may have got further than was last seen.
      if (has_left && is_needed(member, wait) && wait.side == Side::host)
        keep_best(best, departure(member, wait));
    }
    if (best) return best;
  }
  return std::nullopt;
}

std::optional<Finding> Diagnosis::broken_link(uint64_t communicator, int witness, int peer) const {
  const Group& group = job_.groups.at(communicator);
  const std::map<int, Member>& members = group.members;
  if (!members.contains(witness) || !members.contains(peer)) return std::nullopt;
  const Process& near = job_.process_of(members.at(witness));
  const Process& far = job_.process_of(members.at(peer));
  if (near.host == far.host || far.condition != Condition::running) return std::nullopt;
  for (const Wait& wait : waits(communicator)) {
    if (!is_held_in(members.at(peer), wait)) continue;
    Finding finding{Cause::link, {far.id, near.id}, wait};
    if (const auto seen = group.breaks.find({near.id, peer}); seen != group.breaks.end())
      finding.detail = seen->second;
    return finding;
  }
  return std::nullopt;
}

std::optional<Finding> Diagnosis::loss_in_start_up(uint64_t communicator) const {
  std::optional<Finding> best;
  for (const auto& [rank, member] : job_.groups.at(communicator).members) {
    if (!member.destroyed && !member.has_made_a_call() && job_.process_of(member).is_gone())
      keep_best(best, departure(member, {communicator}));
  }
  return best;
}

Finding Diagnosis::departure(const Member& member, const Wait& wait) const {
  const Condition condition = job_.process_of(member).condition;
  if (condition == Condition::unreachable) return {Cause::unreachable, {member.process}, wait};
  if (const Finding* earlier = earlier_failure_of(member.process)) return *earlier;
  return {member.aborted     ? Cause::aborted
          : member.destroyed ? Cause::destroyed
                             : Cause::died,
          {member.process},
          wait};
}

std::optional<Finding> Diagnosis::examine(const Wait& wait, std::vector<const Member*>& absent) const {
  const Group& group = job_.groups.at(wait.communicator);
  std::optional<Finding> best = find_mismatch(group, wait);
  if (best) return best;
  for (const auto& [rank, member] : group.members) {
    if (!is_needed(member, wait)) continue;
    const Process& process = job_.process_of(member);
    if (member.aborted || member.destroyed || process.is_gone()) {
      keep_best(best, departure(member, wait));
    } else if (process.condition != Condition::running) {
      keep_best(
          best,
          {process.condition == Condition::stopped ? Cause::stopped : Cause::silent, {process.id}, wait});
    } else if (!has_arrived(member, wait)) {
      absent.push_back(&member);
    }
  }
  return best;
}

// A process that has got nothing done since one of its communicators failed is a victim, not a cause.
const Finding* Diagnosis::earlier_failure_of(int process) const {
  for (const Member* member : memberships_.at(process)) {
    const std::optional<Finding>& failure = job_.groups.at(member->communicator).failure;
    const Process& owner = job_.processes.at(process);
    // Its host calls go on while the verdict is on its way to the stream.
    const bool has_ended_itself = owner.condition == Condition::ended && owner.status < 128 &&
                                  !member->gpu.empty() && !member->destroyed &&
                                  seconds_of(owner.seen_ns - member->failed_ns) < kTimeToExit;
    const bool is_recent = member->failed_ns == 0 ? !member->destroyed
                                                  : member->failed_ns >= owner.active_ns || has_ended_itself;
    if (!failure || !is_recent || job_.groups.at(member->communicator).is_superseded) continue;
    // Those at fault in these two get the error like any other.
    const bool is_about_calls = failure->cause == Cause::deadlock || failure->cause == Cause::mismatch;
    if (is_about_calls || has_ended_itself || std::ranges::count(failure->processes, process) == 0)
      return &*failure;
  }
  return nullptr;
}

}  // namespace weft::launcher
