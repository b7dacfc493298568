#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/model/topology.h"

namespace weft {

// Something that an operator can put right.
struct Warning {
  std::string kind;  // "port-down"; docs/topology.md lists them
  std::vector<std::string> hosts;
  std::string device;
  std::string message;  // what is wrong and what to check; it does not repeat the hosts

  // What a picture marks, beside the hosts. The first two hold only in what check_host_type() returns.
  std::vector<int> devices;  // as Hardware numbers them
  std::optional<int> bridge;
  std::vector<int> switches;
};

// Like hosts with the same fault share one warning.
std::vector<Warning> find_warnings(const Topology& topology);

// "node[01-04]: mlx5_3 is down; ...", on one line that is safe to print.
std::string to_string(const Warning& warning);

}  // namespace weft
