#include "support/log.h"

#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <mutex>
#include <set>

namespace weft {

void log_line(std::string_view text) noexcept {
  // A pipe without a reader, or a file at its size limit, must not end the process.
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  sigset_t saved;
  ::pthread_sigmask(SIG_BLOCK, &fatal, &saved);
  bool is_written = true;
  try {
    is_written = std::fputs(fmt::format("weft: {}\n", text).c_str(), stderr) >= 0 && std::fflush(stderr) == 0;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line is lost
  }
  const timespec no_time{};
  if (!is_written) ::sigtimedwait(&fatal, nullptr, &no_time);
  ::pthread_sigmask(SIG_SETMASK, &saved, nullptr);
}

void warn_once(const std::string& text) {
  static std::mutex mutex;
  static auto* const given = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (given->insert(text).second) warn("{}", text);
}

void WarningLimiter::give(const std::string& subject, std::string_view text) {
  constexpr size_t kMostSubjects = 8;
  std::erase_if(recent_, [](const auto& entry) { return entry.second.expired(); });
  if (is_on_ && recent_.size() < kMostSubjects && recent_.try_emplace(subject, Seconds(60)).second)
    warn("{}", text);
}

}  // namespace weft
