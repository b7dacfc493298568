#include "runtime/recorder.h"

namespace weft {

Recorder::Recorder(AgentLink* agent, const Roster& roster, const std::string& name)
    : agent_(roster.size() > 1 ? agent : nullptr), communicator_(roster.communicator()), rank_(roster.rank) {
  const FileDescriptor file = control::create_call_page();
  page_ = control::map_call_page(file);
  page_->heartbeat = Clock::now();
  if (agent_ != nullptr) agent_->open({communicator_, rank_, roster.size(), name}, file);
}

Recorder::~Recorder() {
  try {
    if (agent_ != nullptr) agent_->close({communicator_, rank_});
  } catch (...) {  // NOLINT(bugprone-empty-catch): the agent then keeps the page until this process ends
  }
}

std::optional<Failure> Recorder::watch() const {
  page_->heartbeat.store(Clock::now(), std::memory_order_relaxed);
  return verdict(Seconds(0));
}

Failure Recorder::explain(const Failure& seen) const {
  if (agent_ == nullptr) return seen;
  if (std::optional<Failure> known = verdict(Seconds(0))) return *known;
  agent_->request(control::Trouble{communicator_, rank_, seen.code(), seen.what(), seen.culprit()});
  return verdict(kVerdictLimit).value_or(seen);
}

std::optional<Failure> Recorder::verdict(Seconds limit) const {
  const std::optional<control::Verdict> verdict =
      agent_ ? agent_->verdict(communicator_, limit) : std::nullopt;
  if (!verdict) return std::nullopt;
  return verdict->failure();
}

}  // namespace weft
