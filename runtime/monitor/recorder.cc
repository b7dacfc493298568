#include "runtime/monitor/recorder.h"

namespace weft {

Recorder::Recorder(AgentLink* agent, const Roster& roster)
    : agent_(roster.size() > 1 ? agent : nullptr), communicator_(roster.communicator()), rank_(roster.rank) {
  const FileDescriptor file = control::create_call_page();
  page_ = control::map_call_page(file);
  page_->heartbeat = Clock::now();
  if (agent_ != nullptr) agent_->open({communicator_, rank_, roster.size(), roster.name}, file);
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
