#include "launcher/wire/grpc.h"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <mutex>

#include "control/settings.h"
#include "launcher/headroom.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

// A stream ends when the far kernel has acknowledged nothing for this long, and is then dialled again. TCP's
// own retries would grow ever further apart. A process that is stopped or starved keeps its streams. Where
// the route has gone, Linux looks only after 3 s and 6 s, and the warning is due after 5.
Seconds stream_limit() { return std::clamp(process_settings().host_timeout / 2, Seconds(0.5), Seconds(2.5)); }

}  // namespace

Seconds heartbeat_period() { return stream_limit() / 2.5; }

// Once and for good, since shutting gRPC down takes longer than a short job. It would log each stray client.
void start_grpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    make_room_for_grpc();
    // Debian builds Abseil with a search for cycles on every lock, which thousands of streams cannot afford.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    const bool quiet = std::getenv("GRPC_VERBOSITY") == nullptr;
    if (quiet) ::setenv("GRPC_VERBOSITY", "NONE", 1);
    grpc_init();
    if (quiet) ::unsetenv("GRPC_VERBOSITY");
  });
}

// gRPC takes TCP_USER_TIMEOUT from its keep-alive timeout. Its own pings are put off for good: a stopped
// process would fail them.
std::map<std::string, int> channel_settings() {
  return {{GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX - 1},
          {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, static_cast<int>(stream_limit().count() * 1000)},
          {GRPC_ARG_HTTP2_BDP_PROBE, 0},
          {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT_MAX},
          {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
          {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1}};
}

Certificates certificates_for(const JobKey& key, const std::string& tls) {
  if (tls.empty()) return key.issue_certificates();
  const auto read = [&](const char* name) {
    const std::string path = tls + "/" + name;
    return in_context("WEFT_TLS: " + path, [&] { return read_text_file(path); });
  };
  return {read("ca.pem"), read("key.pem"), read("cert.pem")};
}

Outage outage_of(const Session& session) {
  const bool is_silent = session.silence() > 0.9 * stream_limit();
  return {is_silent, is_silent ? stream_limit() : Seconds(0)};
}

}  // namespace weft::launcher
