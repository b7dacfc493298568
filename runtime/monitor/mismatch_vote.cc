#include "runtime/monitor/mismatch_vote.h"

#include <algorithm>

namespace weft {
namespace {

constexpr int kMostPolled = 16;
constexpr std::chrono::milliseconds kPause{100};

}  // namespace

MismatchVote::MismatchVote(const Roster& roster, const CallId& mine, const Witness& other)
    : roster_(roster), call_(mine), patience_(kPatienceWithWitnesses) {
  // Spread over the job, since a whole host may be the odd one.
  const int64_t polled = std::min(roster.size(), kMostPolled);
  for (int64_t index = 0; index < polled; ++index) polled_[static_cast<int>(index * roster.size() / polled)];
  hear({roster.rank, mine.collective});
  hear(other);
}

void MismatchVote::hear(const Witness& witness) {
  if (std::optional<Collective>& called = polled_[witness.rank]; !called) called = witness.called;
}

std::vector<int> MismatchVote::due() {
  std::vector<int> ranks;
  if (Clock::now() < next_round_) return ranks;
  next_round_ = Clock::now() + kPause;
  for (const auto& [rank, called] : polled_) {
    if (!called) ranks.push_back(rank);
  }
  return ranks;
}

std::optional<Failure> MismatchVote::verdict() const {
  std::vector<Witness> witnesses;
  for (const auto& [rank, called] : polled_) {
    if (called) witnesses.push_back({rank, *called});
  }
  const bool most_agree = std::ranges::any_of(witnesses, [&](const Witness& witness) {
    return 2 * std::ranges::count(witnesses, witness.called, &Witness::called) > std::ssize(polled_);
  });
  if (!most_agree && witnesses.size() < polled_.size() && !patience_.expired()) return std::nullopt;
  return mismatch_verdict(roster_, call_, witnesses);
}

}  // namespace weft
