#include <algorithm>

#include "collectives/candidates.h"
#include "collectives/cost/rounds_cost.h"
#include "collectives/kernel_limits.h"

namespace weft {
namespace {

// Smaller slices would cost the network more in latency than the overlap gains.
constexpr size_t kLeastSliceBytes = 16 * kMiB;
constexpr size_t kMostSlices = 8;
// Of what an ideal overlap would save. An estimate: both streams use the same SMs and memory.
constexpr double kOverlapEfficiency = 0.75;

bool nccl_can_serve(const JobModel& job, const Collective& collective) {
  if (!reduces(collective.kind)) return true;
  const bool is_fp8 = is_floating(collective.type) && size_of(collective.type) == 1;
  if (is_bitwise(collective.op) || collective.precision.widens ||
      (is_fp8 && job.nccl_job.compute_capability < 90))
    return false;
  // Nor are NCCL's NaNs and signed zeros the contract's, so it is left with integers.
  return !job.is_reproducible(collective) ||
         (!is_floating(collective.type) && collective.op <= ReduceOp::min);
}

bool has_rails(const JobModel& job) {
  const Extent sizes = job.domains.sizes();
  return !job.is_one_domain() && sizes.is_even() && sizes.max > 1;
}

// Then the whole job is one rail.
bool are_all_alone(const JobModel& job) { return job.nvlink_domains.sizes().max == 1; }

Phase nccl_phase(const JobModel& job, Scope scope, const Collective& collective) {
  return {.backend = BackendKind::nccl,
          .scope = scope,
          .collective = collective,
          .predicted_us = predict_nccl_us(scope == Scope::rail ? job.nccl_rail : job.nccl_job, collective)};
}

Phase staged_phase(const JobModel& job, Scope scope, const Collective& collective) {
  const int ranks = job.ranks_in(scope);
  const size_t element = size_of(collective.type);
  const size_t room = kCudaChunkBytes / (has_part_per_rank(collective.kind) ? ranks : 1);
  const size_t piece = room >= 16 ? room / 16 * 16 : room / element * element;
  const size_t chunks = piece == 0 ? 1 : std::max<size_t>(divide_up(collective.bytes(), piece), 1);

  Collective part = collective;
  part.count -= (chunks - 1) * piece / element;
  const Phase last = best_schedule(job, scope, part);
  part.count = piece / element;
  Phase phase = chunks > 1 ? best_schedule(job, scope, part) : last;
  phase.collective = collective;
  phase.chunks = {piece, chunks, *last.schedule};
  phase.predicted_us = phase.predicted_us * static_cast<double>(chunks - 1) + last.predicted_us;
  const size_t copied = collective.input_bytes(ranks) + collective.output_bytes(ranks);
  phase.predicted_us += kStagingUs + transfer_time_us(static_cast<double>(copied), kStagingGbytePerS);
  return phase;
}

// The few elements that do not divide among the rails, and calls too wide for the scratch, are staged.
Phase ucx_phase(const JobModel& job, Scope scope, const Collective& collective) {
  if (scope == Scope::rail && !reduces(collective.kind)) {
    const double sent = static_cast<double>(collective.bytes()) * (job.domains.groups() - 1);
    return {.backend = BackendKind::links,
            .scope = scope,
            .collective = collective,
            .predicted_us = kStagingUs + predict_nccl_exchange_us(job.nccl_rail, 0, sent)};
  }
  const ScheduleRequest request{Pattern::all_pairs, Spread::flat, collective.depends_on_order(), true};
  const std::optional<Schedule> schedule =
      make_schedule(request, collective, job.rail, {.scratch_bytes = job.options.gpu_scratch_bytes});
  if (scope != Scope::rail || !schedule) return staged_phase(job, scope, collective);
  const double time =
      predict_rounds_us(*schedule, collective, job.rail, job.nccl_rail, job.gpu_memory_gbyte_per_s);
  return {.backend = BackendKind::links,
          .scope = scope,
          .collective = collective,
          .schedule = schedule,
          .predicted_us = kStagingUs + time};
}

Phase kernel_phase(const JobModel& job, const Collective& collective) {
  BestPlan best(job.options.algorithm);
  offer_kernels(job, collective, best);
  return best.plan().front();
}

Phase placed(Phase phase, const Location& from, const Location& to, int repeats = 1) {
  phase.from = from;
  phase.to = to;
  phase.repeats = repeats;
  phase.predicted_us *= repeats;
  return phase;
}

Collective recast(Collective collective, CollectiveKind kind, size_t count) {
  collective.kind = kind;
  collective.count = count;
  collective.root = 0;  // a part has no norm
  if (!reduces(kind)) collective.op = ReduceOp::sum;
  return collective;
}

// The kernels have applied each rank's factor. An average of the domains' averages is the average, as the
// domains are even.
Collective after_kernels(Collective collective) {
  if (collective.op == ReduceOp::scaled_sum) collective.op = ReduceOp::sum;
  return collective;
}

// Whether a result may be formed in two phases, with a value of the call's type between them.
bool can_fold_twice(const JobModel& job, const Collective& collective) {
  const bool averages = collective.op == ReduceOp::average;
  if (averages && !is_floating(collective.type)) return false;
  if (!job.is_reproducible(collective) || !collective.depends_on_order()) return true;
  return !averages && !is_narrow_float(collective.type) &&
         job.domains.subtree_size() == job.domains.sizes().max;
}

using NetworkPhase = Phase (*)(const JobModel&, Scope, const Collective&);

// When the last launch ends, if each starts as soon as its stream and its event allow.
double time_on_two_streams(const Plan& plan) {
  std::array<double, 2> streams{};
  std::array<double, Launch::kEvents> events{};
  plan.for_each_launch([&](const Launch& launch) {
    double& now = streams[launch.is_beside];
    if (launch.awaits != Launch::kNoEvent) now = std::max(now, events[launch.awaits]);
    now += launch.phase.predicted_us / launch.phase.repeats;
    if (launch.records != Launch::kNoEvent) events[launch.records] = now;
  });
  return streams[0];
}

// What does not divide among the slices and the rails is reduced last, by the whole job.
void add_all_reduce(const JobModel& job, const Collective& collective, NetworkPhase network, Plan& plan) {
  using enum CollectiveKind;
  const size_t rails = job.domains.sizes().max;
  const auto slices =
      static_cast<int>(std::clamp<size_t>(collective.bytes() / kLeastSliceBytes, 1, kMostSlices));
  const size_t granule = slices > 1 ? kCudaShareGranule : 1;
  const size_t share = collective.count / slices / rails / granule * granule;
  const size_t slice_bytes = share * rails * size_of(collective.type);
  const Location own{Place::output, 0, slice_bytes / rails, slice_bytes};

  plan.add(placed(kernel_phase(job, recast(collective, reduce_scatter, share)),
                  {Place::input, 0, 0, slice_bytes}, own, slices));
  plan.add(placed(network(job, Scope::rail, after_kernels(recast(collective, all_reduce, share))), own, own,
                  slices));
  plan.add(placed(kernel_phase(job, recast(collective, all_gather, share)), own,
                  {Place::output, 0, 0, slice_bytes}, slices));
  if (const size_t rest = collective.count - share * rails * slices; rest > 0) {
    const size_t done = slice_bytes * slices;
    plan.add(placed(network(job, Scope::job, recast(collective, all_reduce, rest)), {Place::input, done},
                    {Place::output, done}));
  }
  plan.overlaps = slices > 1;
  plan.predicted_us -= kOverlapEfficiency * (plan.predicted_us - time_on_two_streams(plan));
}

// Weft's kernels inside each domain, and a collective along each rail.
void offer_rails(const JobModel& job, const Collective& collective, std::string_view name,
                 NetworkPhase network, PlanSink& sink) {
  using enum CollectiveKind;
  if (reduces(collective.kind) && !can_fold_twice(job, collective)) return;
  const size_t rails = job.domains.sizes().max;
  const int domains = job.domains.groups();
  // A rail's parts lie apart in the longer buffer, so they are packed in scratch.
  const bool parts_fit = collective.count > 0 && job.domains.is_contiguous() &&
                         collective.bytes() <= job.options.gpu_scratch_bytes / domains;
  const Location packed{.place = Place::scratch, .repeat_stride = collective.bytes()};
  const size_t domain_bytes = collective.bytes() * rails;

  Plan plan{.name = name};
  if (collective.kind == all_reduce && collective.count >= rails) {
    add_all_reduce(job, collective, network, plan);
  } else if (collective.kind == all_gather && parts_fit) {
    plan.add(placed(network(job, Scope::rail, collective), {Place::input}, {Place::scratch}));
    plan.add(placed(kernel_phase(job, collective), packed,
                    {.place = Place::output, .repeat_stride = domain_bytes}, domains));
  } else if (collective.kind == reduce_scatter && parts_fit) {
    plan.add(placed(kernel_phase(job, collective), {.place = Place::input, .repeat_stride = domain_bytes},
                    packed, domains));
    plan.add(placed(network(job, Scope::rail, after_kernels(collective)), {Place::scratch}, {Place::output}));
  }
  if (plan.size > 0) sink.offer(plan);
}

void offer_ucx_rails(const JobModel& job, const Collective& collective, PlanSink& sink) {
  if (has_rails(job)) return offer_rails(job, collective, kUcxRailsName, ucx_phase, sink);
  // With a root, some ranks would never hear another's signature.
  if (are_all_alone(job) && collective.count > 0 && !has_root(collective.kind))
    sink.offer(kUcxRailsName, ucx_phase(job, Scope::rail, collective));
}

// NCCL moves the bytes, or else Weft's links do.
void offer_rounds(const JobModel& job, const Collective& collective, PlanSink& sink,
                  Wire wire = Wire::plain) {
  const std::string_view name = wire != Wire::plain ? kPackedName
                                : job.options.nccl  ? kNcclRoundsName
                                                    : kStagedRoundsName;
  const Grouping& groups = job.options.nccl ? job.nvlink_domains : job.hosts;
  BestPlan best({});
  for (const Spread spread : {Spread::rails, Spread::flat}) {
    const ScheduleRequest request{Pattern::all_pairs, spread,
                                  collective.depends_on_order() && wire == Wire::plain, true, wire};
    const std::optional<Schedule> schedule =
        make_schedule(request, collective, groups, {.scratch_bytes = job.options.gpu_scratch_bytes});
    if (!schedule) continue;
    const double time =
        predict_rounds_us(*schedule, collective, groups, job.nccl_job, job.gpu_memory_gbyte_per_s);
    best.offer(name, {.backend = job.options.nccl ? BackendKind::nccl : BackendKind::links,
                      .collective = collective,
                      .schedule = schedule,
                      .predicted_us = time});
  }
  if (best.plan().size > 0) sink.offer(best.plan());
}

class Standby final : public PlanSink {
 public:
  Standby(PlanSink& sink, bool applies) : sink_(sink), applies_(applies) {}
  using PlanSink::offer;
  void offer(const Plan& plan) override {
    Plan marked = plan;
    marked.on_standby = applies_;
    sink_.offer(marked);
  }

 private:
  PlanSink& sink_;
  bool applies_;
};

class StandbyIfLong final : public PlanSink {
 public:
  StandbyIfLong(PlanSink& sink, bool applies) : sink_(sink), applies_(applies) {}
  using PlanSink::offer;
  void offer(const Plan& plan) override {
    const auto is_long = [](const Phase& phase) {
      return phase.kernel &&
             (phase.kernel->kernel == Kernel::pipeline || phase.kernel->link_bytes > kShortOverPcieBytes);
    };
    Standby(sink_, applies_ && std::ranges::any_of(plan.phases(), is_long)).offer(plan);
  }

 private:
  PlanSink& sink_;
  bool applies_;
};

class WithinOwnNccl final : public PlanSink {
 public:
  WithinOwnNccl(PlanSink& sink, std::optional<NcclNeeds> own) : sink_(sink), own_(own) {}
  using PlanSink::offer;
  void offer(const Plan& plan) override {
    if (!own_ || with_needs_of(plan, *own_) == *own_) sink_.offer(plan);
  }

 private:
  PlanSink& sink_;
  std::optional<NcclNeeds> own_;
};

bool is_named(const PlannerOptions& options, std::string_view name) {
  return options.algorithm == name || std::ranges::count(options.tuned, name, &TunedChoice::algorithm) > 0;
}

}  // namespace

void offer_gpu_plans(const JobModel& job, const Collective& collective, PlanSink& all) {
  WithinOwnNccl sink(all, job.options.own_nccl);
  const NcclNeeds needs = find_nccl_needs(job);
  const bool nccl_serves = job.options.nccl && nccl_can_serve(job, collective);
  // Only in rounds do Weft's kernels convert the values between GPUs.
  const bool has_slow_tier = !job.is_one_domain() || (job.kernels.has_pcie && needs.job);
  if (const Wire wire = job.wire_for(collective); wire != Wire::plain && has_slow_tier)
    offer_rounds(job, collective, sink, wire);
  if (job.is_one_domain()) {
    StandbyIfLong kernels(sink, job.kernels.has_pcie && needs.job);
    offer_kernels(job, collective, kernels);
    if (nccl_serves) Standby(sink, !needs.job).offer(kNcclName, nccl_phase(job, Scope::job, collective));
    if (!nccl_serves && job.kernels.has_pcie && needs.job) offer_rounds(job, collective, sink);
    return;
  }

  if (collective.precision.widens && collective.count > 0) return offer_rounds(job, collective, sink);
  if (nccl_serves) sink.offer(kNcclName, nccl_phase(job, Scope::job, collective));
  if (nccl_serves && needs.rails) offer_rails(job, collective, kNcclRailsName, nccl_phase, sink);
  // The others are for what NCCL cannot do. No timings from NVLink or RDMA stand behind their predictions.
  Standby rounds(sink, nccl_serves);
  if (job.options.nccl) offer_rounds(job, collective, rounds);
  // Where UCX falls back on CUDA's copies, they can wait behind a caller who waits for the stream.
  Standby gpu_direct(sink, true);
  if (job.options.gpu_direct) offer_ucx_rails(job, collective, gpu_direct);
  Standby staged(sink, job.options.nccl);
  if (has_rails(job)) offer_rails(job, collective, kStagedRailsName, staged_phase, staged);
  staged.offer(kStagedName, staged_phase(job, Scope::job, collective));
}

bool can_use_gpu_direct(const JobModel& job, bool has_rdma) {
  if (job.is_one_host() || !(has_rails(job) || are_all_alone(job))) return false;
  return (has_rdma && !job.options.nccl) || is_named(job.options, kUcxRailsName);
}

NcclNeeds with_needs_of(const Plan& plan, NcclNeeds needs) {
  for (const Phase& phase : plan.phases()) {
    if (phase.backend == BackendKind::nccl && plan.name != kNcclName)
      (phase.scope == Scope::rail ? needs.rails : needs.job) = true;
  }
  return needs;
}

NcclNeeds find_nccl_needs(const JobModel& job) {
  const PlannerOptions& options = job.options;
  if (job.memory != MemoryKind::gpu || !options.nccl || job.ranks() == 1) return {};
  if (!job.is_one_domain()) {
    const bool rails_can_win = !job.kernels.has_pcie || is_named(options, kNcclRailsName);
    return {true, has_rails(job) && !options.reproducible && rails_can_win};
  }
  // Over NVLink, NCCL is worth its start-up only for the reduction inside the switches.
  return {.job = job.kernels.has_pcie || (job.nccl_job.switch_reduces && !options.reproducible) ||
                 is_named(options, kNcclName)};
}

}  // namespace weft
