// No label grows with time: there is no process id or call number, and only so many names and culprits. The
// job's id stands in one series alone.
#include <set>

#include "tools/status/overview.h"
#include "tools/status/report.h"

namespace weft::tools {
namespace {

using namespace launcher;

constexpr size_t kMostNames = 32;
constexpr size_t kMostLateRanks = 16;

using Labels = std::vector<std::pair<const char*, std::string>>;

class Metrics {
 public:
  // Samples with equal labels are summed or, of a gauge, give their greatest.
  void counter(const std::string& name, const char* help, const Labels& labels, double value) {
    sample("weft_" + name + "_total", "counter", help, labels) += value;
  }
  void gauge(const std::string& name, const char* help, const Labels& labels, double value) {
    double& greatest = sample("weft_" + name, "gauge", help, labels);
    greatest = std::max(greatest, value);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, family] : families_) {
      all += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.help, family.type);
      for (const auto& [labels, value] : family.samples) all += fmt::format("{}{} {}\n", name, labels, value);
    }
    return all;
  }

 private:
  struct Family {
    const char* type;
    const char* help;
    std::map<std::string, double> samples;
  };

  double& sample(const std::string& name, const char* type, const char* help, const Labels& labels) {
    std::string text;
    for (const auto& [label, value] : labels) {
      text += fmt::format("{}{}=\"", text.empty() ? "{" : ",", label);
      // A record's texts have no control characters.
      for (const char letter : value) (text += letter == '"' || letter == '\\' ? "\\" : "") += letter;
      text += '"';
    }
    return families_.try_emplace(name, Family{type, help})
        .first->second.samples[text.empty() ? "" : text + "}"];
  }

  std::map<std::string, Family> families_;
};

void add_job(const JobRecord& record, Metrics& metrics) {
  metrics.gauge("job_info", "The job that the other metrics are of.", {{"id", record.id}}, 1);
  metrics.gauge("status_timestamp_seconds", "When the job was looked at.", {},
                seconds_of(record.taken_ns).count());
  for (const char* state : {"running", "failed", "terminated", "recovered"})
    metrics.gauge("job_state", "1 for the job's state.", {{"state", state}}, record.state == state);
  metrics.counter("verdicts", "Failures that have had a verdict.", {},
                  static_cast<double>(record.verdicts.size()));

  constexpr const char* kReplacementsHelp = "Ranks that weft run --respawn has started again.";
  metrics.counter("replacements", kReplacementsHelp, {}, 0);
  std::array<int, kConditionNames.size()> counts{};
  for (const Process& process : record.processes) {
    ++counts.at(static_cast<size_t>(process.condition));
    metrics.counter("replacements", kReplacementsHelp, {}, process.generation);
  }
  for (size_t index = 0; index < counts.size(); ++index)
    metrics.gauge("ranks", "The job's ranks, by condition.", {{"condition", kConditionNames.at(index)}},
                  counts.at(index));
}

void add_communicators(const Overview& overview, Metrics& metrics) {
  std::set<std::string> names;
  for (const auto& [id, group] : overview.job.groups) names.insert(group.name);
  names.erase(std::next(names.begin(), static_cast<ptrdiff_t>(std::min(names.size(), kMostNames))),
              names.end());
  for (const GroupUsage& used : overview.groups) {
    const Group& group = overview.job.groups.at(used.id);
    const std::string name = !names.contains(group.name) ? "others"
                             : group.name.empty()        ? "unnamed"
                                                         : group.name;
    int64_t stalled_ns = 0;
    for (const auto& [rank, member] : group.members) {
      if (member.failed_ns != 0 || member.destroyed || overview.job.process_of(member).is_gone()) continue;
      stalled_ns =
          std::max({stalled_ns, member.host.waited_ns, member.cuda.waited_ns, member.pairs.waited_ns});
    }
    metrics.gauge("stall_seconds", "How long a call has stood still.", {{"communicator", name}},
                  seconds_of(stalled_ns).count());
    if (used.waiting) {
      metrics.gauge("waiting_ratio", "The share of the last seconds that ranks have spent in calls.",
                    {{"communicator", name}}, *used.waiting);
    }
    for (const Usage& usage : used.usage) {
      const Labels labels{{"communicator", name},
                          {"memory", usage.side == Side::cuda ? "cuda" : "host"},
                          {"collective", usage.collective},
                          {"algorithm", usage.algorithm}};
      metrics.counter("calls", "Calls that have completed.", labels, static_cast<double>(usage.calls));
      metrics.counter("call_bytes", "Bytes in the longer buffers of those calls.", labels,
                      static_cast<double>(usage.bytes));
      metrics.counter("call_seconds", "Time in those calls, of the rank that has spent most.", labels,
                      seconds_of(usage.time_ns).count());
      if (usage.bus_rate > 0)
        metrics.gauge("bus_bandwidth_bytes_per_second", "The bus bandwidth of the latest calls.", labels,
                      usage.bus_rate);
    }
  }
  for (const Lateness& late :
       std::span(overview.late_ranks).first(std::min(overview.late_ranks.size(), kMostLateRanks))) {
    const Process& process = overview.process_of(late);
    metrics.gauge("straggler_cost_ratio", "The share of their time that the others wait for this rank.",
                  {{"host", process.host}, {"rank", std::to_string(process.id)}}, late.cost);
  }
}

void add_nics(const Overview& overview, Metrics& metrics) {
  for (const NicUsage* nic : overview.nics) {
    const Labels labels{{"host", nic->host}, {"nic", nic->name}};
    metrics.counter("nic_sent_bytes", "Bytes that Weft's links have sent.", labels,
                    static_cast<double>(nic->sent_bytes));
    metrics.counter("nic_received_bytes", "Bytes that Weft's links have received.", labels,
                    static_cast<double>(nic->received_bytes));
    metrics.counter("nic_retries", "Packets and messages that were sent again.", labels,
                    static_cast<double>(nic->retries));
    metrics.counter("nic_failovers", "Times that traffic has left for another route.", labels,
                    static_cast<double>(nic->failovers));
    metrics.gauge("nic_slow", "1 if data queues on it, or on a link of its, at under half its proven rate.",
                  labels, overview.is_slow(*nic));
  }
}

}  // namespace

std::string status_prometheus(const JobRecord& record) {
  const Overview overview(record);
  Metrics metrics;
  add_job(record, metrics);
  add_communicators(overview, metrics);
  add_nics(overview, metrics);
  return metrics.text();
}

}  // namespace weft::tools
