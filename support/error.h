// The one exception that Weft throws, and the ways to make it.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace weft {

// The values are those of weft_status.
enum class ErrorCode : int {
  invalid_argument = 1,  // also a bad file, setting or command line
  unsupported = 2,
  system = 3,
  cuda = 4,
  mismatch = 5,
  timeout = 6,
  peer_lost = 7,
  aborted = 8,
  out_of_memory = 9,
  internal = 10,
  routing = 11,
  not_finite = 12,
};

inline constexpr int kNoCulprit = -1;

// Says what happened, where, and what to do next.
class Failure : public std::runtime_error {
 public:
  // A verdict is about a call, and its message then names the communicator.
  enum class About : int { process, host_call, cuda_call };

  Failure(ErrorCode code, const std::string& message, int culprit = kNoCulprit, About about = About::process)
      : std::runtime_error(message), code_(code), culprit_(culprit), about_(about) {}

  ErrorCode code() const { return code_; }
  int culprit() const { return culprit_; }
  About about() const { return about_; }
  // Whether the process lacks something, such as a thread, a descriptor or memory.
  bool is_shortage() const { return code_ == ErrorCode::system || code_ == ErrorCode::out_of_memory; }

 private:
  ErrorCode code_;
  int culprit_;
  About about_;
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw Failure(code, fmt::format(format, std::forward<Args>(args)...));
}

// Throws "cannot <action>: <the text of errno>".
[[noreturn]] void fail_errno(std::string_view action);

// The exception being handled, whatever its type.
Failure current_failure();

}  // namespace weft
