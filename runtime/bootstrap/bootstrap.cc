#include "runtime/bootstrap/bootstrap.h"

#include <algorithm>
#include <thread>

#include "runtime/bootstrap/agent_link.h"
#include "support/log.h"

namespace weft {

void Bootstrap::announce(AgentLink& link, uint64_t communicator, std::vector<int> processes) {
  // Any one of them may be the rank that dies, and all would make the traffic grow as the size squared.
  constexpr int kAnnouncers = 8;
  announced_to_ = &link;
  communicator_ = communicator;
  if (rank_ < kAnnouncers) link.request(control::Lineup{communicator, std::move(processes)});
}

Failure Bootstrap::explain(const Failure& seen) const {
  if (announced_to_ == nullptr || seen.code() != ErrorCode::peer_lost) return seen;
  const std::optional<control::Verdict> verdict =
      announced_to_->ask_for_verdict({rank_, control::Verdict::of(communicator_, seen)}, kVerdictLimit);
  return verdict ? verdict->failure() : seen;
}

std::vector<std::string> poll_for_entries(int size, Seconds timeout,
                                          const std::function<std::string(int)>& get) {
  constexpr std::chrono::microseconds kLongestPause{10000};
  std::vector<std::string> entries(size);
  Deadline deadline(timeout);
  for (std::chrono::microseconds pause{50};; pause = std::min(2 * pause, kLongestPause)) {
    // To spare the store, stop at the first missing key, unless a message may have to list them all.
    const bool list_all = deadline.waited() + 2 * kLongestPause >= std::min(timeout, Deadline::kWarningAfter);
    bool complete = true;
    for (int peer = 0; peer < size && (complete || list_all); ++peer) {
      if (entries[peer].empty()) entries[peer] = get(peer);
      complete &= !entries[peer].empty();
    }
    if (complete) return entries;
    if (list_all) check_start_up_deadline(deadline, entries);
    std::this_thread::sleep_for(pause);
  }
}

void check_start_up_deadline(Deadline& deadline, std::span<const std::string> entries) {
  const bool expired = deadline.expired();
  if (!expired && !deadline.warning_due()) return;

  constexpr int kMostNamed = 16;
  std::string names;
  int missing = 0;
  int first = kNoCulprit;
  for (int rank = 0; rank < std::ssize(entries); ++rank) {
    if (!entries[rank].empty()) continue;
    if (missing++ == 0) first = rank;
    if (missing <= kMostNamed) names += fmt::format("{}rank {}", missing > 1 ? ", " : "", rank);
  }
  if (missing > kMostNamed) names += fmt::format(" and {} more", missing - kMostNamed);
  const std::string text =
      missing == 0
          ? "the launcher still waits for a rank, and does not tell this host which"
          : fmt::format("{} of {} ranks did not reach weft_init: {}", missing, entries.size(), names);
  if (!expired) return warn("start-up has waited {:.0f} s; {}", deadline.waited().count(), text);
  throw Failure(
      ErrorCode::timeout,
      fmt::format("start-up timed out after {:g} s (WEFT_TIMEOUT); {}", deadline.limit().count(), text),
      first);
}

}  // namespace weft
