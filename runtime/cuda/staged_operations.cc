#include "runtime/cuda/staged_operations.h"

namespace weft::cuda {

Progress StagedCall::advance() {
  const bool started = !running_ && start_chunk();
  if (!running_) return Progress::stalled;
  const Progress progress = runner_.advance();
  if (progress != Progress::done) return started ? Progress::moved : progress;
  running_ = false;
  if (std::exchange(before_barrier_, false)) return Progress::moved;
  up_.pass_on(chunk_);
  down_.pass_on(chunk_);
  return ++chunk_ == recipe_.up.chunks(recipe_.piece_bytes) ? Progress::done : Progress::moved;
}

bool StagedCall::start_chunk() {
  if (before_barrier_ && recipe_.barrier) {
    runner_.start(*recipe_.barrier, {}, recipe_.id);
    return running_ = true;
  }
  std::byte* const in = up_.slot(chunk_, true);
  std::byte* const out = down_.slot(chunk_, false);
  if (in == nullptr || out == nullptr) return false;
  const size_t piece = recipe_.up.piece_of(chunk_, recipe_.piece_bytes);
  Call call{recipe_.call.collective, in, out, recipe_.call.factor};
  call.collective.count = piece / size_of(call.collective.type);
  if (call.collective.kind == CollectiveKind::broadcast && recipe_.up.rows > 0) call.out = in;
  runner_.start(piece == recipe_.piece_bytes ? recipe_.whole_chunk : recipe_.last_chunk, call, recipe_.id);
  return running_ = true;
}

void StagedCall::examine(Deadline& stall) {
  if (running_) return runner_.examine(stall);
  if (stall.expired()) fail(ErrorCode::timeout, "a GPU has not run its part of {}", recipe_.id.describe());
}

bool StagedExchange::has_turn(size_t index) const {
  const auto is_ahead = [&](const host::Conveyor& other) {
    return !other.done() && other.transfer().key() == conveyors_[index].transfer().key();
  };
  return !conveyors_[index].done() && std::ranges::none_of(std::span(conveyors_).first(index), is_ahead);
}

bool StagedExchange::advance(size_t index) {
  host::Conveyor& conveyor = conveyors_[index];
  std::byte* const slot = pipes_[index].slot(0, conveyor.transfer().sends());
  const size_t in_chunk = conveyor.moved() % chunk_bytes_;
  if (slot == nullptr || !conveyor.move_message(slot + in_chunk, chunk_bytes_ - in_chunk)) return false;
  if (conveyor.done() || conveyor.moved() % chunk_bytes_ == 0) pipes_[index].pass_on(0);
  return true;
}

Progress StagedExchange::advance() {
  if (held_back_) return Progress::stalled;
  bool moved = false;
  try {
    for (size_t index = 0; index < conveyors_.size(); ++index) moved |= has_turn(index) && advance(index);
  } catch (const Failure& failure) {
    if (!are_parts_ || failure.code() != ErrorCode::mismatch) throw;
    held_back_.emplace(failure, kTimeForAudit);
  }
  if (std::ranges::all_of(conveyors_, &host::Conveyor::done)) return Progress::done;
  return moved ? Progress::moved : Progress::stalled;
}

void StagedExchange::examine(Deadline& stall) {
  if (held_back_ && held_back_->second.expired()) throw held_back_->first;
  if (held_back_) return;
  for (size_t index = 0; index < conveyors_.size(); ++index) {
    if (has_turn(index)) conveyors_[index].examine(stall);
  }
}

}  // namespace weft::cuda
