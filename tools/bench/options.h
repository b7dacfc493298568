// The command line of `weft bench`, and the calls that it names. What is wrong with it throws
// ErrorCode::invalid_argument.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collectives/collective.h"
#include "tools/moe_options.h"

namespace weft::tools {

struct BenchOptions {
  std::string collective;
  std::string min_bytes;
  std::string max_bytes;
  std::optional<std::string> step_bytes;
  std::optional<double> factor;
  std::string type = "float32";
  std::string op = "sum";
  int root = 0;
  int calls = 0;
  int warm_up_calls = 5;
  int graph_launches = 0;
  int checks = 1;
  std::optional<int> gpus;  // in this process
  std::string device;       // empty: -g decides
  std::string buffers = "ordinary";
  bool in_place = false;
  std::vector<std::string> algorithms;
  std::vector<std::string> wires{"plain"};
  std::string rival;
  std::string format = "text";
  std::optional<std::string> html;
  MoeOptions moe;
};

// Of the whole buffer, rising.
std::vector<size_t> sizes_of(const BenchOptions& options);

// Every combination that the options name, without a size.
std::vector<Collective> variants_of(const BenchOptions& options);

// Each variant at each size that holds a whole element for each rank.
std::vector<Collective> calls_of(const std::vector<Collective>& variants, const std::vector<size_t>& sizes,
                                 int ranks);

}  // namespace weft::tools
