#include "fused.h"

#include <weft/device.h>
#include <weft/fused.h>

#include "elements.h"

namespace weft::pytorch {

void add_reduction(Call& call, int parts, const at::Tensor& output, const at::Tensor& input,
                   const c10d::ReduceOp& op, bool scatters, int wire, const MaybeTensor& feedback) {
  TORCH_CHECK_TYPE(input.is_floating_point(), "this takes floating-point tensors, not ", input.scalar_type());
  const bool widens = output.scalar_type() == at::kFloat && input.element_size() < output.element_size();
  TORCH_CHECK_TYPE(widens || output.scalar_type() == input.scalar_type(), "a sum of ", input.scalar_type(),
                   " cannot go to a tensor of ", output.scalar_type());
  TORCH_CHECK_VALUE(input.numel() == output.numel() * parts, "a tensor of ", input.numel(),
                    " elements is not ", parts, " times one of ", output.numel());
  TORCH_CHECK_VALUE(!feedback || (feedback->scalar_type() == at::kFloat && is_packed(*feedback) &&
                                  feedback->numel() == input.numel()),
                    "the feedback must be a contiguous float32 tensor with as many elements as the input");
  const Reduction reduction(op, input.scalar_type());
  const Span in(reduction.input(call, input));
  const Span out(call.output(output));
  const weft_reduce_args args{.struct_size = sizeof args,
                              .in = in.data,
                              .out = out.data,
                              .count = out.count,
                              .dtype = in.dtype,
                              .op = reduction.op(),
                              .wide_output = widens,
                              .wire = wire,
                              .feedback = feedback ? call.input(*feedback).data_ptr<float>() : nullptr};
  // The reduction keeps a scaled sum's handle.
  call.add([args, reduction, scatters](weft_comm* comm, void* stream) {
    return (scatters ? weft_reduce_scatter_ex : weft_all_reduce_ex)(comm, &args, stream);
  });
}

void add_norm(Call& call, const Tensors& outputs, const at::Tensor& input, const MaybeTensor& residual,
              const at::Tensor& weight, double epsilon, bool adds_one) {
  const Span in(call.input(input));
  const weft_rms_norm_args args{
      .struct_size = sizeof args,
      .in = in.data,
      .residual = residual ? call.input(*residual).data_ptr() : nullptr,
      .weight = call.input(weight).data_ptr(),
      .normed = call.output(outputs.at(0)).data_ptr(),
      .new_residual = call.output(outputs.at(1)).data_ptr(),
      .tokens = in.count / weight.numel(),
      .hidden = static_cast<size_t>(weight.numel()),
      .dtype = in.dtype,
      .epsilon = static_cast<float>(epsilon),
      .adds_one = adds_one,
      .scales = outputs.size() > 2 ? call.output(outputs[2]).data_ptr<float>() : nullptr};
  call.add([args](weft_comm* comm, void* stream) { return weft_all_reduce_rms_norm(comm, &args, stream); });
}

std::pair<int, Tensors> allocate_with_peers(Group& group, int64_t bytes, c10::Device device) {
  void* mine = nullptr;
  group.check(weft_alloc(group.comm().get(), std::max<int64_t>(bytes, 1),
                         device.is_cuda() ? WEFT_MEMORY_CUDA : WEFT_MEMORY_HOST, &mine));
  const std::shared_ptr<void> owner(mine, weft_free);
  weft_peer_buffer buffer{.struct_size = sizeof buffer};
  group.check(weft_get_peer_buffer(group.comm().get(), mine, &buffer));
  TORCH_CHECK_VALUE(std::cmp_less_equal(bytes, buffer.bytes), "this rank asked for ", bytes,
                    " bytes, but another for ", buffer.bytes);
  Tensors parts;
  // PyTorch would otherwise take a peer's part for memory of that peer's GPU.
  for (void* const part : std::span(buffer.parts, buffer.size)) {
    parts.push_back(at::for_blob(part, {bytes})
                        .deleter([owner](void* /*part*/) {})
                        .options(at::dtype(at::kByte).device(device))
                        .target_device(device)
                        .make_tensor());
  }
  return {buffer.rank, std::move(parts)};
}

}  // namespace weft::pytorch
