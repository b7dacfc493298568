#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <weft/weft.h>

#include <forward_list>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "call_label.h"
#include "message.h"

namespace weft::pytorch {

using Tensors = std::vector<at::Tensor>;
using MaybeTensor = std::optional<at::Tensor>;

// Whether Weft can use its memory as it is.
bool is_packed(const at::Tensor& tensor);

// What one PyTorch operation, or a coalesced batch of them, asks of Weft: calls of the C API, which host and
// CUDA works then issue each in their own way, and the copies around them.
class Call {
 public:
  using Step = std::function<weft_status(weft_comm* comm, void* stream)>;

  // The title is for the profiler.
  Call(c10d::OpType type, const char* title) : type_(type), title_(title) {}

  // These give contiguous, aligned tensors: the caller's own where that will do, or else temporary ones. An
  // input is copied now, and an output by `finish`. A list is laid end to end.
  at::Tensor input(const at::Tensor& tensor) { return input(tensor, tensor.scalar_type()); }
  at::Tensor input(const at::Tensor& tensor, at::ScalarType type);
  at::Tensor input(at::TensorList parts);
  at::Tensor output(const at::Tensor& tensor) { return output(tensor, tensor.scalar_type()); }
  at::Tensor output(const at::Tensor& tensor, at::ScalarType type);
  at::Tensor output(at::TensorList parts);
  // Makes a tensor that this rank does not write a result all the same, as a root's in a broadcast.
  void add_result(const at::Tensor& tensor) { results_.push_back(tensor); }

  // For a transfer, of what `input` or `output` has given. PyTorch's pipelines put one tensor into several
  // transfers of a batch, which Weft allows only for sends, so this may give a stand-in.
  at::Tensor claim(const at::Tensor& tensor, weft_direction direction);

  void use_device(c10::Device device);
  // A batch gets the longest that its operations have.
  void use_timeout(std::chrono::milliseconds timeout) { timeout_ = std::max(timeout_, timeout); }
  void add(Step step) { steps_.push_back(std::move(step)); }
  // All of a call's transfers are under way at once.
  void add(const weft_transfer& transfer) { transfers_.push_back(transfer); }
  // The same for CPU tensors. The group's TagMatcher takes the receives.
  void send(const Message& message);
  void receive(Message message) { receives_.push_back(std::move(message)); }
  void on_finish(std::function<void()> action) { epilogue_.push_back(std::move(action)); }
  at::Tensor keep(at::Tensor tensor) { return buffers_.emplace_back(std::move(tensor)); }

  // Once it is described, on the thread that makes it.
  void note_origin();
  const char* label() const { return label_.c_str(); }

  // Gives `issue` each step, in order.
  void for_each_step(const std::function<void(const Step&)>& issue) const;
  // Once the steps have run or, on a stream, behind them.
  void finish();
  // The tensors that must outlive the steps.
  Tensors take_buffers() { return std::exchange(buffers_, {}); }

  c10d::OpType type() const { return type_; }
  const char* title() const { return title_; }
  c10::Device device() const { return device_.value_or(c10::kCPU); }
  // Zero if it has none of its own.
  std::chrono::milliseconds timeout() const { return timeout_; }
  bool has_timeout() const { return timeout_.count() > 0; }
  bool has_collectives() const { return !steps_.empty(); }
  const std::vector<weft_transfer>& transfers() const { return transfers_; }
  const std::vector<Message>& receives() const { return receives_; }
  const Tensors& results() const { return results_; }
  // What the profiler shows the shapes of.
  const Tensors& operands() const { return inputs_.empty() ? results_ : inputs_; }
  void forget_inputs() { inputs_.clear(); }

 private:
  // Ranges of addresses. Those that overlap are joined.
  class Ranges {
   public:
    bool overlap(uintptr_t begin, uintptr_t end) const;
    void add(uintptr_t begin, uintptr_t end);

   private:
    std::map<uintptr_t, uintptr_t> begin_by_end_;
  };

  void admit(const at::Tensor& tensor);

  c10d::OpType type_;
  const char* title_;
  std::optional<c10::Device> device_;
  std::chrono::milliseconds timeout_{};
  std::vector<Step> steps_;
  std::vector<weft_transfer> transfers_;
  std::forward_list<Header> headers_;  // of the sends
  std::vector<Message> receives_;
  std::vector<std::function<void()>> epilogue_;
  CallLabel label_;
  Ranges sent_;
  Ranges received_;
  Tensors inputs_;
  Tensors results_;
  Tensors buffers_;
};

}  // namespace weft::pytorch
