// CUDA is reached through c10's device-generic streams and events, so this builds against any PyTorch.
#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <map>

#include "call.h"
#include "group.h"

namespace weft::pytorch {

// A call on CUDA tensors, by NCCL's rules: waiting for it makes the current stream wait, not the CPU.
class CudaWork final : public c10d::Work {
 public:
  // Enqueues the call behind what is on the current stream: there, or on `side`.
  CudaWork(int rank, std::shared_ptr<Group> group, Call call, std::optional<c10::Stream> side);
  ~CudaWork() override;

  bool isCompleted() override { return end_.query(); }
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override { return group_->failure(); }
  // With a timeout, and in a barrier, the CPU waits too.
  bool wait(std::chrono::milliseconds timeout) override;
  void synchronize() override;
  void blockCurrentStream() override { synchronize(); }
  void abort() override { group_->abort(); }
  Tensors result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  void release_buffers(bool origin_has_waited) noexcept;

  std::shared_ptr<Group> group_;
  const char* title_;
  std::string label_;
  c10::Stream origin_;
  c10::Stream stream_;
  c10::Event end_{c10::kCUDA};  // recorded only on a side stream
  Tensors results_;
  Tensors buffers_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

// Collectives share one side stream. A send or a receive must not queue behind one that waits for another
// peer, nor behind its own opposite, so each direction of each pair has its own, and batches have one more.
class SideStreams {
 public:
  c10::Stream stream_for(const Call& call);

 private:
  std::mutex mutex_;
  std::map<std::pair<int, int>, c10::Stream> streams_;
};

}  // namespace weft::pytorch
