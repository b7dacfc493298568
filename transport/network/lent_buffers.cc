#include "transport/network/lent_buffers.h"

#include <thread>

#include "transport/network/local_endpoint.h"

namespace weft::network {
namespace {

constexpr Seconds kWithdrawalTime{0.2};

}  // namespace

LentBuffers::LentBuffers(std::shared_ptr<LocalEndpoint> local, std::span<const std::byte> in,
                         std::span<std::byte> out)
    : local_(std::move(local)) {
  loan->buffers = {{{out}, {{const_cast<std::byte*>(in.data()), in.size()}}}};
}

LentBuffers::~LentBuffers() {
  if (local_->is_inherited()) return;
  const std::scoped_lock lock(local_->mutex);
  loan->is_over = true;
  std::vector<MessageRef> offered;
  try {
    for (Message* const message : loan->messages) {
      if (message->was_offered && !message->is_confirmed) offered.emplace_back(*message);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the wait below is then left out
  }
  while (!loan->messages.empty()) loan->messages.back()->repay();
  await_withdrawal(offered);
  loan->buffers = {};
}

// After a failed call. The peer must hold the copies, or have had the time to hear that their paths are
// withdrawn, before the caller overwrites what it was offered.
void LentBuffers::await_withdrawal(const std::vector<MessageRef>& offered) const noexcept try {
  const auto is_confirmed = [](const MessageRef& message) { return message->is_confirmed; };
  if (offered.empty()) return;
  for (const MessageRef& message : offered) {
    if (message->path != nullptr && message->path->is_ucx) message->path->close({});
  }
  for (const Deadline deadline(kWithdrawalTime);
       !std::ranges::all_of(offered, is_confirmed) && !deadline.expired(); std::this_thread::yield())
    local_->progress();
} catch (...) {  // NOLINT(bugprone-empty-catch): the communicator has failed already
}

std::optional<int> LentBuffers::reclaim_sent(const std::span<const std::byte>* range) {
  const std::scoped_lock lock(local_->mutex);
  std::optional<int> awaited;
  for (size_t index = loan->messages.size(); index-- > 0;) {
    Message& message = *loan->messages[index];
    if (message.peer == nullptr || (range != nullptr && !message.overlaps(*range))) continue;
    if (message.was_offered && !message.is_confirmed) {
      awaited = message.rank;
    } else {
      message.repay();
    }
  }
  return awaited;
}

}  // namespace weft::network
