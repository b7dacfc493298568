#include "cuda_work.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "polling.h"

namespace weft::pytorch {
namespace {

c10::impl::VirtualGuardImpl cuda() { return {c10::kCUDA}; }

}  // namespace

CudaWork::CudaWork(int rank, std::shared_ptr<Group> group, Call call, std::optional<c10::Stream> side)
    : Work(rank, call.type(), call.title(), call.operands()),
      group_(std::move(group)),
      title_(call.title()),
      label_(call.label()),
      origin_(cuda().getStream(call.device())),
      stream_(side.value_or(origin_)),
      results_(call.results()),
      buffers_(call.take_buffers()) {
  const c10::StreamGuard on_stream(stream_);
  if (side) {
    c10::Event inputs_ready(c10::kCUDA);
    inputs_ready.record(origin_);
    inputs_ready.block(stream_);
  }
  try {
    void* const handle = stream_.native_handle();
    call.for_each_step([&](const Call::Step& step) { group_->check(step(group_->comm().get(), handle)); });
    call.finish();
  } catch (...) {
    release_buffers(false);
    throw;
  }
  if (side) end_.record(stream_);
  finish();  // ends the profiler's range
}

CudaWork::~CudaWork() { release_buffers(false); }

// The allocator hands freed memory straight back to the stream that it came from. Telling it of the side
// stream delays reuse and raises the peak, so that is only for when the origin has not waited.
void CudaWork::release_buffers(bool origin_has_waited) noexcept {
  std::unique_lock lock(mutex_);
  const Tensors buffers = std::exchange(buffers_, {});
  lock.unlock();
  if (origin_has_waited || stream_ == origin_) return;
  try {
    for (const at::Tensor& buffer : buffers)
      cuda().recordDataPtrOnStream(buffer.storage().data_ptr(), stream_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): CUDA has failed or shut down, so nothing runs any more
  }
}

void CudaWork::synchronize() {
  const c10::Stream current = cuda().getStream(stream_.device());
  end_.block(current);
  release_buffers(current == origin_);
  Work::synchronize();
}

bool CudaWork::wait(std::chrono::milliseconds timeout) {
  synchronize();
  if (!end_.was_marked_for_recording()) return true;
  if (timeout != kNoTimeout) {
    if (!comes_true([&] { return isCompleted(); }, timeout))
      group_->give_up_waiting(title_, label_.c_str(), timeout);
  } else if (opType_ == c10d::OpType::BARRIER) {
    end_.synchronize();
  }
  group_->throw_if_failed();
  return true;
}

// It is complete at once, and passes the call's place on the stream to whoever waits for it or follows it.
c10::intrusive_ptr<c10::ivalue::Future> CudaWork::getFuture() {
  if (opType_ == c10d::OpType::BARRIER) wait(kNoTimeout);
  const std::scoped_lock lock(mutex_);
  if (future_) return future_;
  future_ =
      c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::vector{stream_.device()});
  const c10::StreamGuard on_stream(stream_);
  future_->markCompleted(results_);
  return future_;
}

c10::Stream SideStreams::stream_for(const Call& call) {
  constexpr std::pair kCollectives{0, 0};
  constexpr std::pair kBatches{0, 1};
  const std::vector<weft_transfer>& transfers = call.transfers();
  const std::pair<int, int> key = call.has_collectives() ? kCollectives
                                  : transfers.size() != 1
                                      ? kBatches
                                      : std::pair<int, int>(transfers[0].direction, transfers[0].peer);
  const std::scoped_lock lock(mutex_);
  if (const auto found = streams_.find(key); found != streams_.end()) return found->second;
  // A peer spins until these blocks are resident, so they go before the waiting blocks of a long kernel.
  constexpr bool kHighPriority = true;
  return streams_.emplace(key, cuda().getStreamFromGlobalPool(call.device(), kHighPriority)).first->second;
}

}  // namespace weft::pytorch
