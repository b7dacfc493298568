#include "transport/network/lent_buffers.h"

#include "transport/network/local_endpoint.h"

namespace weft::network {

LentBuffers::LentBuffers(std::shared_ptr<LocalEndpoint> local, std::span<const std::byte> in,
                         std::span<std::byte> out)
    : local_(std::move(local)) {
  loan->buffers = {{{out}, {{const_cast<std::byte*>(in.data()), in.size()}}}};
}

LentBuffers::~LentBuffers() {
  if (local_->is_inherited()) return;
  const std::scoped_lock lock(local_->mutex);
  loan->is_over = true;
  while (!loan->messages.empty()) loan->messages.back()->repay();
  loan->buffers = {};
}

std::optional<int> LentBuffers::reclaim_sent(const std::span<const std::byte>* range) {
  const std::scoped_lock lock(local_->mutex);
  std::optional<int> awaited;
  for (size_t index = loan->messages.size(); index-- > 0;) {
    Message& message = *loan->messages[index];
    if (message.peer == nullptr || (range != nullptr && !message.overlaps(*range))) continue;
    if (message.pinned_by != nullptr || (message.path != nullptr && message.path->is_ucx)) {
      awaited = message.rank;
    } else {
      message.repay();
    }
  }
  return awaited;
}

}  // namespace weft::network
