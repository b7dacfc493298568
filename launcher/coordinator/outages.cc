#include "launcher/coordinator/outages.h"

#include <algorithm>

#include "topology/host_list.h"

namespace weft::launcher {
namespace {

// Long enough for a flap, so that the host's ranks still get the signal.
constexpr Seconds kOutageWhileEnding{10};

}  // namespace

void Outages::end(int agent, bool returned) {
  const auto absence = absent_.extract(agent);
  if (absence.empty() && !returned) last_departure_ = {.redials = redials_};
  if (absence.empty() || !returned || !absence.mapped().was_named) return;
  if (std::ranges::none_of(absent_, [](const auto& entry) { return entry.second.was_named; }))
    say_(fmt::format("every host answers again, after {:.0f} s", absence.mapped().outage.length().count()));
}

void Outages::hear(const control::Silence& silence) {
  // Ranks repeat themselves several times within this.
  reports_.insert_or_assign({silence.communicator, silence.peer, silence.is_broken},
                            Deadline(limits_.host_timeout / 8 + Seconds(1)));
}

size_t Outages::count_closed() const {
  return std::ranges::count_if(absent_,
                               [](const auto& entry) { return !entry.second.outage.began_in_silence; });
}

std::vector<Outages::Loss> Outages::review(Hope hope) {
  std::erase_if(reports_, [](const auto& entry) { return entry.second.expired(); });
  if (absent_.empty()) return {};
  if (hope == Hope::no_host_answers) redials_ = Deadline(limits_.host_timeout);
  const std::set<int> broken = agents_reported(true);
  const std::set<int> silent = agents_reported(false);
  std::optional<std::set<int>> joined;
  std::vector<Loss> losses;
  for (auto& [agent, absence] : absent_) {
    const bool was_closed = !absence.outage.began_in_silence;
    const Seconds length = absence.outage.length();
    if (was_closed && (hope == Hope::starter_has_ended || broken.contains(agent))) {
      losses.push_back({agent, false});
    } else if (length >= limits_.host_timeout && silent.contains(agent)) {
      losses.push_back({agent, true});
    } else if (hope >= Hope::job_is_ending && length >= kOutageWhileEnding) {
      losses.push_back({agent, !was_closed});
    } else if (length >= limits_.host_timeout) {
      if (!joined) joined = agents_with_a_data_path();
      const bool is_gone = was_closed || has_had_its_time(agent, absence.outage, hope);
      // Its data path also ends when the ranks elsewhere finish, and it may be just about to return.
      if (joined->contains(agent))
        absence.grace = Deadline(std::min(limits_.host_timeout, kOutageWhileEnding));
      if (hope >= Hope::nobody_to_stay_for || (is_gone && absence.grace.expired()))
        losses.push_back({agent, !was_closed});
    }
  }
  if (losses.empty()) warn_of_absences();
  return losses;
}

bool Outages::has_had_its_time(int agent, const Outage& outage, Hope hope) const {
  if (hope == Hope::hosts_answer) return redials_.expired();
  if (outage.length() >= limits_.in_the_dark) return true;
  // Ranks that worked with those that have finished may have finished too, and still hold their output.
  return last_departure_ && last_departure_->since.waited() < outage.length() &&
         last_departure_->redials.expired() && !shares_a_communicator(agent);
}

void Outages::warn_of_absences() {
  const auto is_due = [](const auto& entry) {
    return entry.second.outage.length() >= entry.second.next_warning;
  };
  const auto first = std::ranges::find_if(absent_, is_due);
  if (first == absent_.end()) return;
  const Seconds length = first->second.outage.length();
  // Hosts that went at one moment are noticed up to a heartbeat apart, and are named together.
  std::vector<std::string> hosts;
  for (auto& [agent, absence] : absent_) {
    if (absence.outage.length() + heartbeat_period() < absence.next_warning) continue;
    hosts.push_back(absence.host);
    absence.next_warning = std::max(4 * length, 2 * limits_.host_timeout);
    absence.was_named = true;
  }
  say_(
      fmt::format("warning: host {} has not answered the job's coordinator for {:.0f} s. The job goes on, "
                  "unless the data path is silent too for {:g} s (WEFT_HOST_TIMEOUT). Check the network "
                  "between them",
                  brief_host_list(hosts), length.count(), limits_.host_timeout.count()));
}

bool Outages::is_active(const Member& member) const {
  return !member.destroyed && !member.aborted && !job_.process_of(member).is_gone();
}

std::set<int> Outages::agents_reported(bool broken) const {
  std::set<int> agents;
  for (const auto& [report, freshness] : reports_) {
    const auto& [communicator, peer, is_broken] = report;
    const auto group = job_.groups.find(communicator);
    if (is_broken != broken || group == job_.groups.end()) continue;
    const auto member = group->second.members.find(peer);
    if (member != group->second.members.end() && is_active(member->second))
      agents.insert(roster_.agent_of(member->second.process));
  }
  return agents;
}

std::set<int> Outages::agents_with_a_data_path() const {
  std::set<int> joined;
  for (const auto& [id, group] : job_.groups) {
    // Until all have opened it, its ranks may have no connections to watch.
    if (group.failure || std::ssize(group.members) < group.size) continue;
    std::set<int> agents;
    for (const auto& [rank, member] : group.members) {
      if (is_active(member)) agents.insert(roster_.agent_of(member.process));
    }
    if (agents.size() > 1) joined.merge(agents);
  }
  return joined;
}

// Whether or not the other hosts' ranks are still there.
bool Outages::shares_a_communicator(int agent) const {
  const auto is_there = [&](const auto& entry) { return roster_.agent_of(entry.second.process) == agent; };
  return std::ranges::any_of(job_.groups, [&](const auto& entry) {
    const Group& group = entry.second;
    return !group.failure && std::ranges::any_of(group.members, is_there) &&
           !std::ranges::all_of(group.members, is_there);
  });
}

}  // namespace weft::launcher
