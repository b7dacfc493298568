#include "bindings/mpi/requests.h"

#include <sched.h>
#include <weft/mpi.h>

#include <mutex>
#include <span>
#include <unordered_map>
#include <utility>

#include "bindings/mpi/interpose.h"

namespace weft::mpi {
namespace {

struct Pending {
  std::shared_ptr<Communicator> comm;
  Call call;
  Copies copies;
  weft_request* request = nullptr;
};

class PendingCalls {
 public:
  using Map = std::unordered_map<MPI_Request, std::unique_ptr<Pending>>;

  bool is_empty() const { return count_.load(std::memory_order_relaxed) == 0; }
  void add(MPI_Request request, std::unique_ptr<Pending> pending) {
    const std::scoped_lock lock(mutex_);
    calls_.emplace(request, std::move(pending));
    count_.store(calls_.size(), std::memory_order_relaxed);
  }
  // Null if the request is the library's own. One thread at a time may use a request, so the call stays.
  Pending* find(MPI_Request request) {
    const std::scoped_lock lock(mutex_);
    const auto found = calls_.find(request);
    return found == calls_.end() ? nullptr : found->second.get();
  }
  Map::node_type take(MPI_Request request) {
    const std::scoped_lock lock(mutex_);
    Map::node_type taken = calls_.extract(request);
    count_.store(calls_.size(), std::memory_order_relaxed);
    return taken;
  }

 private:
  std::mutex mutex_;
  Map calls_;
  std::atomic<size_t> count_ = 0;
};

// Never destroyed: the application's static destructors may call MPI.
PendingCalls& pending_calls() {
  static auto* const calls = new PendingCalls;
  return *calls;
}

// Returns the call's error.
int complete(MPI_Request request) {
  const PendingCalls::Map::node_type taken = pending_calls().take(request);
  const Pending& pending = *taken.mapped();
  int error = MPI_SUCCESS;
  try {
    pending.comm->check(weft_wait(pending.request));
    pending.copies.finish(*pending.comm, pending.call);
  } catch (const Raised& raised) {
    error = raised.error;
  }
  PMPI_Grequest_complete(request);
  return error;
}

struct Round {
  int error = MPI_SUCCESS;
  bool has_unfinished = false;
};

Round complete_those_of_weft(int count, const MPI_Request* requests, bool waits) {
  Round round;
  if (pending_calls().is_empty() || requests == nullptr || count < 0) return round;
  for (const MPI_Request request : std::span(requests, count)) {
    const Pending* const pending = pending_calls().find(request);
    if (pending == nullptr) continue;
    if (!waits && !weft_test(pending->request)) {
      round.has_unfinished = true;
    } else if (const int error = complete(request)) {
      round.error = error;
    }
  }
  if (round.has_unfinished) ::sched_yield();  // Weft's thread may share this core
  return round;
}

int first_of(int error, int later) { return error != MPI_SUCCESS ? error : later; }

constexpr auto test_several = [](auto* next, int count, auto* requests, auto... rest) {
  const int error = complete_those_of_weft(count, requests, false).error;
  return first_of(error, next(count, requests, rest...));
};

template <bool Waits>
constexpr auto for_one = [](auto* next, MPI_Request* request, auto... rest) {
  const int error = complete_those_of_weft(1, request, Waits).error;
  return first_of(error, next(request, rest...));
};

constexpr auto get_status = [](auto* next, MPI_Request request, int* flag, MPI_Status* status) {
  const int error = complete_those_of_weft(1, &request, false).error;
  return first_of(error, next(request, flag, status));
};

// Until `wait` needs nothing more of Weft, `test` says whether the wait is over. Some of the
// library's own requests move only while they are tested.
template <class Test, class Wait>
int test_then_wait(int count, MPI_Request* requests, const Test& test, const Wait& wait) {
  for (int error = MPI_SUCCESS;;) {
    const Round round = complete_those_of_weft(count, requests, false);
    error = first_of(error, round.error);
    if (!round.has_unfinished) return first_of(error, wait());
    int is_over = 0;
    if (const int later = test(is_over); later != MPI_SUCCESS || is_over) return first_of(error, later);
  }
}

constexpr auto wait_all = [](auto* next, int count, MPI_Request* requests, MPI_Status* statuses) {
  return test_then_wait(
      count, requests, [&](int& flag) { return PMPI_Testall(count, requests, &flag, statuses); },
      [&] { return next(count, requests, statuses); });
};

constexpr auto wait_any = [](auto* next, int count, MPI_Request* requests, int* index, MPI_Status* status) {
  return test_then_wait(
      count, requests, [&](int& flag) { return PMPI_Testany(count, requests, index, &flag, status); },
      [&] { return next(count, requests, index, status); });
};

constexpr auto wait_some = [](auto* next, int count, MPI_Request* requests, int* completed, int* indices,
                              MPI_Status* statuses) {
  const auto test = [&](int& flag) {
    const int error = PMPI_Testsome(count, requests, completed, indices, statuses);
    flag = error == MPI_SUCCESS && *completed != 0;
    return error;
  };
  return test_then_wait(count, requests, test,
                        [&] { return next(count, requests, completed, indices, statuses); });
};

int describe_empty_status(void* /*state*/, MPI_Status* status) {
  status->MPI_SOURCE = MPI_ANY_SOURCE;
  status->MPI_TAG = MPI_ANY_TAG;
  status->MPI_ERROR = MPI_SUCCESS;
  PMPI_Status_set_cancelled(status, 0);
  return PMPI_Status_set_elements(status, MPI_BYTE, 0);
}

}  // namespace

MPI_Request start_request(Communicator& comm, const Call& call) {
  auto pending = std::make_unique<Pending>(Pending{comm.shared_from_this(), call});
  pending->copies.start(comm, call, weft_async(&pending->request));
  MPI_Request request = MPI_REQUEST_NULL;
  if (const int error = PMPI_Grequest_start(describe_empty_status, weft_mpi_free_nothing,
                                            weft_mpi_cancel_nothing, nullptr, &request)) {
    weft_abort(comm.weft());
    weft_wait(pending->request);
    throw Raised(error);
  }
  pending_calls().add(request, std::move(pending));
  return request;
}

}  // namespace weft::mpi

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
WEFT_INTERPOSE_ALL(MPI_Wait, 2, weft::mpi::for_one<true>)
WEFT_INTERPOSE_ALL(MPI_Test, 3, weft::mpi::for_one<false>)
WEFT_INTERPOSE_ALL(MPI_Waitall, 3, weft::mpi::wait_all)
WEFT_INTERPOSE_ALL(MPI_Testall, 4, weft::mpi::test_several)
WEFT_INTERPOSE_ALL(MPI_Waitany, 4, weft::mpi::wait_any)
WEFT_INTERPOSE_ALL(MPI_Testany, 5, weft::mpi::test_several)
WEFT_INTERPOSE_ALL(MPI_Waitsome, 5, weft::mpi::wait_some)
WEFT_INTERPOSE_ALL(MPI_Testsome, 5, weft::mpi::test_several)
WEFT_INTERPOSE_ALL(MPI_Request_get_status, 3, weft::mpi::get_status)
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
WEFT_INTERPOSE_ALL(MPI_Request_get_status_all, 4, weft::mpi::test_several)
WEFT_INTERPOSE_ALL(MPI_Request_get_status_any, 5, weft::mpi::test_several)
WEFT_INTERPOSE_ALL(MPI_Request_get_status_some, 5, weft::mpi::test_several)
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
