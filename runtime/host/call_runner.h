// Runs a communicator's collectives on host memory, one at a time: by a fused kernel, by a schedule, or for
// the uneven ones between hosts by a transfer to and from each peer.
#pragma once

#include <optional>
#include <variant>

#include "collectives/plan_cache.h"
#include "runtime/call/norm_call.h"
#include "runtime/call/shared_buffers.h"
#include "runtime/host/kernels/broadcast.h"
#include "runtime/host/kernels/one_shot.h"
#include "runtime/host/kernels/pairwise.h"
#include "runtime/host/kernels/two_shot.h"
#include "runtime/host/kernels/uneven_pairwise.h"
#include "runtime/host/mailbox_check.h"
#include "runtime/host/moe/moe_runner.h"
#include "runtime/host/step_runner.h"
#include "runtime/host/transfer_cursor.h"
#include "transport/memory/host_window.h"

namespace weft::host {

class CallRunner {
 public:
  // Collective on each host.
  CallRunner(Health& health, PeerLinks& links, HangDetector& detector, const SharedBuffers& buffers,
             bool checks_nan);

  // Comes before the first begin().
  void set_planner(Planner planner);
  const Planner& planner() const { return plans_->planner(); }

  // For the next begin(). The text must last until that returns.
  void set_label(std::string_view label) { label_ = label; }
  void begin(const Call& call, std::span<const Transfer> parts);
  // In place of begin(), for a short call, which usually ends within a few `polls`.
  enum class Attempt { declined, begun, done };
  Attempt attempt(const Call& call, int polls);
  // These calls must last until they have ended.
  void begin(const NormCall& call);
  void begin(const moe::Call& call);
  // An exchange inside the last call, or inside start-up. It needs no planner.
  void resume(const Call& call);
  Progress advance();
  void examine(Deadline& stall);
  // Whether the call's input is small enough that it takes no time to begin.
  bool is_short(const Collective& collective) const;
  // If the peers need nothing more of this rank, so that the call may wait until somebody asks for it.
  bool rest();
  MailboxCheck& mailbox_check() { return mailbox_check_; }
  // After a failure: returns once no peer can write to the call's output.
  void abandon();

  // A set-up call is complete only after its last exchange. Any thread may say so.
  void complete_set_up() { complete(status_.calls_entered.load()); }

 private:
  enum class Stage {
    kernel,
    mailboxes,  // on one host, every call begins with them
    barrier,    // across hosts, for a call with a root, unless ranks may run ahead
    steps,
    parts,
    moe,
    alone,
  };

  // `bytes` is for a call without a plan.
  void enter(const Collective& collective, std::string_view algorithm, size_t bytes = 0);
  void find_tally();
  void tally();
  void inspect(const Call& call, const Plan& plan) const;
  // Returns the ticks that it has taken.
  uint64_t complete(uint64_t sequence);
  Progress advance_stage();
  Progress advance_kernel();
  Progress advance_uneven(UnevenPairwise& kernel);
  Attempt attempt_one_shot(const Call& call, const Plan& plan, int polls);
  void begin_kernel(const Call& call);
  void begin_body();
  Progress advance_parts();

  Health& health_;
  const Roster& roster_;
  PeerLinks& links_;
  HangDetector& detector_;
  const SharedBuffers& buffers_;
  RankStatus& status_;
  control::ShownCalls& records_;
  control::Tallies& tallies_;
  bool checks_nan_;
  bool is_inspected_;  // for NaNs, or for the log
  HostWindow memory_;
  SharedTeam team_;
  MailboxCheck mailbox_check_;
  JobModel plain_job_;
  Schedule barrier_;
  std::optional<PlanCache> plans_;

  Call call_;
  CallId id_{.collective = {.kind = CollectiveKind::init}};
  std::string_view label_;
  std::string_view algorithm_;
  control::Tally* tally_ = nullptr;
  size_t bytes_ = 0;
  bool rests_ = false;
  uint64_t resumed_ = 0;  // in ticks, after a rest, which is no time spent in the call
  const Phase* phase_ = nullptr;
  Stage stage_ = Stage::alone;
  std::variant<std::monostate, OneShot, TwoShot, Pairwise, Broadcast, UnevenPairwise> kernel_;
  SlicedCall* sliced_ = nullptr;  // kernel_, if that is one
  StepRunner steps_;
  std::vector<TransferCursor> parts_;
  std::unique_ptr<MoeRunner> moe_;
  const Norm* norm_ = nullptr;
  std::vector<std::byte> sums_;  // of a norm whose output is too narrow to hold them
};

}  // namespace weft::host
