#include "bindings/nccl/errors.h"

#include <array>
#include <cstdio>
#include <mutex>

namespace weft::nccl_front {
namespace {

Result result_of(weft_status status) {
  switch (status) {
    case WEFT_ERROR_INVALID_ARGUMENT: return Result::invalid_argument;
    case WEFT_ERROR_UNSUPPORTED:
    case WEFT_ERROR_MISMATCH: return Result::invalid_usage;
    case WEFT_ERROR_SYSTEM:
    case WEFT_ERROR_OUT_OF_MEMORY: return Result::system_error;
    case WEFT_ERROR_CUDA: return Result::cuda_error;
    case WEFT_ERROR_TIMEOUT:
    case WEFT_ERROR_PEER_LOST:
    case WEFT_ERROR_ABORTED: return Result::remote_error;
    default: return Result::internal_error;
  }
}

constexpr std::string_view kPrefix = "weft: ";

// NCCL keeps one for the whole process too. Fixed, so that reporting cannot itself fail.
using Text = std::array<char, 2048>;
struct {
  std::mutex mutex;
  Text ours;
  Text theirs_then;
} last;

const char* their_last_error(Comm comm) { return real().last_error ? real().last_error(comm) : ""; }

}  // namespace

Error::Error(weft_status status, const std::string& message) : Error(result_of(status), message) {}

void check(weft_status status) {
  if (status != WEFT_OK) throw Error(status, weft_last_error());
}

void report_error(const char* message) noexcept {
  Text line{};
  std::snprintf(line.data(), line.size(), "%s%s", kPrefix.data(), message);
  const std::scoped_lock lock(last.mutex);
  // A call's error is the verdict behind the name of a function.
  const std::string_view before(last.ours.data());
  if (before.empty() || !std::string_view(line.data()).ends_with(before.substr(kPrefix.size())))
    std::fprintf(stderr, "%s\n", line.data());
  last.ours = line;
  std::snprintf(last.theirs_then.data(), last.theirs_then.size(), "%s", their_last_error(nullptr));
}

Result report_current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    report_error(error.what());
    return error.result;
  } catch (const std::exception& error) {
    report_error(error.what());
    return Result::system_error;
  }
}

const char* last_error(Comm comm) {
  thread_local Text copy;
  const char* const theirs = their_last_error(comm);
  const std::scoped_lock lock(last.mutex);
  if (last.ours.front() == '\0' || std::string_view(theirs) != last.theirs_then.data()) return theirs;
  return (copy = last.ours).data();
}

}  // namespace weft::nccl_front
