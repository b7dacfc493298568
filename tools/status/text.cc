#include "support/text.h"

#include <algorithm>

#include "launcher/verdict/naming.h"
#include "support/units.h"
#include "tools/status/overview.h"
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
                     call == member.calls.rend() ? "" : ", " + control::with_label(call->what, call->label));
}

std::string describe_group(const JobView& job, const GroupUsage& used) {
  const Group& group = job.groups.at(used.id);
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

  std::string text =
      fmt::format("\n{}, {}{}\n", describe_communicator(job, used.id), count_of(group.size, "rank"),
                  used.waiting ? fmt::format(", waiting {:.0f}% of the time", 100 * *used.waiting) : "");
  for (const auto& [position, party] : parties) {
    const Seconds waited = seconds_of(party.waited_ns);
    text += fmt::format("  {} {} on {}: {}{}\n", party.ranks.size() == 1 ? "rank" : "ranks",
                        format_cpu_list(party.ranks), brief_host_list(party.hosts), position,
                        waited < kWaitWorthShowing ? "" : fmt::format(", for {:.0f} s", waited.count()));
  }
  for (const Usage& usage : used.usage) {
    text += fmt::format("  {}: {}{}{}\n", describe(usage), count_of(usage.calls, "call"),
                        usage.bytes > 0 ? ", " + format_bytes(usage.bytes) : "",
                        usage.bus_rate > 0 ? ", bus bandwidth " + in_gbyte(usage.bus_rate) : "");
  }
  return text;
}

std::string describe_nics(const std::vector<const NicUsage*>& nics) {
  constexpr size_t kMostShown = 32;
  std::string text = nics.empty() ? "" : "\nNICs\n";
  for (const NicUsage* nic : std::span(nics).first(std::min(nics.size(), kMostShown))) {
    text += fmt::format("  {} on {}: sends {}, receives {}, {}, {}\n", nic->name, nic->host,
                        in_gbit(nic->send_rate), in_gbit(nic->receive_rate), count_of(nic->retries, "retry"),
                        count_of(nic->failovers, "failover"));
  }
  if (nics.size() <= kMostShown) return text;
  return text + fmt::format("  and {} more, none worse; --format json has all\n", nics.size() - kMostShown);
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
                                  name_of(call.side), control::with_label(call.what, call.label), call.peer));
  }
  const std::string calls = parts.empty() ? "before its first call" : join(parts, "; ");
  if (member.destroyed) return "closed the communicator " + calls;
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

std::string describe_state(const JobRecord& record) {
  const auto replaced = std::ranges::count_if(record.processes, &Process::generation);
  return fmt::format("{}, {:.0f} s after its start, with {}{}", record.state,
                     seconds_of(record.taken_ns - record.started_ns).count(),
                     count_of(record.processes.size(), "rank"),
                     replaced > 0 ? fmt::format(", {} of them replaced", replaced) : "");
}

std::string status_text(const JobRecord& record) {
  const Overview overview(record);
  std::string text = fmt::format("job {}: {}\n{}\n", record.id, record.command, describe_state(record));
  for (const Judgement& verdict : record.verdicts) text += fmt::format("verdict: {}\n", verdict.text);
  for (const Judgement& wait : record.waits) text += fmt::format("waiting: {}\n", wait.text);
  for (const SlowLink& link : overview.slow_links) text += fmt::format("slow link: {}\n", describe(link));
  for (const Lateness& late : overview.late_ranks) text += fmt::format("late: {}\n", overview.describe(late));
  for (const GroupUsage& used : overview.groups) text += describe_group(overview.job, used);
  return text + (overview.groups.empty() ? "no communicator is open\n" : "") + describe_nics(overview.nics);
}

}  // namespace weft::tools
