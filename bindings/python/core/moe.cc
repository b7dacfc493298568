// The calls of weft/moe.h. weft.Communicator has allocated the routing's arrays, and the caller the others.
#include <weft/moe.h>

#include "handle.h"

namespace weft::python {
namespace {

class MoeArrays : public Arrays {
 public:
  MoeArrays(const Handle::Routing& given, size_t ranks, Array::Access access) {
    const auto& [options, rows_given, objects, sizes_given] = given;
    const auto& [top_k, experts, layout, alignment, capacity, expert_capacity, max_tokens] = options;
    const size_t local_experts = experts / ranks;
    const Array& places = all.emplace_back(objects[0], "the routing's places", access);
    tokens = places.size() / std::max(top_k, 1);
    rows = rows_given;
    sizes_ = Array(sizes_given, "the routing's sizes", access);
    sizes_->expect_size(WEFT_MOE_SIZES(ranks));
    routing = {.struct_size = sizeof routing,
               .tokens = tokens,
               .top_k = top_k,
               .experts = experts,
               .layout = layout,
               .alignment = alignment,
               .capacity = static_cast<size_t>(capacity),
               .expert_capacity = static_cast<size_t>(expert_capacity),
               .max_tokens = static_cast<size_t>(max_tokens),
               .places = static_cast<int64_t*>(places.data()),
               .counts = add<int32_t>(objects[1], "the routing's counts", access, local_experts),
               .offsets = add<int32_t>(objects[2], "the routing's offsets", access, local_experts + 1),
               .sizes = static_cast<int64_t*>(sizes_->data())};
  }

  weft_moe_routing routing{};
  size_t tokens;
  size_t rows;

 private:
  std::optional<Array> sizes_;
};

}  // namespace

void Handle::moe_route(const Routing& routing, nb::handle expert_ids, Stream stream) {
  MoeArrays arrays(routing, size_, Array::Access::write);
  const Array& ids = arrays.add(expert_ids, "expert_ids", Array::Access::read, arrays.all.front().size());
  prepare_for(arrays.all);
  issue(arrays.all, stream, false, [&](weft_comm* comm, void* place) {
    return weft_moe_route(comm, &arrays.routing, ids.data(), ids.dtype(), place);
  });
}

Handle::Outcome Handle::moe_dispatch(const Routing& routing, const std::array<nb::handle, 4>& given,
                                     size_t hidden, int cast, int max_blocks, Stream stream, bool async) {
  using enum Array::Access;
  MoeArrays arrays(routing, size_, read);
  const Array& tokens = arrays.add(given[0], "the array", read, arrays.tokens * hidden);
  const Array& rows = arrays.add(given[1], "out", write, arrays.rows * hidden);
  cast == 0 ? rows.expect_type_of(tokens) : rows.expect_fp8();
  const size_t scales = scales_for(hidden);
  const weft_moe_dispatch_args args{
      .struct_size = sizeof args,
      .tokens = tokens.data(),
      .rows = rows.data(),
      .hidden = hidden * tokens.width(),
      .dtype = tokens.dtype(),
      .cast = cast,
      .token_scales = arrays.add<float>(given[2], "scales", read, arrays.tokens * scales),
      .row_scales = arrays.add<float>(given[3], "out_scales", write, arrays.rows * scales),
      .max_blocks = max_blocks};
  return issue(arrays.all, stream, async, [&](weft_comm* comm, void* place) {
    return weft_moe_dispatch(comm, &arrays.routing, &args, place);
  });
}

Handle::Outcome Handle::moe_combine(const Routing& routing, const std::array<nb::handle, 3>& given,
                                    size_t hidden, int max_blocks, Stream stream, bool async) {
  using enum Array::Access;
  MoeArrays arrays(routing, size_, read);
  const Array& rows = arrays.add(given[0], "the array", read, arrays.rows * hidden);
  const Array& tokens = arrays.add(given[1], "out", write, arrays.tokens * hidden);
  tokens.expect_type_of(rows);
  const weft_moe_combine_args args{
      .struct_size = sizeof args,
      .rows = rows.data(),
      .tokens = tokens.data(),
      .hidden = hidden,
      .dtype = rows.dtype(),
      .weights = arrays.add<float>(given[2], "weights", read, arrays.all.front().size()),
      .max_blocks = max_blocks};
  return issue(arrays.all, stream, async, [&](weft_comm* comm, void* place) {
    return weft_moe_combine(comm, &arrays.routing, &args, place);
  });
}

}  // namespace weft::python
