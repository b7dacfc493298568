#include "tools/plan/report.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <map>

#include "collectives/cost/simulator.h"
#include "collectives/cost/traffic.h"
#include "support/text.h"
#include "tools/collective_names.h"
#include "tools/plan/assumptions.h"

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

Json describe_system(const Job& job, const char* format) {
  Json mesh = Json::array();
  for (const auto& [name, size] : job.options.mesh.dimensions())
    mesh.push_back({{"name", name}, {"size", size}});
  Json notes = Json::array();
  for (const std::string& note : job.topology.inventory().notes) notes.push_back(printable(note));
  return {{"format", format},
          {"version", kFormatVersion},
          {"system", job.system()},
          {"device", job.memory == MemoryKind::gpu ? "cuda" : "cpu"},
          {"job_ranks", job.ranks()},
          {"job_hosts", std::ranges::max(job.placement, {}, &RankPlace::host).host + 1},
          {"mesh", mesh},
          {"notes", notes}};
}

Json describe_group(const Groups& groups, const Groups::Slowest& slowest) {
  const Group& group = slowest.group;
  const JobModel& job = group.loaded.job();
  Json tiers = Json::array();
  for (int index = 0; index < group.tiers.size(); ++index) {
    const Tier& tier = job.tiers[index];
    tiers.push_back({{"name", tier_name(tier)},
                     {"groups", tier.groups},
                     {"ranks", tier.ranks.max},
                     {"gbyte_per_s", tier.gbyte_per_s},
                     {"alone_gbyte_per_s", group.tiers[index].gbyte_per_s},
                     {"rate_is_assumed", tier.rate_is_assumed},
                     {"nics_per_host", group.tiers[index].nics_per_host},
                     {"oversubscription", tier.oversubscription}});
  }
  return {{"over", groups.over()},
          {"siblings", groups.count()},
          {"siblings_are_alike", slowest.are_alike},
          {"first_rank", group.ranks[0]},
          {"ranks", job.ranks()},
          {"hosts", job.hosts.groups()},
          {"shared_cores", job.options.shared_cores},
          {"reproducible", job.options.reproducible},
          {"tiers", tiers},
          {"rate_is_assumed", std::ranges::any_of(job.tiers, &Tier::rate_is_assumed)},
          {"assumptions", assumptions_of(groups.job(), group)}};
}

Json describe_call(const Collective& call) {
  return {{"collective", command_name(call.kind)},
          {"type", name_of(call.type)},
          {"op", reduces(call.kind) ? name_of(call.op) : "none"},
          {"wire", name_of(call.precision.wire)}};
}

Json describe_job(const Groups& groups, const Groups::Slowest& slowest, const Collective& call) {
  Json report = describe_system(groups.job(), "weft-plan");
  report.update(describe_call(call));
  report.update(describe_group(groups, slowest));
  return report;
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

std::string_view choice_for(const Groups& groups, const Collective& call) {
  return groups.slowest(call).group.planner.choose(call).name;
}

// The least count above `low`, and at most `high`, whose choice differs from that at `low`.
size_t find_crossover(const Groups& groups, Collective call, size_t low, size_t high) {
  call.count = low;
  const std::string_view before = choice_for(groups, call);
  while (high - low > 1) {
    call.count = low + (high - low) / 2;
    (choice_for(groups, call) == before ? low : high) = call.count;
  }
  return high;
}

// Tokens go to all ranks, so they load the uplinks as an all-to-all does.
moe::LayerCost predict_layer(const Group& group, const moe::Layer& layer) {
  JobModel job = group.loaded.job();
  for (Tier& tier : job.tiers) tier.gbyte_per_s /= tier.oversubscription;
  return moe::predict(job, layer);
}

}  // namespace

Json report_call(const Groups& groups, const Collective& call, bool simulates) {
  const Groups::Slowest slowest = groups.slowest(call);
  const Group& group = slowest.group;
  const JobModel& job = group.loaded.job();
  const size_t bytes = call.whole_bytes(job.ranks());
  if (simulates && (job.memory == MemoryKind::gpu || job.ranks() > kMaxSimulatedRanks ||
                    bytes > kMaxSimulatedBytes / job.ranks())) {
    fail(ErrorCode::invalid_argument,
         "--simulate needs --device cpu, at most {} ranks, and at most {} in all their buffers",
         kMaxSimulatedRanks, format_bytes(kMaxSimulatedBytes));
  }
  const Plan chosen = group.choose(call);
  Json report = describe_job(groups, slowest, call);
  report["bytes"] = bytes;
  report["chosen"] = chosen.name;
  report["reason"] = kReasonNames[static_cast<size_t>(chosen.reason)];
  report["predicted_us"] = chosen.predicted_us;
  for (const char* list : {"candidates", "passed_over"}) report[list] = Json::array();
  const std::vector<Plan> plans = group.candidates(call);
  for (const Plan& plan : plans) {
    Json candidate = describe_plan(group.planner, plan);
    if (simulates && plan.front().schedule)
      candidate["simulated_us"] =
          simulate(*plan.front().schedule, call, job.hosts, job.links, job.limits.depth).time_us;
    report[list_for(plan, plans.front(), chosen)].push_back(candidate);
  }
  return report;
}

Json report_sweep(const Groups& groups, const Collective& call) {
  const int ranks = groups.ranks_in_each();
  Json sizes = Json::array();
  Json crossovers = Json::array();
  std::string_view before;
  Collective sized = call;
  for (sized.count = 1; sized.whole_bytes(ranks) <= kLargestSweptBytes; sized.count *= 2) {
    const Group& group = groups.slowest(sized).group;
    const Plan choice = group.choose(sized);
    const std::string_view chosen = choice.name;
    Json size{{"bytes", sized.whole_bytes(ranks)}, {"chosen", chosen}, {"predicted_us", choice.predicted_us}};
    for (const char* list : {"candidates", "passed_over"}) size[list] = Json::array();
    const std::vector<Plan> plans = group.candidates(sized);
    for (const Plan& plan : plans)
      size[list_for(plan, plans.front(), choice)].push_back(
          {{"name", plan.name}, {"predicted_us", plan.predicted_us}});
    sizes.push_back(size);

    Collective at = call;
    for (at.count = sized.count / 2; !before.empty() && before != chosen;) {
      at.count = find_crossover(groups, call, at.count, sized.count);
      const std::string_view after = choice_for(groups, at);
      crossovers.push_back({{"bytes", at.whole_bytes(ranks)}, {"from", before}, {"to", after}});
      before = after;
    }
    before = chosen;
  }
  sized.count /= 2;
  Json report = describe_job(groups, groups.slowest(sized), call);
  report["sweep"] = sizes;
  report["crossovers"] = crossovers;
  return report;
}

Json report_moe(const Groups& groups, std::span<const moe::Layer> layers) {
  const auto slowest_for = [&](const moe::Layer& layer) {
    return groups.slowest([&](const Group& group) {
      const moe::LayerCost cost = predict_layer(group, layer);
      return cost.route.us + cost.dispatch.us + cost.combine.us;
    });
  };
  Json report = describe_job(groups, slowest_for(layers.back()), {.type = layers.front().type});
  report["collective"] = kMoeName;
  report["layer"] = describe_layer(layers.front());
  for (const moe::Layer& layer : layers) {
    const moe::LayerCost cost = predict_layer(slowest_for(layer).group, layer);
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

Json report_step(const Job& job, std::span<const StepCall> calls) {
  std::map<std::string, Groups> groups_over;
  std::map<std::pair<const Group*, bool>, size_t> places;  // in `described`
  Json described = Json::array();
  Json rows = Json::array();
  double step_us = 0;
  for (const StepCall& entry : calls) {
    const Groups& groups = groups_over.try_emplace(entry.over, job, entry.over).first->second;
    const Collective call = with_bytes(entry.call, entry.bytes, groups.ranks_in_each());
    const Groups::Slowest slowest =
        in_context(fmt::format("line {}", entry.line), [&] { return groups.slowest(call); });
    const auto [place, is_new] = places.try_emplace({&slowest.group, slowest.are_alike}, described.size());
    if (is_new) described.push_back(describe_group(groups, slowest));
    const Plan plan = slowest.group.choose(call);
    const double total_us = plan.predicted_us * static_cast<double>(entry.count);
    step_us += total_us;

    Json row{{"line", entry.line}, {"name", entry.name}};
    row.update(describe_call(call));
    row.update({{"bytes", call.whole_bytes(groups.ranks_in_each())},
                {"over", entry.over},
                {"group", place->second},
                {"count", entry.count},
                {"chosen", plan.name},
                {"reason", kReasonNames[static_cast<size_t>(plan.reason)]},
                {"rate_is_assumed", described[place->second]["rate_is_assumed"]},
                {"predicted_us", plan.predicted_us},
                {"total_us", total_us}});
    rows.push_back(row);
  }
  for (Json& row : rows) row["share"] = step_us > 0 ? row["total_us"].get<double>() / step_us : 0;
  Json report = describe_system(job, "weft-plan-step");
  report.update({{"groups", described},
                 {"calls", rows},
                 {"rate_is_assumed",
                  std::ranges::any_of(rows, [](const Json& row) { return row["rate_is_assumed"] == true; })},
                 {"total_us", step_us}});
  return report;
}

}  // namespace weft::tools
