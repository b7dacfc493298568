#include "bindings/preload/start_up.h"

#include <array>
#include <atomic>
#include <random>
#include <vector>

#include "bindings/preload/environment.h"
#include "bindings/preload/say.h"

namespace weft::preload {
namespace {

// Neither MPI nor NCCL limits a wait, so a correct program may wait for hours.
constexpr double kNoTimeLimit = 1e9;

uint64_t random_id() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

StartUp::StartUp(int rank, int size, AllGather all_gather)
    : rank_(rank), size_(size), all_gather_(std::move(all_gather)), id_(random_id()) {}

std::shared_ptr<weft_comm> StartUp::init(weft_options options) {
  options.struct_size = sizeof options;
  options.timeout_seconds = setting("WEFT_TIMEOUT").empty() ? kNoTimeLimit : 0;
  options.rank = rank_;
  options.size = size_;
  options.context = this;
  options.all_gather = [](void* context, const void* mine, void* all, size_t bytes) {
    StartUp& self = *static_cast<StartUp*>(context);
    return self.agree(WEFT_OK) && self.gather(mine, all, bytes) ? 0 : -1;
  };
  weft_comm* made = nullptr;
  const weft_status status = weft_init(&options, &made);
  std::shared_ptr<weft_comm> comm(made, weft_destroy);
  return agree(status) ? std::move(comm) : nullptr;
}

bool StartUp::agree(weft_status mine, const char* reason) {
  if (failure_) return false;
  struct Vote {
    int64_t status;
    uint64_t id;
  };
  const Vote vote{mine, id_};
  std::vector<Vote> votes(size_);
  if (!gather(&vote, votes.data(), sizeof vote)) return false;
  id_ = votes.front().id;
  const auto failed = std::ranges::find_if(votes, [](const Vote& cast) { return cast.status != WEFT_OK; });
  if (failed == votes.end()) return true;

  using Message = std::array<char, 512>;
  Message message{};
  std::string_view(reason).copy(message.data(), message.size() - 1);
  std::vector<Message> messages(size_);
  if (!gather(&message, messages.data(), sizeof message)) return false;
  const auto culprit = failed - votes.begin();
  failure_ = {static_cast<weft_status>(failed->status),
              "Weft has not started on rank " + std::to_string(culprit) + ": " + messages[culprit].data()};
  return false;
}

bool StartUp::gather(const void* mine, void* all, size_t bytes) {
  if (all_gather_(mine, all, bytes)) return true;
  failure_ = {WEFT_ERROR_ABORTED, "Weft has not started: the all-gather through the communicator has failed"};
  return false;
}

std::optional<Failure> StartUp::conclude(const char* library) const {
  if (!failure_) return std::nullopt;
  // The first two are mistakes in the user's settings. After the third, the ranks have agreed on nothing.
  for (const weft_status status : {WEFT_ERROR_INVALID_ARGUMENT, WEFT_ERROR_MISMATCH, WEFT_ERROR_ABORTED}) {
    if (failure_->status == status) return failure_;
  }
  if (is_reproducible()) return failure_;
  static std::atomic_flag said;
  if (rank_ == 0 && !said.test_and_set())
    say("warning: " + failure_->message + ". This communicator's calls go to " + library);
  return std::nullopt;
}

}  // namespace weft::preload
