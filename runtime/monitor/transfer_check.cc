#include "runtime/monitor/transfer_check.h"

#include <algorithm>
#include <utility>

namespace weft {
namespace {

// As a count: a graph has a transfer from here on.
constexpr uint64_t kCaptured = UINT64_MAX;

}  // namespace

void TransferCheck::add(std::span<const Transfer> transfers, uint64_t exchange, bool captured) {
  const std::scoped_lock lock(mutex_);
  for (const Transfer& transfer : transfers) {
    Direction& direction = directions_[transfer.key()];
    if (direction.was_captured || direction.is_over) continue;
    direction.was_captured = captured;
    Collective told = transfer.collective;
    if (captured) told.count = kCaptured;
    direction.mine.push_back({told, exchange});
    untold_[transfer.peer()].push_back(told);
    match(direction);
  }
}

std::vector<TransferCheck::Batch> TransferCheck::take_batches(size_t most_transfers) {
  const std::scoped_lock lock(mutex_);
  std::vector<Batch> batches;
  for (const auto& [peer, all] : std::exchange(untold_, {})) {
    for (size_t at = 0; at < all.size(); ++at) {
      if (at % most_transfers == 0) batches.push_back({peer});
      batches.back().transfers.push_back(all[at]);
    }
  }
  return batches;
}

void TransferCheck::receive(int peer, std::span<const Collective> transfers) {
  const std::scoped_lock lock(mutex_);
  for (const Collective& theirs : transfers) {
    const CollectiveKind mine =
        theirs.kind == CollectiveKind::send ? CollectiveKind::receive : CollectiveKind::send;
    Direction& direction = directions_[Transfer{{.root = peer, .kind = mine}}.key()];
    direction.theirs.push_back(theirs);
    match(direction);
  }
}

void TransferCheck::match(Direction& direction) {
  for (; !direction.is_over && !direction.mine.empty() && !direction.theirs.empty();
       direction.mine.pop_front(), direction.theirs.pop_front()) {
    const Collective& mine = direction.mine.front().transfer;
    const Collective& theirs = direction.theirs.front();
    direction.is_over = mine.count == kCaptured || theirs.count == kCaptured;
    const bool differs = mine.count != theirs.count || mine.type != theirs.type;
    if (differs && !direction.is_over && mine.kind == CollectiveKind::receive)
      differences_.push_back({theirs, mine});
  }
  if (direction.is_over) direction = {.is_over = true};
}

std::vector<TransferCheck::Difference> TransferCheck::take_differences() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(differences_, {});
}

std::optional<Collective> TransferCheck::unmatched(uint64_t exchange) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, direction] : directions_) {
    const auto found = std::ranges::find(direction.mine, exchange, &Mine::exchange);
    if (found != direction.mine.end() && found->transfer.count != kCaptured) return found->transfer;
  }
  return std::nullopt;
}

}  // namespace weft
