#include "runtime/api/fused_arguments.h"

#include "collectives/wire.h"
#include "runtime/api/arrays.h"

namespace weft {

Call read_reduction(CollectiveKind kind, const weft_reduce_args* args, int rank, int ranks) {
  const auto given = read_struct(args, "weft_reduce_args");
  Call call = read_call(kind, given.count, given.dtype, given.op, 0, ranks);
  Collective& collective = call.collective;
  const auto wire = static_cast<Wire>(in_range("the wire format", given.wire, 0, WEFT_WIRE_INT8));
  const bool widens = in_range("wide_output", given.wide_output, 0, 1) != 0;
  if ((widens || wire != Wire::plain) && !can_convert(collective)) {
    fail(ErrorCode::invalid_argument,
         "{} is for sums and averages of float32 and the narrower floats, and not for {} of {}",
         widens ? "a wider output" : "a wire format", name_of(collective.op), name_of(collective.type));
  }
  if (given.feedback != nullptr && wire == Wire::plain)
    fail(ErrorCode::invalid_argument, "error feedback needs a wire format");
  collective.precision.wire = wire;
  collective.precision.widens = widens && is_narrow_float(collective.type);
  attach_buffers(call, given.in, given.out, rank, ranks);
  if (given.feedback == nullptr) return call;

  Arrays arrays;
  arrays.take("input", call.in, collective.input_bytes(ranks), collective.type, false);
  arrays.take("output", call.out, collective.output_bytes(ranks), collective.type, false);
  const size_t elements = collective.input_bytes(ranks) / size_of(collective.type);
  call.feedback = arrays.take("feedback", given.feedback, elements * sizeof(float), DataType::float32, true);
  return call;
}

NormCall read_norm(const weft_rms_norm_args* args) {
  constexpr int kMostHidden = 1 << 30;
  const auto given = read_struct(args, "weft_rms_norm_args");
  const DataType type = read_row_type(given.dtype);
  Norm norm{.hidden = in_range("the hidden size", given.hidden, 1, kMostHidden),
            .epsilon = given.epsilon,
            .adds_one = given.adds_one != 0};
  norm.tokens = in_range("the number of tokens", given.tokens, 0, INT_MAX / norm.scales_of_a_row() / 2);
  if (!(given.epsilon >= 0))
    fail(ErrorCode::invalid_argument, "epsilon is {}, but must be 0 or more", given.epsilon);

  const size_t count = given.tokens * given.hidden;
  const size_t bytes = count * size_of(type);
  const bool casts = given.scales != nullptr;
  Arrays arrays;
  const auto take = [&](const char* role, const void* array, bool is_written) {
    return arrays.take(role, static_cast<std::byte*>(const_cast<void*>(array)), bytes, type, is_written);
  };
  norm.new_residual = take("new_residual", given.new_residual, true);
  norm.normed = arrays.take("normed", static_cast<std::byte*>(given.normed), casts ? count : bytes,
                            casts ? DataType::uint8 : type, true);
  const std::byte* const in =
      given.in == given.normed && !casts ? norm.normed : take("input", given.in, false);
  if (given.residual != nullptr)
    norm.residual =
        given.residual == given.new_residual ? norm.new_residual : take("residual", given.residual, false);
  norm.weight = arrays.take("weight", static_cast<const std::byte*>(given.weight),
                            given.hidden * size_of(type), type, false);
  if (casts) {
    norm.scales = arrays.take("scales", given.scales, given.tokens * norm.scales_of_a_row() * sizeof(float),
                              DataType::float32, true);
  }
  const Collective signature{.count = count,
                             .root = norm.hidden,
                             .kind = CollectiveKind::all_reduce,
                             .type = type,
                             .precision = {.is_exact = true}};
  return {{signature, in, casts ? nullptr : norm.normed}, norm};
}

}  // namespace weft
