#include "tools/plan/groups.h"

#include <algorithm>
#include <set>

#include "collectives/kernel_limits.h"
#include "collectives/tuning_table.h"
#include "control/settings.h"
#include "runtime/bootstrap/saved_tuning.h"
#include "support/log.h"
#include "support/text.h"
#include "tools/bench/traffic.h"
#include "tools/plan/sharing.h"
#include "tools/plan/timing.h"

namespace weft::tools {
namespace {

// The same groups of ranks, with other rates.
Tiers rerated(Tiers tiers, const std::function<void(Tier&)>& change) {
  // NOLINTNEXTLINE(modernize-loop-convert): its iterators are const
  for (int tier = 0; tier < tiers.size(); ++tier) change(tiers[tier]);
  return tiers;
}

// As a running job has it: with one tier for the network.
JobShape without_switches(JobShape shape, const Tiers& tiers) {
  const auto network = std::ranges::count_if(tiers, is_scale_out, &Tier::link);
  if (network == 0) return shape;
  shape.tiers.erase(shape.tiers.end() - network, shape.tiers.end() - 1);
  shape.tiers.back().switch_level = 0;
  return shape;
}

// The tables that communicators of one size would follow.
class Tuning {
 public:
  Tuning(const JobOptions& options, int ranks)
      : path_(options.tuning.value_or(process_settings().tuning)), must_fit_(!options.has_several_shapes) {
    if (path_.empty()) {
      table_ = read_saved_tables(ranks);
    } else if (!is_tuning_off(path_)) {
      table_ =
          in_context(path_, [&] { return read_tuning_table(read_text_file(path_, kMaxTuningTableBytes)); });
    }
  }

  std::vector<TunedChoice> choices(const Tiers& tiers, const PlannerOptions& options) {
    if (table_.sections.empty()) return {};
    JobShape shape = JobShape::of(JobModel(tiers, options));
    if (std::ranges::count(table_.sections, shape, &TuningTable::Section::job) == 0)
      shape = without_switches(shape, tiers);
    if (path_.empty()) return saved_choices_for(table_, shape, true);
    try {
      return in_context(path_, [&] { return choices_for(table_, shape); });
    } catch (const Failure& stale) {
      if (must_fit_) throw;
      if (!std::exchange(has_warned_, true))
        warn("a communicator of {} does not follow {}", count_of(shape.ranks, "rank"), stale.what());
      return {};
    }
  }

 private:
  std::string path_;
  bool must_fit_;
  bool has_warned_ = false;
  TuningTable table_;
};

Planner running_planner(const Job& job, const Placement& places, const Tiers& tiers, Tuning& tuning) {
  const bool on_gpu = job.memory == MemoryKind::gpu;
  const int most_ranks = on_gpu ? kMaxCudaRanks : kMaxHostRanks;
  if (tiers.ranks_per_host().max > most_ranks)
    fail(ErrorCode::invalid_argument, "at most {} ranks of a host can use {} memory", most_ranks,
         on_gpu ? "GPU" : "host");

  const Settings& settings = process_settings();
  const JobOptions& options = job.options;
  PlannerOptions planning{
      .algorithm = options.algorithm.value_or(settings.algorithm),
      .max_blocks = settings.max_blocks,
      .reproducible = options.reproducible || settings.reproducible,
      .shared_cores = job.shared_cores(places),
      .nccl = settings.nccl && !options.no_nccl,
      .gpu_direct = options.gpu_direct,
      .peer_access = settings.p2p && !options.no_peer_access && std::ranges::all_of(tiers, &Tier::all_pairs)};
  planning.tuned = tuning.choices(tiers, planning);
  return {rerated(tiers, [](Tier& tier) { tier.oversubscription = 1; }), std::move(planning)};
}

const Plan& namesake_of(const Plan& plan, const std::vector<Plan>& plans) {
  const auto found = std::ranges::find(plans, plan.name, &Plan::name);
  if (found == plans.end()) fail(ErrorCode::internal, "{} is no candidate on slower links", plan.name);
  return *found;
}

}  // namespace

Plan Group::choose(const Collective& call) const {
  if (call.kind == bench::kSendRecv) return plan_send_recv(loaded.job(), call.bytes());
  const Plan plan = planner.choose(call);
  return retimed(plan, namesake_of(plan, loaded.candidates(call)), loaded.job());
}

std::vector<Plan> Group::candidates(const Collective& call) const {
  std::vector<Plan> plans = planner.candidates(call);
  const std::vector<Plan> slower = loaded.candidates(call);
  for (Plan& plan : plans) plan = retimed(plan, namesake_of(plan, slower), loaded.job());
  std::ranges::stable_sort(plans, {}, preference);
  return plans;
}

Groups::Groups(const Job& job, std::string over) : job_(job), over_(std::move(over)) {
  const std::vector<Team> teams = job.options.mesh.groups_over(over_, job.ranks());
  count_ = static_cast<int>(teams.size());
  const Sharing sharing(job, teams);
  Tuning tuning(job.options, ranks_in_each());
  const int job_cores = job.shared_cores(job.placement);

  std::set<std::vector<double>> seen;
  for (int group = 0; group < count_; ++group) {
    if (!seen.insert(sharing.key_of(group)).second) continue;
    const Placement places = job.placement_of(teams[group]);
    Tiers tiers(job.topology, job.memory, places);
    Planner planner = running_planner(job, places, tiers, tuning);
    // Messages and kernels keep the sizes that the communicator gives them.
    PlannerOptions options = planner.job().options;
    options.limits = planner.job().limits;
    options.max_blocks = planner.job().kernels.max_blocks;
    options.shared_cores = job_cores > 0 ? std::max(job_cores / count_, 1) : 0;
    Planner loaded(rerated(tiers, [&](Tier& tier) { sharing.slow_down(group, tier); }), std::move(options));
    kinds_.push_back({teams[group], std::move(tiers), std::move(planner), std::move(loaded)});
  }
}

Groups::Slowest Groups::slowest(const std::function<double(const Group&)>& time_of) const {
  std::vector<double> times(kinds_.size());
  std::ranges::transform(kinds_, times.begin(), time_of);
  const auto longest = std::ranges::max_element(times);
  return {kinds_[longest - times.begin()], *longest == std::ranges::min(times)};
}

Groups::Slowest Groups::slowest(const Collective& call) const {
  return slowest([&](const Group& group) { return group.choose(call).predicted_us; });
}

}  // namespace weft::tools
