#include "runtime/monitor/call_log.h"

#include <mutex>
#include <set>

#include "control/wording.h"
#include "support/text.h"

namespace weft {
namespace {

bool speaks_for_all(const Roster& roster) {
  return roster.rank == 0 && process_settings().log >= LogLevel::info;
}

std::string communicator_of(const Roster& roster) {
  return control::describe_communicator(roster.communicator(), roster.name);
}

}  // namespace

void log_job(const Roster& roster, const JobModel& job, bool has_nccl) {
  if (!speaks_for_all(roster)) return;
  const bool on_gpus = job.memory == MemoryKind::gpu;
  const int largest = job.domains.sizes().max;
  std::vector<std::string> ways;
  if (largest > 1) {
    ways.push_back(!on_gpus               ? "shared memory"
                   : job.kernels.has_pcie ? "Weft's kernels over PCIe"
                                          : "Weft's kernels");
  }
  if (has_nccl) ways.emplace_back("NCCL");
  if (!job.is_one_domain()) ways.emplace_back("Weft's links");
  log_at(LogLevel::info, "{}, on {} memory: {} on {}, in {} of up to {}{}{}", communicator_of(roster),
         on_gpus ? "GPU" : "host", count_of(job.ranks(), "rank"), count_of(job.hosts.groups(), "host"),
         count_of(job.domains.groups(), "domain"), largest,
         ways.empty() ? "" : "; data moves by " + join(ways, ", "),
         job.options.reproducible ? "; reproducible" : "");
}

void log_plan(const Roster& roster, MemoryKind memory, const Collective& collective, const Plan& plan) {
  if (!speaks_for_all(roster)) return;
  // A program whose sizes never repeat gets a line for each power of two.
  using Key = std::tuple<uint64_t, MemoryKind, CollectiveKind, DataType, size_t, std::string_view>;
  static std::mutex mutex;
  static auto* const said = new std::set<Key>;
  const std::scoped_lock lock(mutex);
  if (!said->emplace(roster.communicator(), memory, collective.kind, collective.type,
                     std::bit_width(collective.count), plan.name)
           .second)
    return;
  constexpr std::array kReasons{"predicted fastest", "tuned", "forced"};
  log_at(LogLevel::info, "{}: {} on {} memory runs by {} ({}; about {:.3g} us)", communicator_of(roster),
         describe(collective), memory == MemoryKind::gpu ? "GPU" : "host", plan.name,
         kReasons.at(static_cast<size_t>(plan.reason)), plan.predicted_us);
}

void log_call(const Roster& roster, const CallId& call, std::string_view algorithm, std::string_view label) {
  if (process_settings().log < LogLevel::debug) return;
  const Collective& collective = call.collective;
  const bool on_host = call.channel == Channel::host_calls || call.channel == Channel::host_transfers;
  const std::string what = carries_calls(call.channel)
                               ? describe(collective)
                               : fmt::format("{} of {}, with peer {}", name_of(collective.kind),
                                             control::describe_elements(collective), collective.root);
  log_at(LogLevel::debug, "rank {} of {}: {} {} ({})", roster.rank, communicator_of(roster),
         on_host ? "host" : "CUDA", control::with_label(what, printable(label)), algorithm);
}

}  // namespace weft
