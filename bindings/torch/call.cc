#include "call.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "elements.h"
#include "python_line.h"

namespace weft::pytorch {
namespace {

void expect_one_type(at::TensorList parts) {
  TORCH_CHECK_VALUE(!parts.empty(), "the list of tensors is empty");
  for (const at::Tensor& part : parts) {
    TORCH_CHECK_VALUE(part.scalar_type() == parts[0].scalar_type(), "one list has tensors of ",
                      parts[0].scalar_type(), " and of ", part.scalar_type());
  }
}

// `staged` is contiguous. An expanded tensor has one place for many elements, which must then be equal.
void copy_out(at::Tensor target, const at::Tensor& staged) {
  at::Tensor kept = staged;
  for (int64_t axis = 0; axis < target.dim(); ++axis) {
    if (target.stride(axis) != 0 || target.size(axis) <= 1 || target.numel() == 0) continue;
    target = target.narrow(axis, 0, 1);
    kept = kept.narrow(axis, 0, 1);
  }
  if (!kept.is_same(staged)) {
    const auto bytes_of = [](const at::Tensor& tensor) { return tensor.unsqueeze(-1).view(at::kByte); };
    at::_assert_async(bytes_of(staged).eq(bytes_of(kept)).all(),
                      "the output is an expanded tensor, but its result differs along an expanded dimension; "
                      "give the call a contiguous one");
  }
  target.copy_(kept);
}

}  // namespace

bool is_packed(const at::Tensor& tensor) {
  return tensor.is_contiguous() && reinterpret_cast<uintptr_t>(tensor.data_ptr()) % tensor.itemsize() == 0;
}

void Call::use_device(c10::Device device) {
  TORCH_CHECK_VALUE(device.is_cpu() || device.is_cuda(), "Weft takes CPU and CUDA tensors, not ", device);
  if (device.is_cpu()) device = c10::kCPU;
  TORCH_CHECK_VALUE(device_.value_or(device) == device, "one call has tensors on ", this->device(),
                    " and on ", device);
  device_ = device;
}

void Call::admit(const at::Tensor& tensor) {
  TORCH_CHECK_VALUE(tensor.layout() == at::kStrided, "this operation takes dense tensors, not ",
                    tensor.layout(), " ones");
  use_device(tensor.device());
  keep(tensor);
}

at::Tensor Call::input(const at::Tensor& tensor, at::ScalarType type) {
  admit(tensor);
  inputs_.push_back(tensor);
  if (is_packed(tensor) && tensor.scalar_type() == type) return tensor;
  return keep(at::empty(tensor.sizes(), tensor.options().dtype(type)).copy_(tensor));
}

at::Tensor Call::input(at::TensorList parts) {
  expect_one_type(parts);
  Tensors flat;
  for (const at::Tensor& part : parts) flat.push_back(input(part).view(-1));
  return keep(at::cat(flat));
}

at::Tensor Call::output(const at::Tensor& tensor, at::ScalarType type) {
  admit(tensor);
  add_result(tensor);
  if (is_packed(tensor) && tensor.scalar_type() == type) return tensor;
  const at::Tensor staged = at::empty(tensor.sizes(), tensor.options().dtype(type));
  on_finish([=] { copy_out(tensor, staged); });
  return keep(staged);
}

at::Tensor Call::output(at::TensorList parts) {
  expect_one_type(parts);
  int64_t total = 0;
  for (const at::Tensor& part : parts) {
    admit(part);
    add_result(part);
    total += part.numel();
  }
  const at::Tensor staged = at::empty({total}, parts[0].options());
  on_finish([staged, targets = parts.vec()] {
    int64_t offset = 0;
    for (const at::Tensor& target : targets) {
      copy_out(target, staged.narrow(0, offset, target.numel()).view(target.sizes()));
      offset += target.numel();
    }
  });
  return keep(staged);
}

bool Call::Ranges::overlap(uintptr_t begin, uintptr_t end) const {
  const auto next = begin_by_end_.upper_bound(begin);
  return next != begin_by_end_.end() && next->second < end;
}

void Call::Ranges::add(uintptr_t begin, uintptr_t end) {
  for (auto next = begin_by_end_.upper_bound(begin); next != begin_by_end_.end() && next->second < end;
       next = begin_by_end_.erase(next)) {
    begin = std::min(begin, next->second);
    end = std::max(end, next->first);
  }
  begin_by_end_.emplace(end, begin);
}

at::Tensor Call::claim(const at::Tensor& tensor, weft_direction direction) {
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data_ptr());
  const uintptr_t end = begin + tensor.nbytes();
  if (begin == end) return tensor;
  if (!received_.overlap(begin, end) && (direction == WEFT_SEND || !sent_.overlap(begin, end))) {
    (direction == WEFT_SEND ? sent_ : received_).add(begin, end);
    return tensor;
  }
  const at::Tensor stand_in = tensor.clone();
  if (direction == WEFT_RECV) on_finish([=] { tensor.copy_(stand_in); });
  return keep(stand_in);
}

void Call::send(const Message& message) {
  const at::Tensor& tensor = keep(message.tensor);
  headers_.push_front({message.tag, tensor.numel(), static_cast<int64_t>(tensor.scalar_type())});
  add(headers_.front().transfer(WEFT_SEND, message.peer));
  add(Span(tensor).transfer(WEFT_SEND, message.peer));
}

void Call::note_origin() {
  if (!operands().empty()) {
    const at::Tensor& first = operands().front();
    label_.add_shape(c10::getDtypeNames(first.scalar_type()).first, first.sizes());
  }
  add_python_line(label_);
}

void Call::for_each_step(const std::function<void(const Step&)>& issue) const {
  weft_set_call_label(label());
  const auto unlabel = c10::make_scope_exit([] { weft_set_call_label(nullptr); });
  for (const Step& step : steps_) issue(step);
  if (transfers_.empty()) return;
  issue([&](weft_comm* comm, void* stream) {
    return weft_exchange(comm, transfers_.data(), transfers_.size(), stream);
  });
}

void Call::finish() {
  // As Weft's own writes, these are no business of autograd's, on whichever thread they run.
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (const std::function<void()>& action : std::exchange(epilogue_, {})) action();
}

}  // namespace weft::pytorch
