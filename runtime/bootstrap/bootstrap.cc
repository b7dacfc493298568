#include "runtime/bootstrap/bootstrap.h"

#include "runtime/bootstrap/agent_link.h"
#include "support/log.h"

namespace weft {

std::string Bootstrap::exchange(const std::string& entry, Seconds timeout, const Answerer& answer) {
  if (size_ == 1) return answer({entry}).of(0);
  using Outcome = std::variant<std::string, control::Verdict>;
  auto outcome = decoded<Outcome>(carry(entry, timeout, [&](std::vector<std::string> entries) {
    try {
      Answers answers = answer(std::move(entries));
      for (std::string& text : answers.texts) text = encoded(Outcome(std::move(text)));
      return answers;
    } catch (...) {
      return Answers::to_all(encoded(Outcome(control::Verdict::of(0, current_failure()))));
    }
  }));
  if (const auto* const verdict = std::get_if<control::Verdict>(&outcome)) throw verdict->failure();
  return std::get<std::string>(std::move(outcome));
}

void Bootstrap::announce(AgentLink& link, uint64_t communicator, std::vector<int> processes) {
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

void check_start_up_deadline(Deadline& deadline, const Absentees& absent, int size) {
  const bool expired = deadline.expired();
  if (!expired && !deadline.warning_due()) return;

  std::string names;
  for (const int rank : absent.first) names += fmt::format("{}rank {}", names.empty() ? "" : ", ", rank);
  if (absent.count > std::ssize(absent.first))
    names += fmt::format(" and {} more", absent.count - std::ssize(absent.first));
  if (!absent.remark.empty()) names += ", " + absent.remark;
  const std::string text =
      absent.count == 0
          ? "the launcher still waits for a rank, and does not tell this host which"
          : fmt::format("{} of {} ranks did not reach weft_init: {}", absent.count, size, names);
  if (!expired) return warn("start-up has waited {:.0f} s; {}", deadline.waited().count(), text);
  throw Failure(
      ErrorCode::timeout,
      fmt::format("start-up timed out after {:g} s (WEFT_TIMEOUT); {}", deadline.limit().count(), text),
      absent.first.empty() ? kNoCulprit : absent.first.front());
}

}  // namespace weft
