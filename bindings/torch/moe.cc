#include "moe.h"

#include "elements.h"

namespace weft::pytorch {
namespace {

weft_moe_routing read_routing(Call& call, const Routing& routing) {
  const auto& [top_k, experts, layout, alignment, capacity, expert_capacity, max_tokens] = routing.options;
  const auto& [places, counts, offsets, source_counts, sizes] = routing.tensors;
  for (const at::Tensor& tensor : routing.tensors)
    TORCH_CHECK_VALUE(is_packed(tensor), "a routing's tensors must be contiguous");
  return {.struct_size = sizeof(weft_moe_routing),
          .tokens = static_cast<size_t>(places.size(0)),
          .top_k = top_k,
          .experts = experts,
          .layout = layout,
          .alignment = alignment,
          .capacity = static_cast<size_t>(capacity),
          .expert_capacity = static_cast<size_t>(expert_capacity),
          .max_tokens = static_cast<size_t>(max_tokens),
          .places = call.input(places).data_ptr<int64_t>(),
          .counts = call.input(counts).data_ptr<int32_t>(),
          .offsets = call.input(offsets).data_ptr<int32_t>(),
          .source_counts = call.input(source_counts).data_ptr<int32_t>(),
          .sizes = sizes.is_cpu() ? sizes.data_ptr<int64_t>() : nullptr};
}

}  // namespace

void add_route(Call& call, const Routing& given, const at::Tensor& expert_ids, int max_blocks) {
  const Span ids(call.input(expert_ids));
  weft_moe_routing routing = read_routing(call, given);
  routing.max_blocks = max_blocks;
  call.add([routing, ids](weft_comm* comm, void* stream) {
    return weft_moe_route(comm, &routing, ids.data, ids.dtype, stream);
  });
}

void add_dispatch(Call& call, const Routing& given, const Tensors& tokens, const Tensors& rows, int cast,
                  int max_blocks) {
  auto from = tokens.begin();
  auto to = rows.begin();
  const Span values(call.input(*from));
  weft_moe_dispatch_args args{.struct_size = sizeof args,
                              .tokens = values.data,
                              .rows = call.output(*to++).data_ptr(),
                              .hidden = (from++)->size(1) * values.width,
                              .dtype = values.dtype,
                              .cast = cast,
                              .max_blocks = max_blocks};
  const bool has_scales = values.dtype == WEFT_FLOAT8_E4M3 || values.dtype == WEFT_FLOAT8_E5M2;
  if (has_scales) args.token_scales = call.input(*from++).data_ptr<float>();
  if (has_scales || cast != 0) args.row_scales = call.output(*to++).data_ptr<float>();
  std::vector<weft_moe_extra> extras;
  for (; from != tokens.end(); ++from, ++to) {
    extras.push_back({call.input(*from).data_ptr(), call.output(*to).data_ptr(),
                      static_cast<size_t>(from->size(1) * from->element_size())});
  }
  call.add([routing = read_routing(call, given), args, extras](weft_comm* comm, void* stream) mutable {
    args.extras = extras.data();
    args.extra_count = static_cast<int>(extras.size());
    return weft_moe_dispatch(comm, &routing, &args, stream);
  });
}

void add_combine(Call& call, const Routing& given, const at::Tensor& rows, const MaybeTensor& weights,
                 const at::Tensor& tokens, int max_blocks) {
  const Span values(call.input(rows));
  const weft_moe_combine_args args{.struct_size = sizeof args,
                                   .rows = values.data,
                                   .tokens = call.output(tokens).data_ptr(),
                                   .hidden = static_cast<size_t>(rows.size(1)),
                                   .dtype = values.dtype,
                                   .weights = weights ? call.input(*weights).data_ptr<float>() : nullptr,
                                   .max_blocks = max_blocks};
  call.add([routing = read_routing(call, given), args](weft_comm* comm, void* stream) {
    return weft_moe_combine(comm, &routing, &args, stream);
  });
}

}  // namespace weft::pytorch
