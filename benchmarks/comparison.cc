#include "benchmarks/comparison.h"

#include <algorithm>
#include <cstdio>

#include "support/error.h"
#include "support/units.h"
#include "tools/collective_names.h"

namespace weft::bench {

Sweep parse_sweep(std::span<char*> arguments, size_t first_bytes, size_t last_bytes) {
  using enum CollectiveKind;
  Sweep sweep{{all_reduce, all_gather, reduce_scatter}, DataType::float32, first_bytes, last_bytes};
  if (arguments.empty()) return sweep;
  if (arguments.size() >= 3) {
    sweep.first_bytes = parse_bytes(arguments[0]);
    sweep.last_bytes = parse_bytes(arguments[1]);
    sweep.factor = parse_bytes(arguments[2]);
  }
  if (arguments.size() < 3 || sweep.first_bytes == 0 || sweep.factor < 2) {
    fail(ErrorCode::invalid_argument,
         "the arguments are [FIRST LAST FACTOR [TYPE [COLLECTIVE...]]], such as 8 64M 2");
  }
  if (arguments.size() > 3) sweep.type = tools::parse_type(arguments[3]);
  if (arguments.size() > 4) sweep.kinds.clear();
  for (size_t index = 4; index < arguments.size(); ++index)
    sweep.kinds.push_back(tools::parse_benchmark(arguments[index]));
  for (const CollectiveKind kind : sweep.kinds) {
    if (kind == barrier || kind == gather || kind == scatter)
      fail(ErrorCode::invalid_argument, "{} is not compared here; weft bench times it",
           tools::command_name(kind));
  }
  return sweep;
}

Contender copy_yardstick(const Contender& beside, Copy copy) {
  return {.name = "copy",
          .in = beside.in,
          .out = beside.out,
          .capacity = beside.capacity,
          .call =
              [copy = std::move(copy)](const Workload& workload, const std::byte* in, std::byte* out,
                                       void* stream) {
                copy(out, in, std::min(workload.input_bytes(), workload.output_bytes()), stream);
              },
          .is_yardstick = true};
}

bool compare(Communicator& comm, Bed& bed, const Sweep& sweep, std::span<const Contender> contenders,
             const std::function<Method(size_t bytes)>& method_for) {
  if (comm.rank() == 0)
    fmt::print("# {}\ncollective,type,ranks,bytes,algorithm,contender,median_us,wrong\n", bed.describe());
  bool right = true;
  for (const CollectiveKind kind : sweep.kinds) {
    for (size_t bytes = sweep.first_bytes; bytes <= sweep.last_bytes; bytes *= sweep.factor) {
      const Collective call = sized({.kind = kind, .type = sweep.type}, bytes, comm.size());
      if (call.bytes() < sizeof(float)) continue;  // a peer may have no narrower type
      const std::vector<Measurement> results = measure(comm, bed, call, contenders, method_for(bytes));
      right &= std::ranges::none_of(results, &Measurement::wrong);
      const std::string algorithm = planned_algorithm(comm, bed.memory(), call);
      for (size_t index = 0; comm.rank() == 0 && index < results.size(); ++index) {
        fmt::print("{},{},{},{},{},{},{:.3f},{}\n", tools::command_name(kind), name_of(call.type),
                   comm.size(), call.whole_bytes(comm.size()), algorithm, contenders[index].name,
                   results[index].median_us, results[index].wrong);
      }
    }
  }
  std::fflush(stdout);
  return right;
}

Method host_method(size_t bytes) {
  const int calls = default_calls(bytes, 400) / 5;
  return {.warm_up_calls = std::min(calls, 10), .rounds = 5, .calls_per_round = calls};
}

Method gpu_method(size_t bytes) {
  return {.warm_up_calls = 2, .rounds = 7, .calls_per_round = default_calls(bytes, 100)};
}

int run_comparison(int argc, char** argv, bool (*comparison)(std::span<char*> arguments)) {
  try {
    return comparison({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return kComparisonFailed;
  }
}

}  // namespace weft::bench
