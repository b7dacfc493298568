#include "control/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "support/error.h"
#include "support/log.h"
#include "support/socket/tcp.h"
#include "support/text.h"

namespace weft {
namespace {

template <class T>
T parse_number(std::string_view text, T least, std::string_view expected) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value >= least)) {
    fail(ErrorCode::invalid_argument, "{}", expected);
  }
  return value;
}

bool parse_switch(std::string_view text) {
  const std::string word = to_lower(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  fail(ErrorCode::invalid_argument, "1 or 0");
}

template <std::string Settings::* Member>
constexpr Variable text_variable(std::string_view name, std::string_view meaning) {
  return {name, meaning, [](std::string_view text, Settings& settings) { settings.*Member = text; },
          [](const Settings& settings) { return settings.*Member; }};
}

template <int Settings::* Member>
constexpr Variable count_variable(std::string_view name, std::string_view meaning) {
  return {
      name, meaning,
      [](std::string_view text, Settings& settings) {
        settings.*Member = parse_number(text, 0, "a whole number, 0 or more");
      },
      [](const Settings& settings) { return settings.*Member < 0 ? "" : std::to_string(settings.*Member); }};
}

template <Seconds Settings::* Member>
constexpr Variable seconds_variable(std::string_view name, std::string_view meaning) {
  return {name, meaning,
          [](std::string_view text, Settings& settings) {
            const Seconds given(parse_number(text, 1e-3, "a number of seconds above 0, such as 600"));
            settings.*Member = std::min(given, kLongestTimeout);
          },
          [](const Settings& settings) { return fmt::format("{:g}", (settings.*Member).count()); }};
}

constexpr std::string_view kNcclP2pEntry = "NCCL_P2P_DISABLE=";
constexpr std::array<std::string_view, 3> kLogLevels{"warn", "info", "debug"};
constexpr const char* kReportVariable = "WEFT_PRELOAD_REPORT";

constexpr std::array kVariables{
    seconds_variable<&Settings::timeout>("WEFT_TIMEOUT",
                                         "Seconds that start-up or a call may wait for a peer"),
    seconds_variable<&Settings::host_timeout>("WEFT_HOST_TIMEOUT",
                                              "Seconds of silence on every path before a host is lost"),
    Variable{"WEFT_ON_FAILURE", "After a failed CUDA call in PyTorch or Python: exit or raise",
             [](std::string_view text, Settings& settings) {
               const std::string word = to_lower(text);
               if (word != "exit" && word != "raise") fail(ErrorCode::invalid_argument, "exit or raise");
               settings.hold_streams = word == "exit";
             },
             [](const Settings& settings) { return std::string(settings.hold_streams ? "exit" : "raise"); }},
    Variable{"WEFT_REPRODUCIBLE", "1: the same bits whatever the size, algorithm, placement or device",
             [](std::string_view text, Settings& settings) { settings.reproducible = parse_switch(text); },
             [](const Settings& settings) { return std::string(settings.reproducible ? "1" : "0"); }},
    Variable{"WEFT_CHECK_NAN",
             "1: a reduction fails, and names the rank, if an input has a NaN or an infinity",
             [](std::string_view text, Settings& settings) { settings.check_nan = parse_switch(text); },
             [](const Settings& settings) { return std::string(settings.check_nan ? "1" : "0"); }},
    Variable{
        "WEFT_LOG", "warn; info adds domains, NICs and plans; debug adds every call",
        [](std::string_view text, Settings& settings) {
          const auto* level = std::ranges::find(kLogLevels, to_lower(text));
          if (level == kLogLevels.end()) fail(ErrorCode::invalid_argument, "warn, info or debug");
          settings.log = static_cast<LogLevel>(level - kLogLevels.begin());
        },
        [](const Settings& settings) { return std::string(kLogLevels[static_cast<int>(settings.log)]); }},
    text_variable<&Settings::algorithm>("WEFT_ALGORITHM",
                                        "Force an algorithm on the calls that it can serve"),
    text_variable<&Settings::host_id>("WEFT_HOST_ID", "Ranks with different values count as different hosts"),
    count_variable<&Settings::max_blocks>("WEFT_MAX_BLOCKS", "Most blocks in a CUDA kernel; 0: Weft chooses"),
    Variable{"WEFT_NCCL", "0: never use NCCL",
             [](std::string_view text, Settings& settings) { settings.nccl = parse_switch(text); },
             [](const Settings& settings) { return std::string(settings.nccl ? "1" : "0"); }},
    Variable{"WEFT_P2P", "0: never map a peer's GPU memory; NCCL_P2P_DISABLE=1 implies it",
             [](std::string_view text, Settings& settings) { settings.p2p &= parse_switch(text); },
             [](const Settings& settings) { return std::string(settings.p2p ? "1" : "0"); }},
    Variable{"WEFT_CHECKSUMS", "Which messages between hosts carry a CRC32C: tcp, all or off",
             [](std::string_view text, Settings& settings) {
               const std::string word = to_lower(text);
               if (word != "tcp" && word != "all" && word != "off")
                 fail(ErrorCode::invalid_argument, "tcp, all or off");
               settings.checksums = word;
             },
             [](const Settings& settings) { return settings.checksums; }},
    Variable{"WEFT_TCP_THREADS", "Threads that move a rank's large messages over TCP; 0: Weft chooses",
             [](std::string_view text, Settings& settings) {
               constexpr const char* kExpected = "a whole number from 0 to 64";
               settings.tcp_threads = parse_number(text, 0, kExpected);
               if (settings.tcp_threads > 64) fail(ErrorCode::invalid_argument, kExpected);
             },
             [](const Settings& settings) { return std::to_string(settings.tcp_threads); }},
    Variable{"WEFT_UCX_TCP", "1: UCX's own TCP, which lets anyone who can connect write to a rank's memory",
             [](std::string_view text, Settings& settings) { settings.ucx_tcp = parse_switch(text); },
             [](const Settings& settings) { return std::string(settings.ucx_tcp ? "1" : "0"); }},
    // The front ends read it themselves, so it is only checked and shown here.
    Variable{kReportVariable, "1: the MPI and NCCL front ends print which calls they took",
             [](std::string_view text, Settings&) { parse_switch(text); },
             [](const Settings&) {
               const char* const given = std::getenv(kReportVariable);
               return std::string(given ? given : "0");
             }},
    Variable{kTorchReplaceVariable, "PyTorch's backends that Weft stands in for: gloo, nccl or gloo,nccl",
             [](std::string_view text, Settings& settings) {
               if (!names_torch_backends(text)) fail(ErrorCode::invalid_argument, "gloo, nccl or gloo,nccl");
               settings.torch_replace = text;
             },
             [](const Settings& settings) { return settings.torch_replace; }},
    text_variable<&Settings::tuning>("WEFT_TUNING",
                                     "A table to follow in place of those that weft tune saved, or off"),
    text_variable<&Settings::catalogue>("WEFT_CATALOGUE", "Your additions to the hardware catalogue"),
    text_variable<&Settings::agent>("WEFT_AGENT",
                                    "The weft executable that ranks start as their agent, or off"),
    text_variable<&Settings::jobs_dir>("WEFT_JOBS_DIR", "Where jobs keep what weft status reads"),
    text_variable<&Settings::tls>("WEFT_TLS",
                                  "A folder with ca.pem, cert.pem and key.pem: TLS for the control plane"),
    Variable{kCoordinatorVariable, "Without a launcher: rank 0's host and a free port there",
             [](std::string_view text, Settings& settings) {
               parse_address(text.substr(0, text.find(',')));
               settings.coordinator = text;
             },
             [](const Settings& settings) { return settings.coordinator; }},
    Variable{kTokenVariable, "The job's secret; needed with WEFT_COORDINATOR",
             [](std::string_view text, Settings& settings) { settings.token = text; },
             [](const Settings& settings) { return std::string(settings.token.empty() ? "" : "(set)"); }},
    text_variable<&Settings::launcher>(kLauncherVariable, "Set by weft run: its socket"),
    count_variable<&Settings::rank>(kRankVariable,
                                    "Set by weft run, or with WEFT_COORDINATOR: this process's rank"),
    count_variable<&Settings::size>(kSizeVariable,
                                    "Set by weft run, or with WEFT_COORDINATOR: the number of ranks"),
    Variable{kReplacementVariable, "Set by weft run --respawn in a process that replaces a lost rank",
             [](std::string_view text, Settings& settings) {
               settings.replacement = parse_number(text, uint64_t{1}, "left to weft run");
             },
             [](const Settings& settings) {
               return settings.replacement == 0 ? "" : std::to_string(settings.replacement);
             }},
};

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      diagonal =
          std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])}));
    }
  }
  return row.back();
}

std::string warning_of_unknown(std::string_view name, std::string_view nearest) {
  constexpr size_t kPrefix = std::string_view("WEFT_").size();
  const bool is_near = edit_distance(name, nearest) <= std::clamp<size_t>((name.size() - kPrefix) / 3, 1, 3);
  return fmt::format("{} is not a setting; {}", printable(name),
                     is_near ? fmt::format("did you mean {}?", nearest) : "`weft info` lists them");
}

}  // namespace

std::span<const Variable> variables() { return kVariables; }

bool names_torch_backends(std::string_view list) {
  const std::string words = to_lower(list);
  const std::vector<std::string_view> names = split(words, ", \t");
  return !names.empty() &&
         std::ranges::all_of(names, [](std::string_view name) { return name == "gloo" || name == "nccl"; });
}

Settings parse_settings(const char* const* environment) {
  Settings settings;
  for (; *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    // NCCL reads it as a number in any base, and ignores anything else.
    if (entry.starts_with(kNcclP2pEntry))
      settings.p2p &= std::strtoll(*environment + kNcclP2pEntry.size(), nullptr, 0) != 1;
    if (!entry.starts_with("WEFT_")) continue;
    const std::string_view name = entry.substr(0, entry.find('='));
    // Job scripts saved on Windows leave a carriage return on every value.
    const std::string_view value = trim(entry.substr(std::min(entry.size(), name.size() + 1)));
    const Variable& nearest = *std::ranges::min_element(
        kVariables, {}, [&](const Variable& known) { return edit_distance(name, known.name); });
    if (nearest.name != name) {
      settings.warnings.push_back(warning_of_unknown(name, nearest.name));
    } else if (!value.empty()) {
      try {
        nearest.parse(value, settings);
      } catch (const Failure& expected) {
        fail(ErrorCode::invalid_argument, "{} is '{}', but must be {}", name, value, expected.what());
      }
    }
  }
  return settings;
}

const Settings& process_settings() {
  static const Settings settings = parse_settings(environ);
  return settings;
}

std::vector<std::string> take_setting_warnings() {
  static std::atomic_flag are_taken;
  return are_taken.test_and_set() ? std::vector<std::string>() : process_settings().warnings;
}

}  // namespace weft
