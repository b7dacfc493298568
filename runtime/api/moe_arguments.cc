#include "runtime/api/moe_arguments.h"

#include "collectives/kernel_limits.h"
#include "runtime/api/arrays.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/units.h"

namespace weft {
namespace {

using moe::Dispatch;
static_assert(4 + 2 * Dispatch::kMaxFields <= Arrays::kMostArrays);

moe::Shape read_shape(const weft_moe_routing& given, int ranks) {
  if (given.experts <= 0 || given.experts % ranks != 0) {
    fail(ErrorCode::invalid_argument, "{} experts cannot be divided evenly among {} ranks", given.experts,
         ranks);
  }
  moe::Shape shape{.ranks = ranks};
  shape.top_k = in_range("top_k", given.top_k, 1, kMaxTopK);
  shape.local_experts =
      in_range("the number of a rank's experts", given.experts / ranks, 1, moe::kMaxLocalExperts);
  shape.layout = static_cast<moe::Layout>(in_range("the layout", given.layout, 0, WEFT_MOE_BY_RANK));
  shape.alignment = std::max(in_range("the alignment", given.alignment, 0, 1 << 16), 1);
  shape.capacity = in_range("the capacity", given.capacity, 0, INT_MAX);
  shape.expert_capacity =
      in_range("expert_capacity", given.expert_capacity, 0, INT_MAX / shape.local_experts);
  shape.max_tokens = in_range("max_tokens", given.max_tokens, 0, INT_MAX / ranks / shape.top_k);
  if (shape.layout == moe::Layout::by_rank && (shape.alignment > 1 || shape.expert_capacity > 0))
    fail(ErrorCode::invalid_argument, "the layout by rank has neither an alignment nor an expert_capacity");
  if (shape.expert_capacity > 0 && (shape.alignment > 1 || shape.capacity > 0))
    fail(ErrorCode::invalid_argument, "expert_capacity takes the place of the capacity and the alignment");
  return shape;
}

moe::Routing read_routing(const weft_moe_routing& given, int ranks, bool is_written, Arrays& arrays) {
  moe::Routing routing{.shape = read_shape(given, ranks)};
  const moe::Shape& shape = routing.shape;
  routing.tokens = in_range("the number of tokens", given.tokens, 0,
                            shape.max_tokens > 0 ? shape.max_tokens : INT_MAX / ranks / shape.top_k);
  const auto take = [&]<class T>(const char* role, T* array, size_t count) {
    return arrays.take(role, array, count * sizeof(T), sizeof(T) == 4 ? DataType::int32 : DataType::int64,
                       is_written);
  };
  routing.places = take("places", given.places, given.tokens * shape.top_k);
  routing.counts = take("counts", given.counts, shape.local_experts);
  routing.offsets = take("offsets", given.offsets, shape.bins());
  if (given.source_counts != nullptr && is_written)
    routing.source_counts = take("source_counts", given.source_counts, size_t{1} * ranks * shape.bins());
  routing.rows = shape.stated_rows();
  if (routing.rows > 0) return routing;
  check_buffer("sizes", routing.sizes = given.sizes, WEFT_MOE_SIZES(ranks) * sizeof(int64_t),
               DataType::int64);
  for (size_t index = 0; !is_written && index < WEFT_MOE_SIZES(ranks); ++index)
    in_range("a number in `sizes`, which weft_moe_route fills,", given.sizes[index], 0, INT_MAX);
  if (!is_written) routing.rows = static_cast<int>(given.sizes[0]);
  return routing;
}

moe::Call start_call(const weft_moe_routing* routing, std::optional<int> max_blocks, int ranks,
                     Arrays& arrays) {
  const auto given = read_struct(routing, "weft_moe_routing");
  // Only a routing has no arguments of its own, and writes the arrays.
  return {.routing = read_routing(given, ranks, !max_blocks, arrays),
          .max_blocks = in_range("max_blocks", max_blocks.value_or(given.max_blocks), 0, INT_MAX)};
}

Checksum checksum_of(const moe::Shape& shape) {
  Checksum sum;
  for (const int value : {shape.top_k, shape.local_experts, static_cast<int>(shape.layout), shape.alignment,
                          shape.capacity, shape.expert_capacity, shape.max_tokens})
    sum.add(value);
  return sum;
}

Collective signature_of(CollectiveKind kind, size_t count, DataType type, const Checksum& options) {
  return {.count = count, .root = static_cast<int32_t>(options.top_bits(32)), .kind = kind, .type = type};
}

void check_token_bytes(const char* what, size_t bytes) {
  if (bytes > kMaxTokenBytes)
    fail(ErrorCode::invalid_argument, "{} {} bytes, but the limit is {}", what, bytes, kMaxTokenBytes);
}

}  // namespace

moe::Call read_moe_route(const weft_moe_routing* routing, const void* ids, weft_dtype id_type, int ranks) {
  if (id_type != WEFT_INT32 && id_type != WEFT_INT64)
    fail(ErrorCode::invalid_argument, "the ids of experts must be int32 or int64");
  const auto type = static_cast<DataType>(id_type);
  Arrays arrays;
  moe::Call call = start_call(routing, std::nullopt, ranks, arrays);
  const moe::Shape& shape = call.routing.shape;
  ids = arrays.take("expert_ids", ids, size_of(type) * call.routing.tokens * shape.top_k, type, false);
  call.step = moe::Route{static_cast<const std::byte*>(ids), static_cast<int>(size_of(type))};
  call.signature =
      signature_of(CollectiveKind::moe_route, shape.experts(), DataType::uint8, checksum_of(shape));
  return call;
}

moe::Call read_moe_dispatch(const weft_moe_routing* routing, const weft_moe_dispatch_args* args, int ranks) {
  const auto given = read_struct(args, "weft_moe_dispatch_args");
  Arrays arrays;
  moe::Call call = start_call(routing, given.max_blocks, ranks, arrays);
  const moe::Shape& shape = call.routing.shape;
  const size_t hidden = in_range("the hidden size", given.hidden, 1, kMaxTokenBytes);
  Dispatch& dispatch = call.step.emplace<Dispatch>();
  dispatch.cast = static_cast<moe::Cast>(in_range("the cast", given.cast, 0, WEFT_MOE_FP8_POWER_OF_TWO));
  const bool casts = dispatch.cast != moe::Cast::none;
  dispatch.type = casts ? read_row_type(given.dtype) : read_type(given.dtype);

  Checksum options = checksum_of(shape);
  options.add(given.cast);
  const auto add = [&](const char* in_role, const void* in, size_t in_bytes, const char* out_role, void* out,
                       size_t bytes, DataType type) {
    check_token_bytes("a token has", dispatch.record_bytes + bytes);
    dispatch.add(arrays.take(in_role, in, in_bytes * call.routing.tokens, type, false), in_bytes,
                 arrays.take(out_role, out, bytes * call.routing.rows,
                             bytes < in_bytes ? DataType::uint8 : type, true),
                 bytes);
    options.add(bytes);
  };
  dispatch.add(call.routing.places, shape.top_k * sizeof(moe::Place), nullptr,
               shape.width() * sizeof(moe::Place));
  const size_t token_bytes = hidden * size_of(dispatch.type);
  add("tokens", given.tokens, token_bytes, "rows", given.rows, casts ? hidden : token_bytes, dispatch.type);

  // A rank without tokens or rows may have no scales either, so an 8-bit float always has them.
  const size_t scale_bytes = divide_up(hidden, moe::kValuesOfAScale) * sizeof(float);
  if (casts || (is_floating(dispatch.type) && size_of(dispatch.type) == 1)) {
    add("token_scales", given.token_scales, casts ? 0 : scale_bytes, "row_scales", given.row_scales,
        scale_bytes, DataType::float32);
  } else if (given.token_scales != nullptr || given.row_scales != nullptr) {
    fail(ErrorCode::invalid_argument, "only 8-bit floats have scales, and not {}", name_of(dispatch.type));
  }
  const int extras = in_range("extra_count", given.extra_count, 0, WEFT_MOE_MAX_EXTRAS);
  if (extras > 0 && given.extras == nullptr) fail(ErrorCode::invalid_argument, "the list of extras is null");
  for (const weft_moe_extra& extra : std::span(given.extras, extras)) {
    const size_t bytes = in_range("the size of an extra", extra.bytes, 1, kMaxTokenBytes);
    add("extra's tokens", extra.tokens, bytes, "extra's rows", extra.rows, bytes, DataType::uint8);
  }
  call.signature = signature_of(CollectiveKind::moe_dispatch, hidden, dispatch.type, options);
  return call;
}

moe::Call read_moe_combine(const weft_moe_routing* routing, const weft_moe_combine_args* args, int ranks) {
  const auto given = read_struct(args, "weft_moe_combine_args");
  Arrays arrays;
  moe::Call call = start_call(routing, given.max_blocks, ranks, arrays);
  const moe::Shape& shape = call.routing.shape;
  const DataType type = read_row_type(given.dtype);
  const uint32_t hidden = in_range("the hidden size", given.hidden, 1, kMaxTokenBytes);
  const size_t row_bytes = hidden * size_of(type);
  check_token_bytes("a token's rows have", row_bytes * shape.width());
  if (given.weights != nullptr && shape.layout == moe::Layout::by_rank)
    fail(ErrorCode::invalid_argument,
         "in the layout by rank, the caller applies the weights before the combine");
  const size_t weight_bytes = given.weights ? sizeof(float) * call.routing.tokens * shape.top_k : 0;
  call.step = moe::Combine{static_cast<const std::byte*>(
                               arrays.take("rows", given.rows, row_bytes * call.routing.rows, type, false)),
                           static_cast<std::byte*>(arrays.take("tokens", given.tokens,
                                                               row_bytes * call.routing.tokens, type, true)),
                           arrays.take("weights", given.weights, weight_bytes, DataType::float32, false),
                           hidden, type};
  call.signature = signature_of(CollectiveKind::moe_combine, hidden, type, checksum_of(shape));
  return call;
}

}  // namespace weft
