#include "tools/bench/options.h"

#include "support/error.h"
#include "support/units.h"
#include "tools/bench/measure.h"
#include "tools/collective_names.h"

namespace weft::tools {

std::vector<size_t> sizes_of(const BenchOptions& options) {
  constexpr size_t kMostSizes = 1'000'000;
  size_t first = parse_bytes(options.min_bytes.empty() ? "8" : options.min_bytes);
  const size_t last = options.max_bytes.empty() ? std::max(first, 64 * kMiB) : parse_bytes(options.max_bytes);
  if (options.min_bytes.empty()) first = std::min(first, last);
  if (first > last)
    fail(ErrorCode::invalid_argument, "-b {} is above -e {}", options.min_bytes, options.max_bytes);
  // As in nccl-tests, a factor above 1 wins over a step, and a factor of 1 asks for steps.
  const double factor = options.factor.value_or(options.step_bytes ? 1 : 2);
  const size_t step = parse_bytes(options.step_bytes.value_or("1M"));
  if (factor == 1 && step == 0) fail(ErrorCode::invalid_argument, "-i must be at least 1 byte");

  std::vector<size_t> sizes{first};
  while (sizes.back() < last) {
    const size_t size = sizes.back();
    const double scaled = static_cast<double>(size) * factor;
    if (factor == 1 ? step > last - size : scaled >= static_cast<double>(last) + 1) break;
    if (sizes.size() == kMostSizes)
      fail(ErrorCode::invalid_argument, "that makes more than {} sizes; raise -i or -f", kMostSizes);
    sizes.push_back(factor == 1 ? size + step : std::max(size + 1, static_cast<size_t>(scaled)));
  }
  return sizes;
}

std::vector<Collective> variants_of(const BenchOptions& options) {
  const CollectiveKind kind = parse_benchmark(options.collective);
  if (options.in_place && (kind == CollectiveKind::all_to_all_v || kind == bench::kSendRecv))
    fail(ErrorCode::invalid_argument, "{} cannot run in place; leave out --in-place", command_name(kind));
  if (kind == CollectiveKind::barrier) return {{}};
  const std::vector<ReduceOp> ops = parse_operators(options.op);
  std::vector<Collective> variants;
  for (const DataType type : parse_types(options.type)) {
    for (const ReduceOp op : reduces(kind) ? ops : std::vector{ReduceOp::sum}) {
      if (is_bitwise(op) && (is_floating(type) || !options.rival.empty())) continue;
      for (const std::string& wire : options.wires)
        variants.push_back(with_wire(
            {.root = has_root(kind) ? options.root : 0, .kind = kind, .type = type, .op = op}, wire));
    }
  }
  if (variants.empty() && !options.rival.empty())
    fail(ErrorCode::invalid_argument, "NCCL has no -o {}", options.op);
  if (variants.empty())
    fail(ErrorCode::invalid_argument, "-o {} needs an integer type, such as -d int32", options.op);
  return variants;
}

std::vector<Collective> calls_of(const std::vector<Collective>& variants, const std::vector<size_t>& sizes,
                                 int ranks) {
  std::vector<Collective> calls;
  for (const Collective& variant : variants) {
    for (const size_t bytes : sizes) {
      const Collective call = bench::sized(variant, bytes, ranks);
      const bool rounded_away = call.count == 0 && bytes > 0 && call.kind != CollectiveKind::barrier;
      if (!rounded_away && (calls.empty() || calls.back() != call)) calls.push_back(call);
    }
  }
  if (calls.empty())
    fail(ErrorCode::invalid_argument, "{} holds no whole element for each rank; raise -e",
         format_bytes(sizes.back()));
  return calls;
}

}  // namespace weft::tools
