#include "runtime/monitor/health.h"

namespace weft {
namespace {

void mark(RankStatus& status, Presence how) {
  Presence present = Presence::present;
  status.presence.compare_exchange_strong(present, how);
}

}  // namespace

Health::Health(const Roster& roster, const HostDomain& host, const Recorder& recorder, Seconds timeout)
    : roster_(roster),
      host_domain_(host),
      recorder_(recorder),
      timeout_(timeout),
      memory_(host, host.local_rank() == 0 ? StatusPage::bytes_for(host.size()) : 0),
      page_(memory_.parts().front()) {
  page_[host_domain_.local_rank()].heartbeat = Clock::now();
}

Health::~Health() {
  mark(page_[host_domain_.local_rank()], Presence::destroyed);
  page_.wake_sleepers();
}

Failure Health::record(const Failure& failure) {
  try {
    adopt(named(recorder_.with_timeout_name(located(failure, me()))));
  } catch (const std::bad_alloc&) {
    adopt(failure);
  }
  return first_failure();
}

void Health::adopt(const Failure& verdict) {
  const std::scoped_lock lock(mutex_);
  if (!first_) page_.report(host_domain_.local_rank(), verdict);
}

void Health::leave(Presence how, std::string_view did) {
  {
    const std::scoped_lock lock(mutex_);
    if (const std::optional<Failure> seen = first_ ? std::nullopt : page_.verdict())
      first_ = as_seen_here(*seen);
    if (!first_) first_ = named({ErrorCode::aborted, fmt::format("{} {}", me().describe(), did), me().rank});
  }
  if (how == Presence::aborted) recorder_.page().aborted = true;
  mark(page_[host_domain_.local_rank()], how);
  failed_here_ = true;
  page_.wake_sleepers();
}

void Health::watch() {
  page_[host_domain_.local_rank()].heartbeat.store(Clock::now(), std::memory_order_relaxed);
  for (const int peer : host_domain_.hung_up()) mark(page_[peer], Presence::ended);
  if (const std::optional<Failure> verdict = recorder_.watch(); verdict && !failed()) adopt(*verdict);
}

// The coordinator is asked before the caller hears of it, while every rank's calls still stand as they were.
Failure Health::first_failure() try {
  std::unique_lock lock(mutex_);
  if (const std::optional<Failure> seen = first_ ? std::nullopt : page_.verdict()) {
    lock.unlock();  // weft_abort must not wait for this
    Failure explained = *seen;
    try {
      explained = recorder_.explain(*seen);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory or descriptors
    }
    lock.lock();
    if (!first_) first_ = as_seen_here(explained);
  }
  return first_ ? *first_ : Failure(ErrorCode::internal, "the communicator failed for no recorded reason");
} catch (const std::bad_alloc&) {
  return current_failure();
}

// Only this rank's own doing is an abort. A peer that calls weft_shrink first has left.
Failure Health::as_seen_here(const Failure& verdict) const {
  if (verdict.code() != ErrorCode::aborted || verdict.culprit() == roster_.rank) return verdict;
  return {ErrorCode::peer_lost, verdict.what(), verdict.culprit(), verdict.about()};
}

Failure Health::named(const Failure& failure) const {
  if (roster_.name.empty() || failure.about() != Failure::About::process) return failure;
  return {failure.code(), fmt::format("communicator '{}': {}", roster_.name, failure.what()),
          failure.culprit()};
}

}  // namespace weft
