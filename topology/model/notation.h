#pragma once

// How the kernel and vendors' tools write rates, CPUs and bus ids.

#include <optional>
#include <string>
#include <string_view>

#include "topology/model/hardware.h"

namespace weft {

// The number that the text starts with, as in "16.0 GT/s", if it is positive and of a sane size.
std::optional<double> leading_rate(std::string_view text);

// "0-55,112-167", and back.
std::optional<CpuList> parse_cpu_list(std::string_view text);
std::string format_cpu_list(const CpuList& cpus);

// hwloc's and the kernel's masks: 32-bit hexadecimal words between commas, the highest first.
std::optional<CpuList> parse_cpu_mask(std::string_view text);

// "00000000:1B:00.0" gives "0000:1b:00.0". What is not a bus id is only put in lower case.
std::string normal_bus_id(std::string_view text);

}  // namespace weft
