#include "tools/status/overview.h"

#include "launcher/verdict/naming.h"

namespace weft::tools {
namespace {

using namespace launcher;

// The rate is that of the rank that has waited least, so a straggler does not lower it.
GroupUsage usage_of(uint64_t id, const Group& group) {
  std::map<std::tuple<Side, std::string, std::string>, Usage> rows;
  double in_calls_ns = 0;
  double length_ns = 0;
  for (const auto& [rank, member] : group.members) {
    for (const Usage& own : member.usage) {
      const auto [entry, is_new] = rows.try_emplace({own.side, own.collective, own.algorithm}, own);
      if (is_new) continue;
      Usage& row = entry->second;
      const bool is_transfer = own.collective == "send" || own.collective == name_of(CollectiveKind::receive);
      row.calls = is_transfer ? row.calls + own.calls : std::max(row.calls, own.calls);
      row.bytes = is_transfer ? row.bytes + own.bytes : std::max(row.bytes, own.bytes);
      row.time_ns = std::max(row.time_ns, own.time_ns);
      row.bus_rate = std::max(row.bus_rate, own.bus_rate);
    }
    for (const Period& period : member.moments) {
      in_calls_ns += static_cast<double>(period.in_calls_ns);
      length_ns += static_cast<double>(period.length_ns);
    }
  }
  GroupUsage summed{id};
  for (auto& [key, row] : rows) summed.usage.push_back(std::move(row));
  std::ranges::stable_sort(summed.usage, std::greater(), &Usage::time_ns);
  // A long call counts where it ends.
  if (length_ns > 0) summed.waiting = std::min(1.0, in_calls_ns / length_ns);
  return summed;
}

bool has_untimed_calls(const JobView& job, const Process& process) {
  const auto is_untimed = [](const Usage& usage) { return usage.side == Side::cuda && usage.time_ns == 0; };
  for (const auto& [id, group] : job.groups) {
    for (const auto& [rank, member] : group.members) {
      if (member.process == process.id && std::ranges::any_of(member.usage, is_untimed)) return true;
    }
  }
  return false;
}

}  // namespace

Overview::Overview(const JobRecord& record)
    : job(record), late_ranks(find_late_ranks(job)), slow_links(find_slow_links(job)) {
  for (const auto& [id, group] : job.groups) groups.push_back(usage_of(id, group));
  std::ranges::stable_sort(groups, std::greater(), &GroupUsage::waiting);

  using Trouble = std::tuple<bool, uint64_t, uint64_t, double>;
  std::vector<std::pair<Trouble, const NicUsage*>> ranked;
  ranked.reserve(job.nics.size());
  for (const auto& [key, nic] : job.nics)
    ranked.push_back({{is_slow(nic), nic.failovers, nic.retries, nic.send_rate}, &nic});
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.first; });
  for (const auto& [trouble, nic] : ranked) nics.push_back(nic);
}

bool Overview::is_slow(const NicUsage& nic) const {
  return std::ranges::any_of(slow_links,
                             [&](const SlowLink& link) { return link.nic == &nic || link.peer == &nic; });
}

std::string Overview::describe(const Lateness& late) const {
  const Process& process = process_of(late);
  const Member& member = job.groups.at(late.communicator).members.at(late.rank);
  return fmt::format(
      "rank {} (pid {} on {}{}) arrives {:.3g} ms after the others in {}, which costs them {:.1f}% of their "
      "time, over "
      "the last {:.0f} s{}",
      process.id, process.pid, process.host, member.gpu.empty() ? "" : ", " + describe_gpu(member),
      1e3 * late.usual.count(), describe_communicator(job, late.communicator), 100 * late.cost,
      late.period.count(),
      has_untimed_calls(job, process)
          ? ". It also makes CUDA calls that are not timed, and may itself be waiting in those"
          : "");
}

std::string describe(const SlowLink& link) {
  const std::string what = link.peer == nullptr
                               ? fmt::format("{} on {}", link.nic->name, link.nic->host)
                               : fmt::format("the link between {} ({}) and {} ({})", link.nic->host,
                                             link.nic->name, link.peer->host, link.peer->name);
  return fmt::format("{} carries at most {}, where {} has been seen; data queues for it {:.0f}% of the time",
                     what, in_gbit(link.rate), in_gbit(link.proven_rate), 100 * link.share);
}

std::string describe(const Usage& usage) {
  return fmt::format("{}{}{}", usage.side == Side::cuda ? "CUDA " : "", usage.collective,
                     usage.algorithm == control::kDirect ? "" : " by " + usage.algorithm);
}

std::string in_gbit(double rate) { return fmt::format("{:.{}f} Gbit/s", rate * 8 / 1e9, rate < 1e9 ? 3 : 1); }
std::string in_gbyte(double rate) { return fmt::format("{:.{}f} GB/s", rate / 1e9, rate < 1e10 ? 3 : 1); }

}  // namespace weft::tools
