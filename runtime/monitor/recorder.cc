#include "runtime/monitor/recorder.h"

#include "control/settings.h"
#include "control/wording.h"

namespace weft {

Recorder::Recorder(AgentLink* agent, const Roster& roster, const TimeoutOrigin& timeout)
    : agent_(roster.size() > 1 ? agent : nullptr),
      communicator_(roster.communicator()),
      rank_(roster.rank),
      timeout_(timeout) {
  const FileDescriptor file = control::create_call_page();
  page_ = control::map_call_page(file);
  page_->heartbeat = Clock::now();
  page_->has_own_timeout = timeout.is_own;
  if (agent_ == nullptr) return;
  agent_->open(
      {communicator_, rank_, roster.size(), roster.name, rank_ + roster.global_offset(rank_), timeout.name},
      file);
}

Recorder::~Recorder() {
  delete[] long_rings_.load();
  try {
    if (agent_ != nullptr) agent_->close({communicator_, rank_});
  } catch (...) {  // NOLINT(bugprone-empty-catch): the agent then keeps the page until this process ends
  }
}

void Recorder::keep_all_cuda_calls() {
  if (long_rings_ == nullptr) long_rings_ = new LongRing[2]{};
}

Recorder::LongRing* Recorder::long_ring(Channel channel) const {
  LongRing* const rings = long_rings_;
  return rings != nullptr ? &rings[channel == Channel::cuda_replays] : nullptr;
}

uint64_t Recorder::add(Channel channel, const Collective& call) const {
  LongRing* const ring = long_ring(channel);
  return ring != nullptr ? ring->enter(control::Side::cuda, ring->entered() + 1, call) : 0;
}

uint64_t Recorder::entered(Channel channel) const {
  if (channel == Channel::host_calls) return page_->host.entered();
  const LongRing* const ring = long_ring(channel);
  return ring != nullptr ? ring->entered() : 0;
}

std::optional<Collective> Recorder::find(Channel channel, uint64_t sequence) const {
  const LongRing* const ring = long_ring(channel);
  const std::optional<control::CallRecord> call = channel == Channel::host_calls ? page_->host.find(sequence)
                                                  : ring != nullptr              ? ring->find(sequence)
                                                                                 : std::nullopt;
  return call ? std::optional(call->collective) : std::nullopt;
}

void Recorder::note_timeout(Seconds timeout) const {
  page_->has_own_timeout.store(timeout_.is_own || timeout != process_settings().timeout,
                               std::memory_order_relaxed);
}

Failure Recorder::with_timeout_name(const Failure& failure) const {
  if (!page_->has_own_timeout) return failure;
  return {failure.code(), control::with_timeout_name(failure.what(), timeout_.name), failure.culprit(),
          failure.about()};
}

std::optional<Failure> Recorder::inquire() const {
  const auto is_mine = [this](const control::News& news) {
    const auto* answer = std::get_if<control::Explanation>(&news);
    return answer != nullptr && answer->found.communicator == communicator_ && answer->rank == rank_;
  };
  // One that came too late for an earlier question.
  while (agent_->await(is_mine, Seconds(0))) {
  }
  agent_->request(control::Inquiry{communicator_, rank_});
  const std::optional<control::News> news = agent_->await(is_mine, kVerdictLimit);
  const control::Verdict found = news ? std::get<control::Explanation>(*news).found : control::Verdict{};
  return found.text.empty() ? std::nullopt : std::optional(found.failure());
}

std::optional<Failure> Recorder::watch() const {
  page_->heartbeat.store(Clock::now(), std::memory_order_relaxed);
  return verdict(Seconds(0));
}

Failure Recorder::explain(const Failure& seen) const {
  if (agent_ == nullptr) return seen;
  if (std::optional<Failure> known = verdict(Seconds(0))) return *known;
  agent_->request(control::Trouble{rank_, control::Verdict::of(communicator_, seen)});
  return verdict(kVerdictLimit).value_or(seen);
}

std::optional<Failure> Recorder::verdict(Seconds limit) const {
  const std::optional<control::Verdict> verdict =
      agent_ ? agent_->verdict(communicator_, limit) : std::nullopt;
  if (!verdict) return std::nullopt;
  return verdict->failure();
}

}  // namespace weft
