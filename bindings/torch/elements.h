// PyTorch's types and operators, in Weft's terms.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <weft/weft.hpp>

#include "call.h"

namespace weft::pytorch {

// A contiguous tensor. A type that Weft does not know is bytes, and a complex number is two reals.
struct Span {
  explicit Span(const at::Tensor& tensor);

  weft_transfer transfer(weft_direction direction, int peer) const {
    return {direction, peer, data, count, dtype};
  }

  void* data;
  weft_dtype dtype;
  size_t width;  // Weft's elements in one of the tensor's
  size_t count;
};

// How tensors of one type are reduced.
class Reduction {
 public:
  Reduction(const c10d::ReduceOp& op, at::ScalarType type);

  weft_op op() const { return scaled_ ? *scaled_ : op_; }
  // As those of Call, in a type that Weft reduces. An input has been multiplied by a factor that is a tensor.
  at::Tensor input(Call& call, const at::Tensor& tensor) const;
  at::Tensor output(Call& call, const at::Tensor& tensor) const { return call.output(tensor, type_); }

 private:
  at::ScalarType type_;
  weft_op op_ = WEFT_SUM;
  std::shared_ptr<ScaledSum> scaled_;
  at::Tensor factor_;
};

}  // namespace weft::pytorch
