#include "runtime/api/arguments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "support/error.h"

namespace weft {
namespace {

constexpr size_t kLargestStruct = 4096;  // beyond it, a struct_size was never set
constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

struct ScaledSums {
  std::mutex mutex;
  std::unordered_map<weft_op, double> factors;
  weft_op last = 0;
};

// Never destroyed, so that the application's static destructors can use it.
ScaledSums& scaled_sums() {
  static auto* const all = new ScaledSums;
  return *all;
}

[[noreturn]] void fail_unknown_op(weft_op op) {
  fail(kInvalid, "{} is neither an operator nor a live handle from weft_op_create_scaled_sum", op);
}

}  // namespace

void read_struct(const void* given, const char* name, std::span<std::byte> current) {
  if (given == nullptr) fail(kInvalid, "{} is null", name);
  const size_t size = *static_cast<const size_t*>(given);
  if (size < sizeof size || size > kLargestStruct)
    fail(kInvalid, "{0}.struct_size is {1}; set it to sizeof({0})", name, size);
  const std::span bytes(static_cast<const std::byte*>(given), size);
  const size_t known = std::min(size, current.size());
  if (std::ranges::any_of(bytes.subspan(known), [](std::byte byte) { return byte != std::byte{}; }))
    fail(ErrorCode::unsupported, "{} sets a field that this version of Weft does not have", name);
  std::ranges::copy(bytes.first(known), current.begin());
}

weft_options read_options(const weft_options* options) {
  return options == nullptr ? weft_options{} : read_struct(options, "weft_options");
}

void write_info(std::span<const std::byte> current, size_t first_size, const char* name, void* info) {
  if (info == nullptr) fail(kInvalid, "info is null");
  const size_t size = *static_cast<const size_t*>(info);
  if (size < first_size || size > kLargestStruct)
    fail(kInvalid, "{0}.struct_size is {1}; set it to sizeof({0})", name, size);
  const std::span fields = std::span(static_cast<std::byte*>(info), size).subspan(sizeof size);
  std::ranges::fill(fields, std::byte{});
  std::ranges::copy(current.first(std::min(size, current.size())).subspan(sizeof size), fields.begin());
}

Settings settings_for(const weft_options& options, Settings settings) {
  if (!(options.timeout_seconds >= 0) || options.max_blocks < 0) {
    fail(kInvalid, "weft_options has timeout_seconds = {} and max_blocks = {}; neither may be negative",
         options.timeout_seconds, options.max_blocks);
  }
  if (options.timeout_seconds > 0)
    settings.timeout = std::min(Seconds(options.timeout_seconds), kLongestTimeout);
  if (options.reproducible != 0) settings.reproducible = options.reproducible > 0;
  if (options.hold_streams != 0) settings.hold_streams = options.hold_streams > 0;
  if (options.check_nan != 0) settings.check_nan = options.check_nan > 0;
  if (options.max_blocks > 0) settings.max_blocks = options.max_blocks;
  if (options.algorithm != nullptr) settings.algorithm = options.algorithm;
  return settings;
}

MemoryKind read_memory(weft_memory memory) {
  if (memory == WEFT_MEMORY_HOST) return MemoryKind::host;
  if (memory == WEFT_MEMORY_CUDA) return MemoryKind::gpu;
  fail(kInvalid, "{} is neither WEFT_MEMORY_HOST nor WEFT_MEMORY_CUDA", static_cast<int>(memory));
}

void read_op(Call& call, weft_op op) {
  Collective& collective = call.collective;
  if (op <= WEFT_BXOR) {
    collective.op = static_cast<ReduceOp>(op);
    if (is_bitwise(collective.op) && is_floating(collective.type)) {
      fail(kInvalid, "the bitwise operator {} needs an integer type, not {}", name_of(collective.op),
           name_of(collective.type));
    }
    return;
  }
  const std::scoped_lock lock(scaled_sums().mutex);
  const auto found = scaled_sums().factors.find(op);
  if (found == scaled_sums().factors.end()) fail_unknown_op(op);
  collective.op = ReduceOp::scaled_sum;
  call.factor = found->second;
  if (!is_floating(collective.type) &&
      !(std::trunc(call.factor) == call.factor && std::abs(call.factor) < 0x1p63)) {
    fail(kInvalid, "a scaled sum of {} needs a whole factor, not {}", name_of(collective.type), call.factor);
  }
}

void check_overlap(const Call& call, int rank, int ranks) {
  const Collective& collective = call.collective;
  const void* const in = call.in;
  const void* const out = call.out;
  const size_t in_bytes = collective.input_bytes(ranks);
  const size_t out_bytes = collective.output_bytes(ranks);
  if (collective.kind == CollectiveKind::all_to_all)
    fail(kInvalid, "the input at {} and the output at {} overlap; an all-to-all cannot run in place", in,
         out);
  if (collective.precision.widens)
    fail(kInvalid, "the input at {} and the wider output at {} overlap", in, out);
  const size_t my_part = rank * collective.bytes();
  if (call.in + (in_bytes > out_bytes ? my_part : 0) != call.out + (out_bytes > in_bytes ? my_part : 0)) {
    fail(kInvalid, "the input at {} and the output at {} overlap. In place, {}", in, out,
         has_part_per_rank(collective.kind) ? "the shorter must be this rank's part of the longer"
                                            : "they must be equal");
  }
}

weft_op create_scaled_sum(double factor) {
  constexpr weft_op kHandleBit = weft_op{1} << 31;  // leaves the low values to built-in operators
  ScaledSums& all = scaled_sums();
  const std::scoped_lock lock(all.mutex);
  while (!all.factors.emplace(++all.last | kHandleBit, factor).second) {
  }
  return all.last | kHandleBit;
}

void destroy_scaled_sum(weft_op op) {
  const std::scoped_lock lock(scaled_sums().mutex);
  if (scaled_sums().factors.erase(op) == 0)
    fail(kInvalid, "{} is not a live handle from weft_op_create_scaled_sum", op);
}

}  // namespace weft
