#pragma once

#include "collectives/planner.h"
#include "collectives/schedule/cursor.h"
#include "runtime/cuda/nccl_comms.h"
#include "runtime/transfer.h"

namespace weft::cuda {

// Enqueues the phases and transfers that NCCL carries.
class NcclBackend {
 public:
  NcclBackend(std::shared_ptr<NcclComms> comms, const Roster& roster, const Grouping& domains,
              std::byte* scratch)
      : comms_(std::move(comms)), roster_(roster), scratch_(scratch), cursor_(domains, roster.rank) {}

  void run(Scope scope, const Call& call, cudaStream_t stream) const;
  // NCCL moves the bytes, and Weft's kernel folds them.
  void run_rounds(const Schedule& schedule, const Call& call, cudaStream_t stream);
  void exchange(std::span<const Transfer> transfers, cudaStream_t stream) const;

 private:
  using Calls = std::function<nccl::Result(nccl::Comm comm, cudaStream_t stream)>;

  void enqueue(Scope scope, const char* what, cudaStream_t stream, const Calls& calls) const;
  void reduce(Scope scope, const Call& call, cudaStream_t stream) const;

  const nccl::Library& nccl_ = nccl::Library::get();
  std::shared_ptr<NcclComms> comms_;
  const Roster& roster_;
  std::byte* scratch_;
  ScheduleCursor cursor_;
};

}  // namespace weft::cuda
