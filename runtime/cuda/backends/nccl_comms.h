// A rank's NCCL communicators, and the one way to call NCCL on them.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "collectives/candidates.h"
#include "runtime/bootstrap/set_up.h"
#include "transport/nccl/library.h"

namespace weft::cuda {

// NCCL frees a communicator in an abort, so no thread may be inside it then: one lock covers every call. But
// a caller can be stuck inside, waiting for a peer or behind a kernel that does. NCCL's remedy, non-blocking
// communicators, starts a thread for every call, which takes about 100 us. So each communicator has a spare
// of one rank, which shares its abort flag and is never called. To abort the spare gets the caller out.
// Thread-safe.
class NcclComms {
 public:
  struct Request {
    int device;
    NcclNeeds needs;
    Grouping domains;
    int max_blocks;  // 0 leaves the choice to NCCL
    Seconds timeout;
  };

  // Collective. If NCCL fails or stands still on any rank, all throw AgreedFailure.
  static std::shared_ptr<NcclComms> start(const SetUp& set_up, const Request& request);

  explicit NcclComms(int device) : device_(device) {}
  NcclComms(const NcclComms&) = delete;
  NcclComms& operator=(const NcclComms&) = delete;
  // Waits a few seconds for NCCL to end, and then leaves it to finish alone.
  ~NcclComms();

  // Makes the calls, and waits until they are in their stream.
  void run(Scope scope, const char* what, const std::function<nccl::Result(nccl::Comm)>& calls);
  void throw_if_failed();

  // For one thread. After either, run() throws. The first ends whatever still runs. Neither waits for NCCL to
  // end.
  void abort();
  void destroy();

 private:
  struct Family {
    nccl::Comm comm = nullptr;
    nccl::Comm split_off = nullptr;  // a thread of NCCL's may write it
    std::atomic<nccl::Comm> spare = nullptr;
  };

  Family& family_of(Scope scope) { return families_[scope == Scope::rail]; }
  nccl::Result call(Scope scope, const std::function<nccl::Result(nccl::Comm)>& calls);
  nccl::Result state_of(nccl::Comm comm) const;
  void connect(Scope scope, const nccl::UniqueId& id, int rank, int ranks, int max_blocks);
  void warm_up(Scope scope);
  void end(nccl::Comm comm, nccl::Symbol<nccl::Comm> how);

  const nccl::Library& nccl_ = nccl::Library::get();
  int device_;
  std::atomic<bool> given_up_ = false;
  std::timed_mutex mutex_;
  std::array<Family, 2> families_;
  std::vector<std::future<void>> ends_;
};

}  // namespace weft::cuda
