#include "transport/network/ucx/ucx_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "support/error.h"
#include "support/log.h"
#include "support/signals_blocked.h"
#include "support/text.h"

extern "C" {
#include <ucs/debug/log_def.h>
}

namespace weft::network {
namespace {

thread_local UcxLog* current_log = nullptr;

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

ucs_log_func_rc_t on_log(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                         ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                         const char* format, va_list arguments) noexcept {
  if (level == UCS_LOG_LEVEL_FATAL || level > UCS_LOG_LEVEL_WARN) return UCS_LOG_FUNC_RC_CONTINUE;
  std::array<char, 1024> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  // UCX 1.13 ends "no usable transports/devices" with a list that it has not initialised.
  const std::string_view whole = text.data();
  std::string line = printable(whole.substr(0, whole.find(" (asked ")));
  if (current_log != nullptr) {
    current_log->lines.push_back(std::move(line));
  } else {
    warn("UCX: {}", line);
  }
  return UCS_LOG_FUNC_RC_STOP;
}

// Merely loading UCX installs signal handlers. Only the environment can tell it not to, so these are there
// while it loads, unless the user has set them. Its memory events stay on: they are settled once in a
// process, and its registration cache needs them, also for an MPI library or a plug-in of NCCL's that starts
// later.
class LoadingEnvironment {
 public:
  LoadingEnvironment() {
    // A copy that is never freed, since setenv would move the array while another thread may be in getenv.
    static auto* const entries = new std::vector<std::vector<char*>>;
    std::vector<char*> extended;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) extended.push_back(*entry);
    for (const char* entry : {"UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0"}) {
      std::string name(entry, std::strchr(entry, '='));
      if (is_set(name.c_str())) continue;
      added_.push_back(std::move(name));
      extended.push_back(const_cast<char*>(entry));
    }
    extended.push_back(nullptr);
    environ = entries->emplace_back(std::move(extended)).data();
  }
  LoadingEnvironment(const LoadingEnvironment&) = delete;
  LoadingEnvironment& operator=(const LoadingEnvironment&) = delete;
  ~LoadingEnvironment() {
    for (const std::string& name : added_) ::unsetenv(name.c_str());
  }

 private:
  std::vector<std::string> added_;
};

SharedLibrary load() {
  // Then an MPI library, say, has set it up, and its log is not ours to redirect.
  const bool loaded_already = ::dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  const SignalsBlocked blocked;
  const LoadingEnvironment environment;
  try {
    SharedLibrary library({"libucp.so.0", WEFT_UCX_LIBRARY});
    if (!loaded_already && !is_set("UCX_LOG_LEVEL") && !is_set("UCX_LOG_FILE"))
      WEFT_REQUIRE_SYMBOL(library, ucs_log_push_handler)(on_log);
    return library;
  } catch (const Failure& failure) {
    fail(ErrorCode::unsupported, "RDMA takes UCX: {}. Install it, or add its folder to LD_LIBRARY_PATH",
         failure.what());
  }
}

}  // namespace

Ucx::Ucx() : library_(load()) {
  ucp_get_version(&major_, &minor_, &patch_);
  if (!at_least(13)) fail(ErrorCode::unsupported, "Weft needs UCX 1.13 or later, but found {}", version());
}

const Ucx& Ucx::get() {
  // Never destroyed: a communicator may be closed by an exit handler.
  static const Ucx* const ucx = new Ucx;
  static const pid_t loader = ::getpid();
  if (::getpid() != loader)
    fail(ErrorCode::unsupported,
         "UCX does not work in the forked child of a process that has used it; start the child with exec or "
         "spawn");
  return *ucx;
}

std::string Ucx::version() const { return fmt::format("{}.{}.{}", major_, minor_, patch_); }

UcxLog::UcxLog() : outer_(std::exchange(current_log, this)) {}
UcxLog::~UcxLog() { current_log = outer_; }

void UcxLog::check(ucs_status_t status, std::string_view action) const {
  if (status == UCS_OK) return;
  fail(ErrorCode::system, "cannot {}: {}{}", action, Ucx::get().ucs_status_string(status),
       lines.empty() ? "" : fmt::format(" ({})", join(lines, "; ")));
}

}  // namespace weft::network
