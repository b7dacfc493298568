#include "runtime/host/call_runner.h"

#include <cstring>
#include <thread>

#include "collectives/finite.h"
#include "runtime/bootstrap/job_topology.h"
#include "runtime/host/simd/fold.h"
#include "runtime/host/simd/norm.h"
#include "runtime/monitor/call_log.h"
#include "runtime/progress/backoff.h"

namespace weft::host {
namespace {

constexpr double kLongestAttemptUs = 50;     // beyond it, the Engine's own time does not show
constexpr Seconds kPatienceWithClaims{0.5};  // only a stopped peer holds one for long

void run_alone(const Call& call) {
  const size_t bytes = call.collective.bytes();
  if (const Collective& collective = call.collective;
      collective.op == ReduceOp::scaled_sum || collective.precision.widens) {
    fold_into(collective.output_type(), {collective.type, collective.op, {&call.in, 1}, &call.factor},
              call.out, collective.count);
  } else if (call.in != call.out && bytes > 0) {
    std::memcpy(call.out, call.in, bytes);
  }
}

// Between hosts. A barrier now and then bounds how far, and compares the histories of all ranks.
bool lets_ranks_run_ahead(const CallId& call) {
  return call.collective.bytes() <= kHostOneShotBytes && call.sequence % (kMostCallsAhead / 2) != 0;
}

// Of hosts of which nothing is known.
JobModel plain_model(const Roster& roster) {
  const Topology unknown({.hosts = std::vector<Host>(roster.hosts.groups())});
  return {Tiers(unknown, MemoryKind::host, placement_of(roster)), {}};
}

}  // namespace

CallRunner::CallRunner(Health& health, PeerLinks& links, HangDetector& detector, const SharedBuffers& buffers,
                       bool checks_nan)
    : health_(health),
      roster_(health.roster()),
      links_(links),
      detector_(detector),
      buffers_(buffers),
      status_(health.page()[health.host().local_rank()]),
      records_(health.recorder().page().host),
      tallies_(health.recorder().page().host_tallies),
      checks_nan_(checks_nan),
      is_inspected_(checks_nan || process_settings().log > LogLevel::warn),
      memory_(health.host(),
              roster_.rank == 0 && roster_.is_one_host() ? roster_.size() * sizeof(Workspace) : 0,
              HostWindow::Pages::huge),
      team_({reinterpret_cast<Workspace*>(memory_.parts().front()),
             roster_.is_one_host() ? memory_.parts().size() : 0},
            roster_.rank),
      mailbox_check_(health, team_.mailboxes),
      plain_job_(plain_model(roster_)),
      steps_(links, detector, roster_.hosts, Team::all(roster_.size()), roster_.rank) {}

void CallRunner::set_planner(Planner planner) {
  barrier_ = plans_.emplace(std::move(planner)).choose({}).front().schedule.value_or(Schedule{});
}

void CallRunner::enter(const Collective& collective, std::string_view algorithm, size_t bytes) {
  id_ = {id_.sequence + 1, collective, Channel::host_calls,
         roster_.is_one_host() ? 0 : next_history(id_.history, collective)};
  resumed_ = 0;
  status_.calls_entered.store(id_.sequence, std::memory_order_relaxed);
  records_.enter(control::Side::host, id_.sequence, collective, -1, label_);
  tally_ = nullptr;
  algorithm_ = algorithm;
  bytes_ = bytes;
  if (is_inspected_ && !is_set_up(collective.kind)) log_call(roster_, id_, algorithm, label_);
}

void CallRunner::find_tally() {
  const Collective& collective = id_.collective;
  if (is_set_up(collective.kind)) return;
  tally_ = &tallies_.row(collective.kind, algorithm_);
  if (is_planned(collective.kind)) bytes_ = collective.whole_bytes(roster_.size());
}

void CallRunner::inspect(const Call& call, const Plan& plan) const {
  const Collective& collective = call.collective;
  log_plan(roster_, MemoryKind::host, collective, plan);
  if (!checks_nan_ || !reduces_floats(collective)) return;
  const size_t width = size_of(collective.type);
  const size_t count = collective.input_bytes(roster_.size()) / width;
  const size_t index = with_word_of(width, [&](auto word) {
    const auto* const words = reinterpret_cast<const decltype(word)*>(call.in);
    const auto is_not_finite = [bits = not_finite_bits(collective.type)](uint64_t each) {
      return (each & bits) == bits;
    };
    return std::find_if(words, words + count, is_not_finite) - words;
  });
  if (index < count) throw not_finite_verdict(roster_, id_, index);
}

void CallRunner::begin(const Call& call, std::span<const Transfer> parts) {
  const Collective& collective = call.collective;
  call_ = call;
  if (!is_planned(collective.kind)) call_.collective = {};
  const Plan& plan = plans_->choose(call_.collective);
  phase_ = &plan.front();
  stage_ = Stage::alone;
  parts_.clear();
  if (is_planned(collective.kind)) {
    enter(collective, plan.name);
    if (is_inspected_) inspect(call, plan);
  } else {
    enter(collective, control::kDirect, bytes_moved(collective, parts));
  }
  if (!parts.empty() && team_.size() > 1 && team_.size() <= UnevenPairwise::kMostRanks) {
    stage_ = Stage::kernel;
    return void(kernel_.emplace<UnevenPairwise>(team_, call, parts));
  }
  for (const Transfer& part : parts) parts_.emplace_back(roster_, links_, detector_, part, id_);
  if (!roster_.is_one_host()) {
    if (!has_root(collective.kind) || collective.count == 0 || lets_ranks_run_ahead(id_)) return begin_body();
    stage_ = Stage::barrier;
    steps_.start(barrier_, {}, id_);
  } else if (roster_.size() == 1) {
    stage_ = parts.empty() ? Stage::alone : Stage::parts;
  } else if (!phase_->kernel || !is_planned(collective.kind)) {
    stage_ = Stage::mailboxes;
    team_.mailboxes.announce(call, {});
  } else {
    begin_kernel(call);
  }
}

CallRunner::Attempt CallRunner::attempt(const Call& call, int polls) {
  if (is_inspected_ || !is_planned(call.collective.kind)) return Attempt::declined;
  const Plan& plan = plans_->choose(call.collective);
  const std::optional<KernelPlan>& kernel = plan.front().kernel;
  if (kernel && kernel->kernel == Kernel::one_shot) return attempt_one_shot(call, plan, polls);
  if (!kernel || plan.predicted_us > kLongestAttemptUs) return Attempt::declined;
  begin(call, {});
  for (Progress progress = Progress::moved;; progress = advance()) {
    progress == Progress::stalled ? relax() : health_.page().wake_sleepers();
    if (progress == Progress::done) return Attempt::done;
    if (progress == Progress::stalled && --polls == 0) return Attempt::begun;
  }
}

// The announcement leaves first, and the records are written while it travels.
[[gnu::flatten]] CallRunner::Attempt CallRunner::attempt_one_shot(const Call& call, const Plan& plan,
                                                                  int polls) {
  OneShot one_shot(team_, call);
  if (one_shot.announce() != Progress::done) return Attempt::declined;
  health_.page().wake_sleepers();
  enter(call.collective, plan.name);
  find_tally();
  do {
    if (one_shot.advance() == Progress::done) {
      tally();
      return Attempt::done;
    }
    relax();
  } while (--polls > 0);
  stage_ = Stage::kernel;
  kernel_.emplace<OneShot>(one_shot);
  parts_.clear();
  return Attempt::begun;
}

void CallRunner::begin_kernel(const Call& call) {
  stage_ = Stage::kernel;
  if (phase_->kernel->kernel == Kernel::one_shot) return void(kernel_.emplace<OneShot>(team_, call));
  const CallPlacement placement = buffers_.locate(call, team_.size(), MemoryKind::host);
  const SliceShape shape{phase_->kernel->max_share, phase_->kernel->stream_output};
  const CollectiveKind kind = call.collective.kind;
  if (kind == CollectiveKind::all_reduce) {
    sliced_ = &kernel_.emplace<TwoShot>(team_, call, placement, shape);
  } else if (kind == CollectiveKind::broadcast) {
    sliced_ = &kernel_.emplace<Broadcast>(team_, call, placement, shape);
  } else {
    sliced_ = &kernel_.emplace<Pairwise>(team_, call, placement, shape);
  }
}

bool CallRunner::is_short(const Collective& collective) const {
  return roster_.is_one_host() && is_planned(collective.kind) &&
         collective.input_bytes(roster_.size()) <= kHostOneShotBytes;
}

bool CallRunner::rest() {
  const OneShot* const one_shot = stage_ == Stage::kernel ? std::get_if<OneShot>(&kernel_) : nullptr;
  return rests_ = one_shot != nullptr && one_shot->has_announced();
}

void CallRunner::begin(const NormCall& call) {
  Call sum = call.sum;
  if (call.needs_scratch()) {
    sums_.resize(std::max(sums_.size(), sum.collective.bytes()));
    sum.out = sums_.data();
  }
  begin(sum, {});
  norm_ = &call.norm;
}

void CallRunner::begin(const moe::Call& call) {
  enter(call.signature, control::kDirect);
  const MoeRunner::Context context{roster_, links_, detector_, id_, call.routing};
  const bool has_mailboxes = roster_.is_one_host() && roster_.size() > 1;
  stage_ = has_mailboxes ? Stage::mailboxes : Stage::moe;
  if (has_mailboxes) team_.mailboxes.announce({call.signature}, {});
  moe_ = std::visit([&](const auto& step) { return MoeRunner::start(context, step); }, call.step);
}

void CallRunner::resume(const Call& call) {
  call_ = call;
  stage_ = roster_.size() == 1 ? Stage::alone : Stage::steps;
  if (stage_ == Stage::steps)
    steps_.start(*best_schedule(plain_job_, Scope::job, call.collective).schedule, call, id_);
}

void CallRunner::begin_body() {
  if (moe_) return void(stage_ = Stage::moe);
  // A set-up call on one host has no parts, and so nothing more to do.
  stage_ = phase_->schedule && parts_.empty() ? Stage::steps : Stage::parts;
  if (stage_ == Stage::steps) steps_.start(*phase_->schedule, call_, id_);
}

Progress CallRunner::advance() {
  if (std::exchange(rests_, false)) resumed_ = control::ticks();
  const Progress progress = advance_stage();
  if (tally_ == nullptr) find_tally();  // only now, while the first message travels
  if (progress == Progress::mismatch) {
    mailbox_check_.throw_mismatch();
    return Progress::stalled;
  }
  if (progress != Progress::done) return progress;
  if (stage_ == Stage::mailboxes || stage_ == Stage::barrier) {
    begin_body();
    return Progress::moved;
  }
  moe_.reset();
  if (norm_ != nullptr) normalise(*std::exchange(norm_, nullptr), call_.collective.type, call_.out);
  if (tally_ != nullptr) tally();
  return Progress::done;
}

void CallRunner::tally() {
  const uint64_t ticks = complete(id_.sequence);
  tally_->add(bytes_, resumed_ == 0 ? ticks : control::ticks() - resumed_);
}

// Every host call is recorded, so a record's number is its call's.
uint64_t CallRunner::complete(uint64_t sequence) {
  const uint64_t ticks = sequence > 0 ? records_.complete(sequence) : 0;
  status_.calls_completed.store(sequence, std::memory_order_release);
  return ticks;
}

Progress CallRunner::advance_stage() {
  switch (stage_) {
    case Stage::kernel: break;
    case Stage::mailboxes: return team_.mailboxes.meet();
    case Stage::barrier:
    case Stage::steps: return steps_.advance();
    case Stage::parts: return advance_parts();
    case Stage::moe: return moe_->advance();
    case Stage::alone: run_alone(call_); return Progress::done;
  }
  return advance_kernel();
}

Progress CallRunner::advance_kernel() {
  if (OneShot* const one_shot = std::get_if<OneShot>(&kernel_)) return one_shot->advance();
  if (UnevenPairwise* const uneven = std::get_if<UnevenPairwise>(&kernel_)) return advance_uneven(*uneven);
  const Progress progress = sliced_->advance();
  // A peer that gave up may have reused its buffer while we were still reading it.
  if (progress == Progress::done && sliced_->zero_copy()) {
    health_.throw_if_failed();
    mailbox_check_.throw_if_a_peer_left(id_);
  }
  return progress;
}

Progress CallRunner::advance_uneven(UnevenPairwise& kernel) {
  const Progress progress = kernel.advance();
  const auto part_of = [&](size_t bytes) {
    return Collective{.count = bytes / size_of(id_.collective.type),
                      .kind = id_.collective.kind,
                      .type = id_.collective.type};
  };
  for (const auto& [sender, sent, expected] : kernel.take_disputes())
    detector_.mismatches().report_dispute(id_, sender, part_of(sent), part_of(expected));
  return progress;
}

void CallRunner::abandon() {
  steps_.abandon();
  parts_.clear();
  moe_.reset();
  norm_ = nullptr;
  if (stage_ != Stage::kernel || !std::holds_alternative<TwoShot>(kernel_)) return;
  team_.close_outputs();
  const Deadline patience(kPatienceWithClaims);
  bool may_be_written = false;
  for (int peer = 0; peer < team_.size(); ++peer) {
    while (team_.claims_outputs(peer) && health_.page()[peer].presence != Presence::ended &&
           !patience.expired())
      std::this_thread::yield();
    may_be_written |= team_.claims_outputs(peer) && health_.page()[peer].presence != Presence::ended;
  }
  // That peer is stopped in the middle of a slice, and would finish it whenever it is continued.
  if (may_be_written && sliced_->offers_buffers()) make_private({call_.out, call_.collective.bytes()});
}

Progress CallRunner::advance_parts() {
  bool moved = false;
  for (TransferCursor& part : parts_) moved |= !part.done() && part.advance();
  return std::ranges::all_of(parts_, &TransferCursor::done) ? Progress::done
         : moved                                            ? Progress::moved
                                                            : Progress::stalled;
}

void CallRunner::examine(Deadline& stall) {
  if (id_.sequence > 0) records_.note_wait(id_.sequence, stall.waited());
  health_.recorder().note_timeout(stall.limit());
  // Start-up has no number by which the status page could tell who has completed it.
  if (roster_.is_one_host() && id_.sequence > 0) return mailbox_check_.examine(id_, stall);
  if (moe_) return moe_->examine(stall);
  if (stage_ != Stage::parts) return steps_.examine(stall);
  for (const TransferCursor& part : parts_) {
    if (!part.done()) part.examine(stall);
  }
}

}  // namespace weft::host
