// The calls of weft/fused.h, and the peers' buffers of weft/device.h.
#include <weft/device.h>
#include <weft/fused.h>

#include "handle.h"

namespace weft::python {

Handle::Outcome Handle::reduce(bool scatters, const std::array<nb::handle, 3>& given, weft_op op,
                               std::optional<double> scale, int wire, Stream stream, bool async) {
  using enum Array::Access;
  const auto& [given_in, given_out, given_feedback] = given;
  const bool in_place = !scatters && given_out.is_none();
  Arrays arrays;
  const Array& in = arrays.add(given_in, "the array", in_place ? write : read);
  const Array& out = in_place ? in : arrays.add(given_out, "out", write);
  in.expect_reducible();
  const bool widens =
      out.dtype() == WEFT_FLOAT32 && in.dtype() >= WEFT_FLOAT16 && in.item_bytes() < sizeof(float);
  if (!widens) out.expect_type_of(in);
  scatters ? in.expect_size(out.size() * size_) : out.expect_size(in.size());
  std::optional<ScaledSum> scaled;
  const weft_reduce_args args{.struct_size = sizeof args,
                              .in = in.data(),
                              .out = out.data(),
                              .count = out.size(),
                              .dtype = in.dtype(),
                              .op = with_scale(op, scale, scaled),
                              .wide_output = widens,
                              .wire = wire,
                              .feedback = arrays.add<float>(given_feedback, "feedback", write, in.size())};
  prepare_for(arrays.all);
  return issue(arrays.all, stream, async, [&](weft_comm* comm, void* place) {
    return (scatters ? weft_reduce_scatter_ex : weft_all_reduce_ex)(comm, &args, place);
  });
}

Handle::Outcome Handle::all_reduce_rms_norm(const std::array<nb::handle, 6>& given, float epsilon,
                                            bool adds_one, Stream stream, bool async) {
  using enum Array::Access;
  const auto& [given_in, given_residual, given_weight, given_out, given_new_residual, given_scales] = given;
  Arrays arrays;
  const Array& in = arrays.add(given_in, "the array", read);
  const auto like_input = [&](nb::handle object, const char* role, Array::Access access) {
    const Array& array = arrays.add(object, role, access, in.size());
    array.expect_type_of(in);
    return array.data();
  };
  const Array& weight = arrays.add(given_weight, "weight", read);
  weight.expect_type_of(in);
  const size_t hidden = in.last_extent();
  weight.expect_size(hidden);
  const size_t tokens = in.size() / std::max<size_t>(hidden, 1);
  const Array& out = arrays.add(given_out, "out", write, in.size());
  given_scales.is_none() ? out.expect_type_of(in) : out.expect_fp8();
  const weft_rms_norm_args args{
      .struct_size = sizeof args,
      .in = in.data(),
      .residual = given_residual.is_none() ? nullptr : like_input(given_residual, "residual", read),
      .weight = weight.data(),
      .normed = out.data(),
      .new_residual = like_input(given_new_residual, "residual_out", write),
      .tokens = tokens,
      .hidden = hidden,
      .dtype = in.dtype(),
      .epsilon = epsilon,
      .adds_one = adds_one,
      .scales = arrays.add<float>(given_scales, "out_scales", write, tokens * scales_for(hidden))};
  prepare_for(arrays.all);
  return issue(arrays.all, stream, async,
               [&](weft_comm* comm, void* place) { return weft_all_reduce_rms_norm(comm, &args, place); });
}

// Each view keeps `owner`, which keeps the mapping.
std::pair<int, std::vector<Bytes>> Handle::peer_buffers(nb::handle object, nb::handle owner) const {
  const Array array(object, "the array", Array::Access::write);
  weft_peer_buffer buffer{.struct_size = sizeof buffer};
  check(weft_get_peer_buffer(share().get(), array.data(), &buffer));
  if (array.size() * array.item_bytes() > buffer.bytes)
    refuse("the array is longer than the " + std::to_string(buffer.bytes) +
           " bytes that every rank has there");
  std::vector<Bytes> views;
  for (void* const part : std::span(buffer.parts, buffer.size)) {
    views.push_back(bytes_at(static_cast<std::byte*>(part) + buffer.offset, array.size() * array.item_bytes(),
                             owner, array.device()));
  }
  return {buffer.rank, std::move(views)};
}

}  // namespace weft::python
