// gRPC's completion queues serve any number of streams from one thread, and never sleep while work waits.
#pragma once

#include <grpcpp/completion_queue.h>

#include <deque>
#include <functional>
#include <mutex>

#include "launcher/wire/session.h"

namespace weft::launcher {

// The tag of an operation: what to do once it has completed, well or not.
using Step = std::function<void(bool ok)>;

// Runs the next step with the mutex held, if one comes within `limit`. False once the queue has shut down.
inline bool run_step(grpc::CompletionQueue& queue, std::mutex& mutex, Seconds limit) {
  void* tag = nullptr;
  bool ok = false;
  const gpr_timespec end =
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                   gpr_time_from_micros(static_cast<int64_t>(limit.count() * 1e6), GPR_TIMESPAN));
  const grpc::CompletionQueue::NextStatus status = queue.AsyncNext(&tag, &ok, end);
  if (status == grpc::CompletionQueue::GOT_EVENT) {
    const std::scoped_lock lock(mutex);
    (*static_cast<Step*>(tag))(ok);
  }
  return status != grpc::CompletionQueue::SHUTDOWN;
}

// Keeps one read and at most one write going on a stream.
template <class Stream>
class Pump {
 public:
  // `drained` is called once reading has ended and no write is under way.
  Pump(std::function<void(const v1::Frame&)> deliver, std::function<void()> drained)
      : deliver_(std::move(deliver)), drained_(std::move(drained)) {}

  void start(Stream& stream) {
    stream_ = &stream;
    stream_->Read(&incoming_, &read_);
    write_next();
  }

  void send(SharedFrame frame) {
    if (ended_) return;
    outgoing_.push_back(std::move(frame));
    write_next();
  }

 private:
  static constexpr int kFramesInAWrite = 32;

  void write_next() {
    if (stream_ == nullptr || writing_) return;
    if (ended_) return drained_();
    if (outgoing_.empty()) return;
    writing_ = true;
    v1::Frames batch;
    for (; !outgoing_.empty() && batch.frames_size() < kFramesInAWrite; outgoing_.pop_front())
      *batch.add_frames() = *outgoing_.front();
    stream_->Write(batch, &written_);
  }

  void on_read(bool ok) {
    ended_ = !ok;
    if (ended_) return write_next();
    for (const v1::Frame& frame : incoming_.frames()) deliver_(frame);
    stream_->Read(&incoming_, &read_);
  }

  std::function<void(const v1::Frame&)> deliver_;
  std::function<void()> drained_;
  Stream* stream_ = nullptr;
  v1::Frames incoming_;
  std::deque<SharedFrame> outgoing_;
  bool writing_ = false;
  bool ended_ = false;
  Step read_ = [this](bool ok) { on_read(ok); };
  Step written_ = [this](bool /*ok*/) {
    writing_ = false;
    write_next();
  };
};

}  // namespace weft::launcher
