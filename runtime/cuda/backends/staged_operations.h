// The host's side of the transfer kernel's launches.
#pragma once

#include "collectives/plan.h"
#include "runtime/cuda/backends/host_pipe.h"
#include "runtime/host/step_runner.h"
#include "runtime/host/transfer_cursor.h"
#include "runtime/progress/operation.h"

namespace weft::cuda {

// Each chunk is a collective of its own on pinned memory, while the GPU copies the one before and the one
// after.
class StagedCall final : public Operation {
 public:
  struct Recipe {
    Call call;  // its pointers are not used
    CallId id;
    Move up;
    Schedule schedule;
    Chunks chunks;
    // First, for a call with a root: some ranks would never hear from others.
    std::optional<Schedule> barrier;
  };

  StagedCall(host::StepRunner& runner, const HostPipe& up, const HostPipe& down, const Recipe& recipe)
      : Operation(Channel::cuda_calls),
        runner_(runner),
        up_(up),
        down_(down),
        recipe_(recipe),
        before_barrier_(recipe.barrier) {}

  Progress advance() override;
  void examine(Deadline& stall) override;
  void abandon() noexcept override { runner_.abandon(); }

 private:
  bool start_chunk();

  host::StepRunner& runner_;
  const HostPipe& up_;
  const HostPipe& down_;
  Recipe recipe_;
  bool before_barrier_;
  size_t chunk_ = 0;
  bool running_ = false;
};

// Transfer i uses pipe i.
class StagedExchange final : public Operation {
 public:
  StagedExchange(std::vector<host::TransferCursor> cursors, std::span<const HostPipe> pipes,
                 size_t chunk_bytes, bool are_parts)
      : Operation(Channel::cuda_transfers),
        cursors_(std::move(cursors)),
        pipes_(pipes),
        chunk_bytes_(chunk_bytes),
        are_parts_(are_parts) {}

  Progress advance() override;
  void examine(Deadline& stall) override;

 private:
  bool has_turn(size_t index) const;
  bool advance(size_t index);

  std::vector<host::TransferCursor> cursors_;
  std::span<const HostPipe> pipes_;
  size_t chunk_bytes_;
  bool are_parts_;  // of an uneven collective, whose odd rank only the TransferCheck can name
  std::optional<std::pair<Failure, Deadline>> held_back_;
};

}  // namespace weft::cuda
