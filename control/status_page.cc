#include "control/status_page.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <ctime>

namespace weft {

std::optional<Failure> StatusPage::verdict() const {
  const int reporter = header_->reporter_plus_one.load(std::memory_order_acquire) - 1;
  if (reporter < 0) return std::nullopt;
  const RankStatus& status = (*this)[reporter];
  return Failure(status.verdict_code, status.verdict_text, status.verdict_culprit, status.verdict_about);
}

void StatusPage::report(int rank, const Failure& failure) const {
  if (has_verdict()) return;
  // The text is whole before anyone is sent to it, so a reporter that dies halfway does no harm.
  RankStatus& status = (*this)[rank];
  status.verdict_code = failure.code();
  status.verdict_culprit = failure.culprit();
  status.verdict_about = failure.about();
  std::snprintf(status.verdict_text, sizeof status.verdict_text, "%s", failure.what());
  int32_t nobody = 0;
  header_->reporter_plus_one.compare_exchange_strong(nobody, rank + 1);
  wake_sleepers();
}

uint32_t StatusPage::prepare_to_sleep() const { return header_->doorbell.fetch_or(1) | 1; }

// std::atomic::wait has no time limit, and its futexes are private to one process.
void StatusPage::sleep(uint32_t ticket, std::chrono::microseconds limit) const {
  const timespec timeout{limit.count() / 1'000'000, limit.count() % 1'000'000 * 1000};
  ::syscall(SYS_futex, &header_->doorbell, FUTEX_WAIT, ticket, &timeout, nullptr, 0);
}

void StatusPage::ring() const {
  uint32_t value = header_->doorbell.load(std::memory_order_relaxed);
  if ((value & 1) && header_->doorbell.compare_exchange_strong(value, value + 1)) {
    ::syscall(SYS_futex, &header_->doorbell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace weft
