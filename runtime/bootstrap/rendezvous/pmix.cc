#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <sstream>

#include "runtime/bootstrap/rendezvous/rendezvous.h"
#include "support/error.h"
#include "support/shared_library.h"

namespace weft {
namespace {

// PMIx's convenience macros became calls into the library in version 5. It is loaded at run time, so the few
// structures that are needed are filled in by hand.
pmix_info_t enabled(const char* key) {
  pmix_info_t info{};
  std::strncpy(info.key, key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

struct ReleaseValue {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
    if (value->type == PMIX_STRING) std::free(value->data.string);
    std::free(value);
  }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

// This process's one connection to the launcher. PMIx counts its users, so an MPI library can share it.
class PmixSession {
 public:
  static PmixSession& instance() {
    static PmixSession session;
    return session;
  }

  int rank() const { return static_cast<int>(self_.rank); }
  int size() const { return size_; }

  // Collective. `record` is rank 0's. The others leave a mark for their own host, which shows who is missing.
  std::string broadcast(const std::string& record, Seconds timeout) {
    const std::scoped_lock lock(mutex_);
    const std::string key = fmt::format("weft.entry.{}", ++round_);
    std::string entry = record.empty() ? "here" : record;
    pmix_value_t value{.type = PMIX_BYTE_OBJECT};
    value.data.bo = {entry.data(), entry.size()};
    check(put_(record.empty() ? PMIX_LOCAL : PMIX_GLOBAL, key.c_str(), &value), "PMIx_Put");
    check(commit_(), "PMIx_Commit");

    // Launchers differ in whether they honour PMIX_TIMEOUT, so the deadline is ours.
    std::future<pmix_status_t> fence = start_fence();
    Deadline deadline(timeout);
    const pmix_status_t status = await(fence, deadline, [&] { return absent_here(key); });
    if (status != PMIX_SUCCESS) fail_fence(status, absent_here(key));
    if (!record.empty()) return record;
    if (const Value found = get(0, key.c_str()); found && found->type == PMIX_BYTE_OBJECT)
      return {found->data.bo.bytes, found->data.bo.size};
    // Even after the fence, PMIx 5 gives another host's entry only to a request that may wait.
    std::future<std::string> request = request_entry(0, key);
    entry = await(request, deadline, [] { return Absentees{{0}, 1}; });
    if (entry.empty()) throw Failure(ErrorCode::peer_lost, "rank 0 did not reach weft_init", 0);
    return entry;
  }

 private:
  PmixSession() {
    check(init_(&self_, nullptr, 0), "PMIx_Init");
    const Value size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    if (!size || size->type != PMIX_UINT32) fail(ErrorCode::system, "PMIx does not tell the job's size");
    size_ = static_cast<int>(size->data.uint32);
  }

  // mpirun counts an exit without this as a crash. A forked child has no connection of its own.
  ~PmixSession() {
    if (::getpid() == owner_ && !abandoned_) finalize_(nullptr, 0);
  }

  std::future<pmix_status_t> start_fence() {
    using Promise = std::promise<pmix_status_t>;
    static const pmix_info_t collect = enabled(PMIX_COLLECT_DATA);
    const auto finish = [](pmix_status_t status, void* owned) {
      std::unique_ptr<Promise>(static_cast<Promise*>(owned))->set_value(status);
    };
    auto* promise = new Promise;  // the callback may come after we have given up
    std::future<pmix_status_t> future = promise->get_future();
    const pmix_status_t status = fence_(nullptr, 0, &collect, 1, finish, promise);
    if (status != PMIX_SUCCESS) finish(status, promise);
    return future;
  }

  // If the answer is late, `absent()` gives the ranks to blame.
  template <class T>
  T await(std::future<T>& answer, Deadline& deadline, const auto& absent) {
    abandoned_ = true;
    const auto time_left = [&] { return deadline.limit() - deadline.waited(); };
    for (Seconds wait = std::min(time_left(), Deadline::kWarningAfter);
         answer.wait_for(wait) != std::future_status::ready; wait = time_left()) {
      check_start_up_deadline(deadline, absent(), size_);
    }
    abandoned_ = false;
    return answer.get();
  }

  // Empty if the launcher has none.
  std::future<std::string> request_entry(pmix_rank_t rank, const std::string& key) const {
    struct Request {
      pmix_proc_t owner;
      std::string key;
      std::promise<std::string> entry;
    };
    const auto finish = [](pmix_status_t status, pmix_value_t* value, void* owned) {
      const bool found = status == PMIX_SUCCESS && value != nullptr && value->type == PMIX_BYTE_OBJECT;
      std::unique_ptr<Request>(static_cast<Request*>(owned))
          ->entry.set_value(found ? std::string(value->data.bo.bytes, value->data.bo.size) : "");
    };
    auto* request = new Request{self_, key, {}};  // PMIx reads it until the callback
    request->owner.rank = rank;
    std::future<std::string> entry = request->entry.get_future();
    const pmix_status_t status =
        get_later_(&request->owner, request->key.c_str(), nullptr, 0, finish, request);
    if (status != PMIX_SUCCESS) finish(status, nullptr, request);
    return entry;
  }

  Absentees absent_here(const std::string& key) const {
    Absentees absent;
    const Value peers = get(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
    if (!peers || peers->type != PMIX_STRING) return absent;
    std::istringstream list(peers->data.string);
    for (int peer = 0; list >> peer; list.ignore()) {
      if (!get(peer, key.c_str())) absent.add(peer);
    }
    return absent;
  }

  [[noreturn]] void fail_fence(pmix_status_t status, const Absentees& absent) const {
    const int culprit = absent.first.empty() ? kNoCulprit : absent.first.front();
    const std::string who =
        culprit == kNoCulprit ? "a rank on another host" : fmt::format("rank {}", culprit);
    const bool timed_out = status == PMIX_ERR_TIMEOUT;
    throw Failure(
        timed_out ? ErrorCode::timeout : ErrorCode::peer_lost,
        timed_out ? who + " did not reach weft_init within the launcher's own limit (SLURM_PMIX_TIMEOUT)"
                  : fmt::format("{} did not reach weft_init (PMIx_Fence: {})", who, error_string_(status)),
        culprit);
  }

  // Null if the launcher does not have it now.
  Value get(pmix_rank_t rank, const char* key) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    const pmix_info_t immediate = enabled(PMIX_IMMEDIATE);
    pmix_value_t* value = nullptr;
    return Value(get_(&owner, key, &immediate, 1, &value) == PMIX_SUCCESS ? value : nullptr);
  }

  void check(pmix_status_t status, const char* function) const {
    if (status != PMIX_SUCCESS) fail(ErrorCode::system, "{} failed: {}", function, error_string_(status));
  }

  // The second name is the library that this build was made against, for sites that keep it off the path.
  SharedLibrary library_{{"libpmix.so.2", WEFT_PMIX_LIBRARY}, true};
  decltype(&PMIx_Init) init_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Init);
  decltype(&PMIx_Finalize) finalize_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Finalize);
  decltype(&PMIx_Put) put_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Put);
  decltype(&PMIx_Commit) commit_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Commit);
  decltype(&PMIx_Fence_nb) fence_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Fence_nb);
  decltype(&PMIx_Get) get_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Get);
  decltype(&PMIx_Get_nb) get_later_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Get_nb);
  decltype(&PMIx_Error_string) error_string_ = WEFT_REQUIRE_SYMBOL(library_, PMIx_Error_string);

  pid_t owner_ = ::getpid();
  pmix_proc_t self_{};
  int size_ = 0;
  std::mutex mutex_;
  int round_ = 0;
  bool abandoned_ = false;  // a fence or request is still open
};

}  // namespace

std::unique_ptr<Bootstrap> pmix_bootstrap() {
  PmixSession& session = PmixSession::instance();
  return rendezvous(std::make_unique<BroadcastBoard>(std::bind_front(&PmixSession::broadcast, &session)),
                    session.rank(), session.size());
}

}  // namespace weft
