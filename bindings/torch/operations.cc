// Each of PyTorch's operations, as calls of the C API.
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <cstdlib>

#include "backend.h"
#include "elements.h"
#include "sparse.h"

namespace weft::pytorch {
namespace {

using c10d::OpType;
using Counts = std::vector<size_t>;

template <class T>
const T& only(const std::vector<T>& list) {
  TORCH_CHECK_VALUE(list.size() == 1, "Weft takes one tensor, or one list, from each rank, not ",
                    list.size());
  return list.front();
}

void expect_length(const char* what, size_t actual, size_t expected) {
  TORCH_CHECK_VALUE(actual == expected, what, " has ", actual, " entries, but must have ", expected);
}

// `whole` is to be `ranks` times `part`.
void expect_fit(const at::Tensor& whole, const at::Tensor& part, int ranks) {
  TORCH_CHECK_TYPE(whole.scalar_type() == part.scalar_type(), "input and output must have one type, not ",
                   whole.scalar_type(), " and ", part.scalar_type());
  TORCH_CHECK_VALUE(whole.numel() == part.numel() * ranks, "a tensor of ", whole.numel(), " elements is not ",
                    ranks, " times one of ", part.numel());
}

Counts counts_of(const Tensors& parts) {
  Counts counts;
  for (const at::Tensor& part : parts) counts.push_back(Span(part).count);
  return counts;
}

bool are_even(const Counts& counts) {
  return std::ranges::count(counts, counts.front()) == std::ssize(counts);
}

// Splits count rows. Without them, the rows are divided evenly.
Counts counts_of(const at::Tensor& tensor, Backend::Splits splits, int ranks) {
  const int64_t rows = tensor.dim() == 0 ? 1 : tensor.size(0);
  if (splits.empty()) splits.assign(ranks, rows / ranks);
  expect_length("a list of splits", splits.size(), ranks);
  Counts counts;
  int64_t left = rows;
  for (const int64_t split : splits) {
    if (left >= 0) left = split < 0 ? -1 : left - split;
    counts.push_back(split * (rows == 0 ? 0 : Span(tensor).count / rows));
  }
  TORCH_CHECK_VALUE(left == 0, "the splits ", at::IntArrayRef(splits), " do not divide ", rows, " rows");
  return counts;
}

// `in`, or a copy if it overlaps `out` otherwise than Weft allows: that is, with `out` at `offset` bytes from
// it.
at::Tensor apart(Call& call, const at::Tensor& in, const at::Tensor& out, std::optional<int64_t> offset) {
  const int64_t distance =
      reinterpret_cast<intptr_t>(out.data_ptr()) - reinterpret_cast<intptr_t>(in.data_ptr());
  const bool overlap =
      distance < static_cast<int64_t>(in.nbytes()) && -distance < static_cast<int64_t>(out.nbytes());
  return overlap && distance != offset ? call.keep(in.clone()) : in;
}

void add_all_reduce(Call& call, const at::Tensor& tensor, const c10d::ReduceOp& op) {
  const Reduction reduction(op, tensor.scalar_type());
  const Span in(reduction.input(call, tensor));
  const Span out(reduction.output(call, tensor));
  call.add([=](weft_comm* comm, void* stream) {
    return weft_all_reduce(comm, in.data, out.data, in.count, in.dtype, reduction.op(), stream);
  });
}

// `output` is undefined except on the root.
void add_reduce(Call& call, const at::Tensor& output, const at::Tensor& input, const c10d::ReduceOp& op,
                int root) {
  const Reduction reduction(op, input.scalar_type());
  at::Tensor staged = reduction.input(call, input);
  void* out = nullptr;
  if (output.defined()) {
    expect_fit(output, input, 1);
    const at::Tensor target = reduction.output(call, output);
    staged = apart(call, staged, target, 0);
    out = target.data_ptr();
  }
  call.add([=, in = Span(staged)](weft_comm* comm, void* stream) {
    return weft_reduce(comm, in.data, out, in.count, in.dtype, reduction.op(), root, stream);
  });
}

// `target` is from Call::output.
void add_all_gather(Call& call, const at::Tensor& target, const at::Tensor& input, int rank, int ranks) {
  expect_fit(target, input, ranks);
  const Span in(apart(call, call.input(input), target, -static_cast<int64_t>(rank * input.nbytes())));
  call.add([in, out = target.data_ptr()](weft_comm* comm, void* stream) {
    return weft_all_gather(comm, in.data, out, in.count, in.dtype, stream);
  });
}

void add_all_gather(Call& call, const Tensors& outputs, const at::Tensor& input, int rank, int ranks) {
  expect_length("the list of outputs", outputs.size(), ranks);
  expect_fit(outputs[rank], input, 1);
  const at::Tensor target = call.output(outputs);
  const Counts counts = counts_of(outputs);
  if (are_even(counts)) return add_all_gather(call, target, input, rank, ranks);
  call.add([counts, in = Span(call.input(input)), out = target.data_ptr()](weft_comm* comm, void* stream) {
    return weft_all_gather_v(comm, in.data, out, counts.data(), nullptr, in.dtype, stream);
  });
}

void add_reduce_scatter(Call& call, const at::Tensor& output, const at::Tensor& input,
                        const c10d::ReduceOp& op, int rank, int ranks) {
  expect_fit(input, output, ranks);
  const Reduction reduction(op, input.scalar_type());
  const at::Tensor target = reduction.output(call, output);
  const Span in(
      apart(call, reduction.input(call, input), target, static_cast<int64_t>(rank * target.nbytes())));
  call.add([=, out = Span(target)](weft_comm* comm, void* stream) {
    return weft_reduce_scatter(comm, in.data, out.data, out.count, out.dtype, reduction.op(), stream);
  });
}

// `target` is from Call::output, and undefined except on the root.
void add_gather(Call& call, const at::Tensor& target, const at::Tensor& input, int root, int ranks) {
  at::Tensor staged = call.input(input);
  if (target.defined()) {
    expect_fit(target, input, ranks);
    staged = apart(call, staged, target, -static_cast<int64_t>(root * input.nbytes()));
  }
  call.add([root, in = Span(staged), out = target.defined() ? target.data_ptr() : nullptr](weft_comm* comm,
                                                                                           void* stream) {
    return weft_gather(comm, in.data, out, in.count, in.dtype, root, stream);
  });
}

void add_all_to_all_v(Call& call, const Span& out, const Counts& out_counts, const Span& in,
                      const Counts& in_counts) {
  call.add([=](weft_comm* comm, void* stream) {
    return weft_all_to_all_v(comm, in.data, in_counts.data(), nullptr, out.data, out_counts.data(), nullptr,
                             in.dtype, stream);
  });
}

// On CUDA, tags are ignored, as NCCL ignores them.
void add_transfer(Call& call, weft_direction direction, const at::Tensor& staged, int peer, int tag) {
  const at::Tensor claimed = call.claim(staged, direction);
  if (!claimed.is_cpu()) return call.add(Span(claimed).transfer(direction, peer));
  direction == WEFT_SEND ? call.send({peer, tag, claimed}) : call.receive({peer, tag, claimed});
}

}  // namespace

Backend::Result Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  return run(OpType::ALLREDUCE, "weft:all_reduce", manner_of(options), [&](Call& call) {
    if (only(tensors).is_sparse())
      return add_sparse_all_reduce(call, *group_, size_, only(tensors), options.reduceOp);
    add_all_reduce(call, only(tensors), options.reduceOp);
  });
}

Backend::Result Backend::allreduce_coalesced(Tensors& tensors,
                                             const c10d::AllreduceCoalescedOptions& options) {
  return run(OpType::ALLREDUCE_COALESCED, "weft:all_reduce", manner_of(options), [&](Call& call) {
    for (const at::Tensor& tensor : tensors) add_all_reduce(call, tensor, options.reduceOp);
  });
}

Backend::Result Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  return run(OpType::REDUCE, "weft:reduce", manner_of(options), [&](Call& call) {
    const at::Tensor& tensor = only(tensors);
    const int root = static_cast<int>(options.rootRank);
    if (rank_ != root) call.add_result(tensor);
    add_reduce(call, rank_ == root ? tensor : at::Tensor(), tensor, options.reduceOp, root);
  });
}

Backend::Result Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  return run(OpType::BROADCAST, "weft:broadcast", manner_of(options), [&](Call& call) {
    const at::Tensor& tensor = only(tensors);
    const int root = static_cast<int>(options.rootRank);
    if (rank_ == root) call.add_result(tensor);
    const Span span(rank_ == root ? call.input(tensor) : call.output(tensor));
    call.add([=](weft_comm* comm, void* stream) {
      return weft_broadcast(comm, span.data, span.count, span.dtype, root, stream);
    });
  });
}

Backend::Result Backend::allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  return run(OpType::ALLGATHER, "weft:all_gather", manner_of(options),
             [&](Call& call) { add_all_gather(call, only(outputs), only(inputs), rank_, size_); });
}

Backend::Result Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                         const c10d::AllgatherOptions& options) {
  return run(OpType::_ALLGATHER_BASE, "weft:all_gather", manner_of(options),
             [&](Call& call) { add_all_gather(call, call.output(output), input, rank_, size_); });
}

// outputs[rank][index]
Backend::Result Backend::allgather_coalesced(Lists& outputs, Tensors& inputs,
                                             const c10d::AllgatherOptions& options) {
  return run(OpType::ALLGATHER_COALESCED, "weft:all_gather", manner_of(options), [&](Call& call) {
    for (const Tensors& list : outputs) expect_length("a rank's list of outputs", list.size(), inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      Tensors column;
      for (const Tensors& list : outputs) column.push_back(list[index]);
      add_all_gather(call, column, inputs[index], rank_, size_);
    }
  });
}

Backend::Result Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                         const c10d::AllgatherOptions& options) {
  return run(OpType::COALESCED, "weft:all_gather", manner_of(options), [&](Call& call) {
    expect_length("the list of outputs", outputs.size(), inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index)
      add_all_gather(call, call.output(outputs[index]), inputs[index], rank_, size_);
  });
}

Backend::Result Backend::reduce_scatter(Tensors& outputs, Lists& inputs,
                                        const c10d::ReduceScatterOptions& options) {
  return run(OpType::REDUCE_SCATTER, "weft:reduce_scatter", manner_of(options), [&](Call& call) {
    const Tensors& parts = only(inputs);
    expect_length("the list of inputs", parts.size(), size_);
    expect_fit(parts[rank_], only(outputs), 1);
    if (are_even(counts_of(parts)))
      return add_reduce_scatter(call, only(outputs), call.input(parts), options.reduceOp, rank_, size_);
    for (int root = 0; root < size_; ++root)
      add_reduce(call, root == rank_ ? only(outputs) : at::Tensor(), parts[root], options.reduceOp, root);
  });
}

Backend::Result Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                              const c10d::ReduceScatterOptions& options) {
  return run(OpType::_REDUCE_SCATTER_BASE, "weft:reduce_scatter", manner_of(options),
             [&](Call& call) { add_reduce_scatter(call, output, input, options.reduceOp, rank_, size_); });
}

Backend::Result Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                         const c10d::ReduceScatterOptions& options) {
  return run(OpType::COALESCED, "weft:reduce_scatter", manner_of(options), [&](Call& call) {
    expect_length("the list of outputs", outputs.size(), inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index)
      add_reduce_scatter(call, outputs[index], inputs[index], options.reduceOp, rank_, size_);
  });
}

Backend::Result Backend::gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  return run(OpType::GATHER, "weft:gather", manner_of(options), [&](Call& call) {
    const int root = static_cast<int>(options.rootRank);
    if (rank_ != root) return add_gather(call, {}, only(inputs), root, size_);
    for (const at::Tensor& output : only(outputs)) expect_fit(output, only(inputs), 1);
    add_gather(call, call.output(only(outputs)), only(inputs), root, size_);
  });
}

Backend::Result Backend::gather_single(at::Tensor& output, at::Tensor& input,
                                       const c10d::GatherOptions& options) {
  return run(OpType::GATHER, "weft:gather", manner_of(options), [&](Call& call) {
    const int root = static_cast<int>(options.rootRank);
    add_gather(call, rank_ == root ? call.output(output) : at::Tensor(), input, root, size_);
  });
}

Backend::Result Backend::scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) {
  return run(OpType::SCATTER, "weft:scatter", manner_of(options), [&](Call& call) {
    const int root = static_cast<int>(options.rootRank);
    const void* in = nullptr;
    if (rank_ == root) {
      expect_length("the list of inputs", only(inputs).size(), size_);
      for (const at::Tensor& input : only(inputs)) expect_fit(input, only(outputs), 1);
      in = call.input(only(inputs)).data_ptr();
    }
    call.add([=, out = Span(call.output(only(outputs)))](weft_comm* comm, void* stream) {
      return weft_scatter(comm, in, out.data, out.count, out.dtype, root, stream);
    });
  });
}

Backend::Result Backend::alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits,
                                       Splits& input_splits, const c10d::AllToAllOptions& options) {
  return run(OpType::ALLTOALL_BASE, "weft:all_to_all", manner_of(options), [&](Call& call) {
    TORCH_CHECK_TYPE(output.scalar_type() == input.scalar_type(), "input and output must have one type");
    const at::Tensor target = call.output(output);
    const Span out(target);
    const Span in(apart(call, call.input(input), target, std::nullopt));
    const Counts in_counts = counts_of(input, input_splits, size_);
    const Counts out_counts = counts_of(output, output_splits, size_);
    if (!input_splits.empty() || !output_splits.empty())
      return add_all_to_all_v(call, out, out_counts, in, in_counts);
    expect_fit(output, input, 1);
    call.add([in, out, count = in_counts.front()](weft_comm* comm, void* stream) {
      return weft_all_to_all(comm, in.data, out.data, count, in.dtype, stream);
    });
  });
}

Backend::Result Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  return run(OpType::ALLTOALL, "weft:all_to_all", manner_of(options), [&](Call& call) {
    expect_length("the list of outputs", outputs.size(), size_);
    expect_length("the list of inputs", inputs.size(), size_);
    expect_fit(outputs[rank_], inputs[rank_], 1);
    const Span in(call.input(inputs));
    const Span out(call.output(outputs));
    add_all_to_all_v(call, out, counts_of(outputs), in, counts_of(inputs));
  });
}

Backend::Result Backend::send(Tensors& tensors, int peer, int tag) {
  return run(OpType::SEND, "weft:send", {.async = true}, [&](Call& call) {
    add_transfer(call, WEFT_SEND, call.input(only(tensors)), peer, tag);
    call.add_result(only(tensors));
  });
}

Backend::Result Backend::recv(Tensors& tensors, int peer, int tag) {
  return run(OpType::RECV, "weft:recv", {.async = true}, [&](Call& call) {
    TORCH_CHECK_VALUE(peer >= 0 && peer < size_, "a group of ", size_, " has no rank ", peer);
    add_transfer(call, WEFT_RECV, call.output(only(tensors)), peer, tag);
  });
}

Backend::Result Backend::recvAnysource(Tensors& tensors, int tag) {
  return run(OpType::RECVANYSOURCE, "weft:recvAnySource", {.async = true}, [&](Call& call) {
    TORCH_CHECK_NOT_IMPLEMENTED(only(tensors).is_cpu(),
                                "only a CPU tensor can be received from any rank: name the source");
    TORCH_CHECK_VALUE(size_ > 1, "a group of 1 has no other rank to receive from");
    add_transfer(call, WEFT_RECV, call.output(only(tensors)), kAnySource, tag);
  });
}

c10::DeviceIndex Backend::device_for_barrier(const c10d::BarrierOptions& options) const {
  if (options_.role == Role::gloo) return kUnprepared;
  if (cuda_device_ != kUnprepared) return cuda_device_;
  // Merely to ask for a GPU would keep forked children from using one.
  if ((options.device_ids.empty() && options_.role != Role::nccl) || !at::hasCUDA()) return kUnprepared;
  if (!options.device_ids.empty()) return static_cast<c10::DeviceIndex>(options.device_ids.front());
  // NCCL's programs wait in a barrier while two other ranks make the group's first send, which needs all of
  // them. NCCL too guesses the GPU from the rank, unless the program has chosen one.
  const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
  const c10::DeviceIndex current = cuda.getDevice().index();
  const char* const local_rank = std::getenv("LOCAL_RANK");
  const long place =
      local_rank != nullptr ? std::strtol(local_rank, nullptr, 10) : group_->global_rank(rank_);
  return current != 0 ? current : static_cast<c10::DeviceIndex>(std::max(place, 0L) % cuda.deviceCount());
}

// As NCCL's, once the group has a GPU: it comes behind the current stream's work and the group's collectives.
Backend::Result Backend::barrier(const c10d::BarrierOptions& options) {
  const c10::DeviceIndex device = device_for_barrier(options);
  Result work = run(OpType::BARRIER, "weft:barrier",
                    {options.asyncOp || device != kUnprepared, options.timeout}, [&](Call& call) {
                      if (device != kUnprepared) call.use_device({c10::kCUDA, device});
                      call.add(weft_barrier);
                    });
  if (work && !options.asyncOp) work->wait(kNoTimeout);
  return work;
}

}  // namespace weft::pytorch
