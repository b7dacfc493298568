// Every WEFT_* variable, parsed.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/deadline.h"
#include "support/log.h"

namespace weft {

enum class LogLevel { warn, info, debug };

struct Settings {
  Seconds timeout{600};
  Seconds host_timeout{60};
  bool reproducible = false;
  std::string algorithm;
  std::string host_id;
  int max_blocks = 0;  // 0: Weft chooses
  std::string catalogue;
  std::string tuning;
  bool nccl = true;
  bool p2p = true;
  std::string checksums = "tcp";  // or "all" or "off"
  int tcp_threads = 0;            // 0: Weft chooses
  bool ucx_tcp = false;
  bool hold_streams = true;  // where there is a failure handler
  bool check_nan = false;
  LogLevel log = LogLevel::warn;
  std::string torch_replace;  // the Python package reads it itself, before it loads the library

  std::string agent;  // the `weft` executable, or kNoAgent
  std::string jobs_dir;
  std::string tls;
  std::string coordinator;
  std::string token;

  // Set by `weft run`; the last two also by whoever sets `coordinator`.
  std::string launcher;
  int rank = -1;
  int size = 0;

  uint64_t replacement = 0;  // set by `weft run`: the communicator in which this process takes a place

  std::vector<std::string> warnings;  // of unknown names
};

struct Variable {
  std::string_view name;
  std::string_view meaning;
  void (*parse)(std::string_view text, Settings& settings);
  std::string (*show)(const Settings& settings);
};

inline constexpr const char* kLauncherVariable = "WEFT_LAUNCHER";
inline constexpr const char* kRankVariable = "WEFT_RANK";
inline constexpr const char* kSizeVariable = "WEFT_SIZE";
inline constexpr const char* kReplacementVariable = "WEFT_REPLACEMENT";
inline constexpr const char* kCoordinatorVariable = "WEFT_COORDINATOR";
inline constexpr const char* kTokenVariable = "WEFT_TOKEN";
inline constexpr const char* kTorchReplaceVariable = "WEFT_TORCH_REPLACE";
inline constexpr std::string_view kNoAgent = "off";

std::span<const Variable> variables();

// Whether it is a value for kTorchReplaceVariable.
bool names_torch_backends(std::string_view list);

// Reads NAME=VALUE entries up to a null. Throws on a bad value; an unknown WEFT_* name adds a warning.
Settings parse_settings(const char* const* environment);

// This process's environment, read once.
const Settings& process_settings();
// Those of its settings, to the first who asks.
std::vector<std::string> take_setting_warnings();

template <class... Args>
void log_at(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (process_settings().log < level) return;
  log_line((level == LogLevel::info ? "info: " : "debug: ") +
           fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft
