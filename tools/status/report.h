#pragma once

#include <array>
#include <string>

#include "launcher/job_state.h"

namespace weft::tools {

inline constexpr std::array kConditionNames{"running", "stopped", "ended", "unreachable", "silent"};

// Verdicts, what is slow, who is in which call, and what each communicator and NIC carries.
std::string status_text(const launcher::JobRecord& record);
std::string status_json(const launcher::JobRecord& record);
// In Prometheus's text format, without timestamps, as node_exporter reads it.
std::string status_prometheus(const launcher::JobRecord& record);
// At most so many lines of at most so many characters, with the worst first.
std::vector<std::string> status_screen(const launcher::JobRecord& record, size_t rows, size_t columns);
// The recorded calls in the Trace Event Format, which Perfetto opens.
std::string status_trace(const launcher::JobRecord& record);

// "running, 12 s after its start, with 4 ranks"
std::string describe_state(const launcher::JobRecord& record);
// Where a rank stands: "in host call 7, all_reduce(count=4, int32, sum)".
std::string describe_position(const launcher::Process& process, const launcher::Member& member);

}  // namespace weft::tools
