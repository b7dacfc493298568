#include "support/text.h"

#include <algorithm>

#include "launcher/verdict/lateness.h"
#include "launcher/verdict/naming.h"
#include "tools/status/report.h"
#include "topology/host_list.h"
#include "topology/model/notation.h"
#include "topology/read/names.h"

namespace weft::tools {
namespace {

using namespace launcher;

// A wait shorter than this is a running job's normal state.
constexpr Seconds kWaitWorthShowing{1};

std::string describe_call(const Member& member, Side side, uint64_t sequence) {
  const auto call = std::find_if(member.calls.rbegin(), member.calls.rend(), [&](const Call& each) {
    return each.side == side && each.sequence == sequence;
  });
  return fmt::format("{} call {}{}", name_of(side), sequence,
                     call == member.calls.rend() ? "" : ", " + call->what);
}

std::string describe_group(const JobView& job, uint64_t id, const Group& group) {
  struct Party {
    CpuList ranks;
    std::vector<std::string> hosts;
    int64_t waited_ns = 0;
  };
  std::map<std::string, Party> by_position;
  for (const auto& [rank, member] : group.members) {
    Party& party = by_position[describe_position(job.process_of(member), member)];
    party.ranks.push_back(rank);
    const std::string& host = job.process_of(member).host;
    if (party.hosts.empty() || party.hosts.back() != host) party.hosts.push_back(host);
    if (job.process_of(member).is_gone() || member.destroyed) continue;
    party.waited_ns =
        std::max({party.waited_ns, member.host.waited_ns, member.cuda.waited_ns, member.pairs.waited_ns});
  }
  std::vector<std::pair<std::string, Party>> parties(by_position.begin(), by_position.end());
  std::ranges::sort(parties, {}, [](const auto& entry) { return entry.second.ranks.front(); });

  std::string text = fmt::format("\n{}, {}\n", describe_communicator(job, id), count_of(group.size, "rank"));
  for (const auto& [position, party] : parties) {
    const Seconds waited = seconds_of(party.waited_ns);
    text += fmt::format("  {} {} on {}: {}{}\n", party.ranks.size() == 1 ? "rank" : "ranks",
                        format_cpu_list(party.ranks), brief_host_list(party.hosts), position,
                        waited < kWaitWorthShowing ? "" : fmt::format(", for {:.0f} s", waited.count()));
  }
  for (const Lateness& late : find_late_ranks(group)) {
    const Process& process = job.process_of(group.members.at(late.rank));
    text += fmt::format(
        "  late: rank {} (pid {} on {}) usually arrives {:.2g} ms after the others, over its last {} calls\n",
        late.rank, process.pid, process.host, 1e3 * late.usual.count(), late.calls);
  }
  return text;
}

}  // namespace

std::string describe_position(const Process& process, const Member& member) {
  std::vector<std::string> parts;
  for (const Side side : {Side::host, Side::cuda}) {
    const Progress& progress = member.progress(side);
    if (progress.entered == 0) continue;
    const bool is_open = progress.entered > progress.completed;
    const char* where = !is_open                                ? "after"
                        : progress.started > progress.completed ? "in"
                                                                : "its stream has not reached";
    parts.push_back(fmt::format("{} {}", where, describe_call(member, side, progress.completed + is_open)));
  }
  for (const Call& call : member.calls) {
    if (call.peer >= 0 && call.completed_ns == 0)
      parts.push_back(fmt::format("{} a {} of {}, with peer {}", call.unawaited ? "has posted" : "in",
                                  name_of(call.side), call.what, call.peer));
  }
  const std::string calls = parts.empty() ? "before its first call" : join(parts, "; ");
  if (member.destroyed) return "closed it " + calls;
  switch (process.condition) {
    case Process::Condition::stopped: return "stopped " + calls;
    case Process::Condition::ended:
      return (process.ending.empty() ? "died or exited" : process.ending) + " " + calls;
    case Process::Condition::unreachable:
    case Process::Condition::silent: return "out of reach, last seen " + calls;
    case Process::Condition::running: break;
  }
  return member.aborted ? "aborted " + calls : calls;
}

std::string status_text(const JobRecord& record) {
  std::string text = fmt::format(
      "job {}: {}\n{}, {:.0f} s after its start, with {}\n", record.id, record.command, record.state,
      seconds_of(record.taken_ns - record.started_ns).count(), count_of(record.processes.size(), "rank"));
  for (const Judgement& verdict : record.verdicts) text += fmt::format("verdict: {}\n", verdict.text);
  for (const Judgement& wait : record.waits) text += fmt::format("waiting: {}\n", wait.text);
  const JobView job(record);
  for (const auto& [id, group] : job.groups) text += describe_group(job, id, group);
  return job.groups.empty() ? text + "no communicator is open\n" : text;
}

}  // namespace weft::tools
