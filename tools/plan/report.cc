#include "tools/plan/report.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "collectives/cost/simulator.h"
#include "collectives/cost/traffic.h"
#include "support/error.h"
#include "tools/collective_names.h"

namespace weft::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr size_t kLargestSweptBytes = 16 * kGiB;
// A few seconds' worth for each candidate.
constexpr int kMaxSimulatedRanks = 1024;
constexpr size_t kMaxSimulatedBytes = 64 * kGiB;  // over all ranks

constexpr std::array kScopeNames{"job", "host", "rail"};
constexpr std::array kReasonNames{"predicted", "tuned", "forced"};

Json describe_job(const Planner& planner, const Collective& call) {
  const JobModel& job = planner.job();
  Json tiers = Json::array();
  for (const Tier& tier : job.tiers) {
    tiers.push_back({{"name", tier_name(tier)},
                     {"groups", tier.groups},
                     {"ranks", tier.ranks.max},
                     {"gbyte_per_s", tier.gbyte_per_s},
                     {"rate_is_assumed", tier.rate_is_assumed},
                     {"nics_per_host", tier.nics_per_host},
                     {"oversubscription", tier.oversubscription}});
  }
  return {{"format", "weft-plan"},
          {"version", kFormatVersion},
          {"collective", command_name(call.kind)},
          {"type", name_of(call.type)},
          {"op", reduces(call.kind) ? name_of(call.op) : "none"},
          {"device", job.memory == MemoryKind::gpu ? "cuda" : "cpu"},
          {"ranks", job.ranks()},
          {"hosts", job.hosts.groups()},
          {"shared_cores", job.options.shared_cores},
          {"reproducible", job.options.reproducible},
          {"tiers", tiers}};
}

const char* backend_name(const JobModel& job, const Phase& phase) {
  switch (phase.backend) {
    case BackendKind::kernels:
      return !phase.kernel                                      ? "copy"
             : phase.collective.kind <= CollectiveKind::barrier ? "kernel"
                                                                : "exchange-kernel";
    case BackendKind::nccl: return phase.schedule ? "nccl-rounds" : "nccl";
    case BackendKind::links: break;
  }
  if (job.memory == MemoryKind::host) return "schedule";
  return phase.chunks                ? "staged-schedule"
         : phase.scope == Scope::job ? "staged-rounds"
         : phase.schedule            ? "ucx-rounds"
                                     : "ucx-parts";
}

Json describe_phase(const Planner& planner, const Phase& phase) {
  const int ranks = planner.job().ranks_in(phase.scope);
  Json json{{"collective", command_name(phase.collective.kind)},
            {"bytes", phase.collective.whole_bytes(ranks)},
            {"scope", kScopeNames[static_cast<size_t>(phase.scope)]},
            {"ranks", ranks},
            {"backend", backend_name(planner.job(), phase)},
            {"repeats", phase.repeats},
            {"predicted_us", phase.predicted_us}};
  if (phase.kernel) json["algorithm"] = name_of(phase.kernel->kernel, phase.collective.kind);
  if (phase.chunks) json["chunks"] = phase.chunks->count;
  if (phase.schedule) {
    const Schedule& schedule = *phase.schedule;
    json["algorithm"] = name_of(schedule.pattern, schedule.spread);
    json["groups"] = schedule.groups(planner.job().grouping_for(phase)).groups();
    json["slices"] = schedule.slices;
    json["fp32_partial_sums"] = schedule.wide;
    if (schedule.wire != Wire::plain) json["wire"] = name_of(schedule.wire);
  }
  return json;
}

Json describe_plan(const Planner& planner, const Plan& plan) {
  Json phases = Json::array();
  for (const Phase& phase : plan.phases()) phases.push_back(describe_phase(planner, phase));
  Json traffic = Json::array();
  for (const Traffic& entry : traffic_of(planner, plan))
    traffic.push_back(
        {{"tier", entry.tier}, {"bytes_per_rank", std::llround(entry.bytes / planner.job().ranks())}});
  return {{"name", plan.name},
          {"predicted_us", plan.predicted_us},
          {"on_standby", plan.on_standby},
          {"overlapped_slices", plan.overlaps ? plan.front().repeats : 0},
          {"phases", phases},
          {"traffic", traffic},
          {"nics_used", nics_used(planner, plan)}};
}

// A plan on standby that looks faster than the choice is set apart. NCCL is always a candidate, as the
// yardstick.
const char* list_for(const Plan& plan, const Plan& preferred, const Plan& chosen) {
  const bool is_passed_over = plan.predicted_us < preferred.predicted_us && plan.name != chosen.name;
  return is_passed_over && plan.name != kNcclName ? "passed_over" : "candidates";
}

// The least count above `low`, and at most `high`, whose choice differs from that at `low`.
size_t find_crossover(const Planner& planner, Collective call, size_t low, size_t high) {
  call.count = low;
  const std::string_view before = planner.choose(call).name;
  while (high - low > 1) {
    call.count = low + (high - low) / 2;
    (planner.choose(call).name == before ? low : high) = call.count;
  }
  return high;
}

}  // namespace

Json report_call(const Planner& planner, const Collective& call, bool simulates) {
  const JobModel& job = planner.job();
  const size_t bytes = call.whole_bytes(job.ranks());
  if (simulates && (job.memory == MemoryKind::gpu || job.ranks() > kMaxSimulatedRanks ||
                    bytes > kMaxSimulatedBytes / job.ranks())) {
    fail(ErrorCode::invalid_argument,
         "--simulate needs --device cpu, at most {} ranks, and at most {} in all their buffers",
         kMaxSimulatedRanks, format_bytes(kMaxSimulatedBytes));
  }
  const Plan chosen = planner.choose(call);
  Json report = describe_job(planner, call);
  report["bytes"] = bytes;
  report["chosen"] = chosen.name;
  report["reason"] = kReasonNames[static_cast<size_t>(chosen.reason)];
  for (const char* list : {"candidates", "passed_over"}) report[list] = Json::array();
  const std::vector<Plan> plans = planner.candidates(call);
  for (const Plan& plan : plans) {
    Json candidate = describe_plan(planner, plan);
    if (simulates && plan.front().schedule)
      candidate["simulated_us"] =
          simulate(*plan.front().schedule, call, job.hosts, job.links, job.limits.depth).time_us;
    report[list_for(plan, plans.front(), chosen)].push_back(candidate);
  }
  return report;
}

Json report_sweep(const Planner& planner, const Collective& call) {
  const int ranks = planner.job().ranks();
  Json sizes = Json::array();
  Json crossovers = Json::array();
  std::string_view before;
  Collective sized = call;
  for (sized.count = 1; sized.whole_bytes(ranks) <= kLargestSweptBytes; sized.count *= 2) {
    const Plan choice = planner.choose(sized);
    const std::string_view chosen = choice.name;
    Json size{{"bytes", sized.whole_bytes(ranks)}, {"chosen", chosen}};
    for (const char* list : {"candidates", "passed_over"}) size[list] = Json::array();
    const std::vector<Plan> plans = planner.candidates(sized);
    for (const Plan& plan : plans)
      size[list_for(plan, plans.front(), choice)].push_back(
          {{"name", plan.name}, {"predicted_us", plan.predicted_us}});
    sizes.push_back(size);

    for (Collective at{sized.count / 2, call.root, call.kind, call.type, call.op};
         !before.empty() && before != chosen;) {
      at.count = find_crossover(planner, call, at.count, sized.count);
      const std::string_view after = planner.choose(at).name;
      crossovers.push_back({{"bytes", at.whole_bytes(ranks)}, {"from", before}, {"to", after}});
      before = after;
    }
    before = chosen;
  }
  Json report = describe_job(planner, call);
  report["sweep"] = sizes;
  report["crossovers"] = crossovers;
  return report;
}

Json report_moe(const Planner& planner, std::span<const moe::Layer> layers) {
  Json report = describe_job(planner, {.type = layers.front().type});
  report["collective"] = kMoeName;
  report["layer"] = describe_layer(layers.front());
  for (const moe::Layer& layer : layers) {
    const moe::LayerCost cost = moe::predict(planner.job(), layer);
    for (const auto& [name, call] :
         {std::pair("route", cost.route), {"dispatch", cost.dispatch}, {"combine", cost.combine}}) {
      report["calls"].push_back({{"tokens", layer.tokens},
                                 {"call", name},
                                 {"predicted_us", call.us},
                                 {"memory_bytes", std::llround(call.memory_bytes)},
                                 {"domain_bytes", std::llround(call.domain_bytes)},
                                 {"network_bytes", std::llround(call.network_bytes)}});
    }
  }
  return report;
}

}  // namespace weft::tools
