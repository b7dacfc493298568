#include "runtime/cuda/backends/staged_operations.h"

namespace weft::cuda {
namespace {

// For an operation that waits for its own GPU, and so must blame no peer.
void examine_own_gpu(const Collective& collective, Deadline& stall) {
  if (stall.expired()) fail(ErrorCode::timeout, "a GPU has not run its part of {}", describe(collective));
}

}  // namespace

Progress StagedCall::advance() {
  const bool started = !running_ && start_chunk();
  if (!running_) return Progress::stalled;
  const Progress progress = runner_.advance();
  if (progress != Progress::done) return started ? Progress::moved : progress;
  running_ = false;
  if (std::exchange(before_barrier_, false)) return Progress::moved;
  up_.pass_on(chunk_);
  down_.pass_on(chunk_);
  return ++chunk_ == recipe_.chunks.count ? Progress::done : Progress::moved;
}

bool StagedCall::start_chunk() {
  if (before_barrier_ && recipe_.barrier) {
    runner_.start(*recipe_.barrier, {}, recipe_.id);
    return running_ = true;
  }
  std::byte* const in = up_.slot(chunk_, true);
  std::byte* const out = down_.slot(chunk_, false);
  if (in == nullptr || out == nullptr) return false;
  const size_t piece = recipe_.up.piece_of(chunk_, recipe_.chunks.piece_bytes);
  Call call{recipe_.call.collective, in, out, recipe_.call.factor};
  call.collective.count = piece / size_of(call.collective.type);
  if (call.collective.kind == CollectiveKind::broadcast && recipe_.up.rows > 0) call.out = in;
  runner_.start(chunk_ + 1 < recipe_.chunks.count ? recipe_.schedule : recipe_.chunks.last, call, recipe_.id);
  return running_ = true;
}

void StagedCall::examine(Deadline& stall) {
  running_ ? runner_.examine(stall) : examine_own_gpu(recipe_.id.collective, stall);
}

bool StagedExchange::has_turn(size_t index) const {
  const auto is_ahead = [&](const host::TransferCursor& other) {
    return !other.done() && other.transfer().key() == cursors_[index].transfer().key();
  };
  return !cursors_[index].done() && std::ranges::none_of(std::span(cursors_).first(index), is_ahead);
}

bool StagedExchange::advance(size_t index) {
  host::TransferCursor& cursor = cursors_[index];
  std::byte* const slot = pipes_[index].slot(0, cursor.transfer().sends());
  const size_t in_chunk = cursor.moved() % chunk_bytes_;
  if (slot == nullptr || !cursor.move_message(slot + in_chunk, chunk_bytes_ - in_chunk)) return false;
  if (cursor.done() || cursor.moved() % chunk_bytes_ == 0) pipes_[index].pass_on(0);
  return true;
}

Progress StagedExchange::advance() {
  if (held_back_) return Progress::stalled;
  bool moved = false;
  try {
    for (size_t index = 0; index < cursors_.size(); ++index) moved |= has_turn(index) && advance(index);
  } catch (const Failure& failure) {
    if (!are_parts_ || failure.code() != ErrorCode::mismatch) throw;
    held_back_.emplace(failure, kTimeForChecks);
  }
  if (std::ranges::all_of(cursors_, &host::TransferCursor::done)) return Progress::done;
  return moved ? Progress::moved : Progress::stalled;
}

void StagedExchange::examine(Deadline& stall) {
  if (held_back_ && held_back_->second.expired()) throw held_back_->first;
  if (held_back_) return;
  for (size_t index = 0; index < cursors_.size(); ++index) {
    if (!has_turn(index)) continue;
    // Without a slot it waits for its own GPU, and the peer may rightly have sent everything and left.
    const Transfer& transfer = cursors_[index].transfer();
    if (transfer.sends() || pipes_[index].slot(0, false) != nullptr) {
      cursors_[index].examine(stall);
    } else {
      examine_own_gpu(transfer.collective, stall);
    }
  }
}

}  // namespace weft::cuda
