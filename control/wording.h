// Findings in words. No innocent rank is called "rank N", unless nothing tells which side is wrong.
#pragma once

#include <functional>

#include "control/finding.h"

namespace weft::control {

// What the reader knows things by.
struct Names {
  std::function<std::string(int)> process;            // "rank 3 (pid 4711 on node12)"
  std::function<std::string(uint64_t)> communicator;  // by describe_communicator
};

std::string word(const Finding& finding, const Names& names);

// With `name` for the WEFT_TIMEOUT that messages speak of, where the program has set another.
std::string with_timeout_name(std::string text, std::string_view name);

// "all_reduce(count=4, int32, sum) for int32[2, 2] at train.py:12"
std::string with_label(const std::string& what, const std::string& label);

std::string_view name_of(Cause cause);
std::string_view name_of(Side side);
// "communicator 'rows'", or for one without a name "communicator 3f2a9c01".
std::string describe_communicator(uint64_t id, std::string_view name);

}  // namespace weft::control
