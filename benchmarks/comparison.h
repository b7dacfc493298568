#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tools/bench/measure.h"

namespace weft::bench {

struct Sweep {
  std::vector<CollectiveKind> kinds;
  DataType type = DataType::float32;
  size_t first_bytes = 0;
  size_t last_bytes = 0;
  size_t factor = 2;
};

// Reads [FIRST LAST FACTOR [TYPE [COLLECTIVE...]]] over the given sizes. By default: float32, and all-reduce,
// all-gather and reduce-scatter.
Sweep parse_sweep(std::span<char*> arguments, size_t first_bytes, size_t last_bytes);

// A plain copy between another contender's buffers, of as many bytes as the shorter of them holds.
using Copy = std::function<void(std::byte* to, const std::byte* from, size_t bytes, void* stream)>;
Contender copy_yardstick(const Contender& beside, Copy copy);

// Times the contenders in turns, and prints the CSV that report.py reads. Returns false if any result was
// wrong.
bool compare(Communicator& comm, Bed& bed, const Sweep& sweep, std::span<const Contender> contenders,
             const std::function<Method(size_t bytes)>& method_for);

Method host_method(size_t bytes);
Method gpu_method(size_t bytes);

// Returns the exit status: 1 for a wrong result, and kComparisonFailed after printing an error.
inline constexpr int kComparisonFailed = 2;
int run_comparison(int argc, char** argv, bool (*comparison)(std::span<char*> arguments));

}  // namespace weft::bench
