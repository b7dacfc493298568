#include "runtime/cuda/backends/nccl_comms.h"

#include <cstdlib>
#include <thread>
#include <utility>

#include "support/signals_blocked.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {
namespace {

constexpr auto kEndLimit = std::chrono::seconds(5);
// A launch takes less than this. A longer wait is for a peer, and sleeps.
constexpr auto kLaunchTakes = std::chrono::milliseconds(2);
constexpr auto kPollPeriod = std::chrono::microseconds(200);

// For NCCL's calls that may never return.
template <class Work>
std::future<void> on_a_thread_to_leave_behind(int device, Work work) {
  std::packaged_task<void()> task([device, work = std::move(work)] {
    cudaSetDevice(device);  // after a fatal error it fails, but an abort must still run
    const OutsideCaptures outside;
    work();
  });
  std::future<void> outcome = task.get_future();
  const SignalsBlocked blocked;
  std::thread(std::move(task)).detach();
  return outcome;
}

}  // namespace

// NCCL's start-up has no deadline. It runs on a thread that can be left behind, while the ranks keep each
// other informed.
std::shared_ptr<NcclComms> NcclComms::start(const SetUp& set_up, const Request& request) {
  const Roster& roster = set_up.roster();
  std::shared_ptr<NcclComms> comms;
  const Grouping& domains = request.domains;
  const int domain = domains.group_of(roster.rank);
  const int first_on_rail = request.needs.rails ? domains.rank_at(0, domains.local_rank_of(roster.rank)) : 0;
  std::array<nccl::UniqueId, 2> ids{};  // of the job, and of this rank's rail
  set_up.agree([&] {
    comms = std::make_shared<NcclComms>(request.device);
    const auto make = [&](nccl::UniqueId& id) {
      comms->nccl_.check(comms->nccl_.make_id(&id), "ncclGetUniqueId");
    };
    if (request.needs.job && roster.rank == 0) make(ids[0]);
    if (request.needs.rails && domain == 0) make(ids[1]);
  });
  if (request.needs.job) ids[0] = decoded<nccl::UniqueId>(set_up.broadcast(encoded(ids[0]), 0));
  if (request.needs.rails) ids[1] = set_up.all_gather(ids[1])[first_on_rail];

  const std::shared_future<void> outcome =
      on_a_thread_to_leave_behind(request.device, [comms, ids, request, rank = roster.rank, domain] {
        if (request.needs.job)
          comms->connect(Scope::job, ids[0], rank, request.domains.ranks(), request.max_blocks);
        // Not by a split, which would share the job's connections and so its choice of NICs.
        if (request.needs.rails)
          comms->connect(Scope::rail, ids[1], domain, request.domains.groups(), request.max_blocks);
      });
  try {
    for (const Deadline deadline(request.timeout);;) {
      const bool ready = outcome.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
      set_up.agree([&] {
        if (ready) return outcome.get();
        if (deadline.expired())
          fail(ErrorCode::timeout, "NCCL has not started after {:g} s (WEFT_TIMEOUT)",
               request.timeout.count());
      });
      if (std::ranges::count(set_up.all_gather(char{ready}), 0) == 0) return comms;
    }
  } catch (...) {
    comms->given_up_ = true;
    throw;
  }
}

NcclComms::~NcclComms() {
  abort();
  const Clock::time_point limit = Clock::now() + kEndLimit;
  for (const std::future<void>& end : ends_) end.wait_until(limit);
}

nccl::Result NcclComms::call(Scope scope, const std::function<nccl::Result(nccl::Comm)>& calls) {
  const std::scoped_lock lock(mutex_);
  if (given_up_) fail(ErrorCode::aborted, "NCCL has been given up");
  const nccl::Comm comm = family_of(scope).comm;
  if (comm == nullptr) fail(ErrorCode::unsupported, "NCCL was not started for this algorithm");
  return calls(comm);
}

nccl::Result NcclComms::state_of(nccl::Comm comm) const {
  nccl::Result state = nccl::Result::success;
  const nccl::Result asked = nccl_.async_error(comm, &state);
  return asked == nccl::Result::success ? state : asked;
}

// NCCL_COMM_BLOCKING=0 makes any communicator a non-blocking one.
void NcclComms::run(Scope scope, const char* what, const std::function<nccl::Result(nccl::Comm)>& calls) {
  nccl::Result result = call(scope, calls);
  for (const Clock::time_point start = Clock::now(); result == nccl::Result::in_progress;) {
    Clock::now() - start < kLaunchTakes ? std::this_thread::yield()
                                        : std::this_thread::sleep_for(kPollPeriod);
    result = call(scope, [&](nccl::Comm comm) { return state_of(comm); });
  }
  nccl_.check(result, what);
}

void NcclComms::connect(Scope scope, const nccl::UniqueId& id, int rank, int ranks, int max_blocks) {
  const char* const sharing = std::getenv("NCCL_COMM_SPLIT_SHARE_RESOURCES");
  const bool has_spare = sharing == nullptr || std::string_view(sharing) != "0";
  nccl::Config config{.blocking = has_spare, .shares_with_splits = 1};
  if (max_blocks > 0) config.max_blocks = max_blocks;
  // A call that fails at once has cleaned up after itself.
  nccl::Comm made = nullptr;
  if (const nccl::Result result = nccl_.init(&made, ranks, id, rank, &config);
      result != nccl::Result::in_progress)
    nccl_.check(result, "its start-up");
  Family& family = family_of(scope);
  {
    const std::scoped_lock lock(mutex_);
    family.comm = made;
  }
  run(scope, "its start-up", [&](nccl::Comm comm) { return state_of(comm); });
  if (has_spare) {
    run(scope, "ncclCommSplit", [&](nccl::Comm comm) {
      const nccl::Result result = nccl_.split(comm, rank, 0, &family.split_off, nullptr);
      return result == nccl::Result::success ? state_of(comm) : result;  // it may still be in progress
    });
    family.spare = family.split_off;
  }
  warm_up(scope);
}

// NCCL connects each algorithm's peers in its first call, for which the caller would have to wait.
void NcclComms::warm_up(Scope scope) {
  constexpr size_t kBytes = 8 * kMiB;
  constexpr auto kType = static_cast<nccl::Type>(DataType::float32);
  const Stream owned = make_stream();
  auto* const stream = owned.get();
  const DeviceMemory buffer = allocate_on_device(kBytes);
  std::byte* const first = buffer.get();
  std::byte* const second = first + kBytes / 2;
  const auto await = [&](const std::function<nccl::Result(nccl::Comm)>& calls) {
    run(scope, "its first calls", calls);
    while (cudaStreamQuery(stream) == cudaErrorNotReady) {
      run(scope, "its first calls", [&](nccl::Comm comm) { return state_of(comm); });
      std::this_thread::sleep_for(kPollPeriod);
    }
    check(cudaStreamSynchronize(stream), "NCCL's first calls");
  };
  try {
    for (const size_t count : {size_t{1}, kBytes / 512, kBytes / sizeof(float)})
      await([&](nccl::Comm comm) { return nccl_.all_reduce(first, first, count, kType, 0, comm, stream); });
    await([&](nccl::Comm comm) { return nccl_.broadcast(first, first, 1, kType, 0, comm, stream); });
    await([&](nccl::Comm comm) { return nccl_.all_gather(first, second, 1, kType, comm, stream); });
    await([&](nccl::Comm comm) { return nccl_.reduce_scatter(first, second, 1, kType, 0, comm, stream); });
  } catch (const Failure&) {
    abort();  // freeing the buffer waits for the kernel
    throw;
  }
}

// Whoever has the lock is calling NCCL, and sees its errors.
void NcclComms::throw_if_failed() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  for (const Family& family : families_) {
    const nccl::Result state = family.comm == nullptr ? nccl::Result::success : state_of(family.comm);
    if (state != nccl::Result::in_progress) nccl_.check(state, "a running call");
  }
}

void NcclComms::abort() {
  given_up_ = true;
  std::unique_lock lock(mutex_, kLaunchTakes);
  for (Family& family : families_) end(family.spare.exchange(nullptr), nccl_.abort);
  if (!lock) lock.lock();
  for (Family& family : families_) end(std::exchange(family.comm, nullptr), nccl_.abort);
}

void NcclComms::destroy() {
  given_up_ = true;
  const std::scoped_lock lock(mutex_);
  for (Family& family : families_) {
    end(family.spare.exchange(nullptr), nccl_.destroy);
    end(std::exchange(family.comm, nullptr), nccl_.destroy);
  }
}

// Either way NCCL waits: for the graphs that hold its calls, for the host's other ranks, and for the GPU,
// which may be stuck in the other communicator's kernel.
void NcclComms::end(nccl::Comm comm, nccl::Symbol<nccl::Comm> how) {
  if (comm != nullptr) ends_.push_back(on_a_thread_to_leave_behind(device_, [how, comm] { how(comm); }));
}

}  // namespace weft::cuda
