#include "runtime/inquiry/transfer_audit.h"

#include <algorithm>
#include <utility>

#include "support/local_socket.h"

namespace weft {
namespace {

// As a count: a graph has a transfer from here on.
constexpr uint64_t kCaptured = UINT64_MAX;

}  // namespace

void TransferAudit::add(std::span<const Transfer> transfers, uint64_t exchange, bool captured) {
  const std::scoped_lock lock(mutex_);
  for (const Transfer& transfer : transfers) {
    Direction& direction = directions_[transfer.key()];
    if (direction.was_captured || direction.is_over) continue;
    direction.was_captured = captured;
    Collective told = transfer.collective;
    if (captured) told.count = kCaptured;
    direction.mine.push_back({told, exchange});
    untold_[transfer.peer()] += to_bytes(told);
    match(direction);
  }
}

std::vector<TransferAudit::Batch> TransferAudit::take_batches(size_t most_bytes) {
  const size_t step = most_bytes / sizeof(Collective) * sizeof(Collective);
  const std::scoped_lock lock(mutex_);
  std::vector<Batch> batches;
  for (const auto& [peer, bytes] : std::exchange(untold_, {})) {
    for (size_t at = 0; at < bytes.size(); at += step) batches.push_back({peer, bytes.substr(at, step)});
  }
  return batches;
}

void TransferAudit::receive(int peer, std::string_view transfers) {
  const std::scoped_lock lock(mutex_);
  for (; !transfers.empty(); transfers.remove_prefix(sizeof(Collective))) {
    const auto theirs = from_bytes<Collective>(transfers);
    const CollectiveKind mine =
        theirs.kind == CollectiveKind::send ? CollectiveKind::receive : CollectiveKind::send;
    Direction& direction = directions_[Transfer{{.root = peer, .kind = mine}}.key()];
    direction.theirs.push_back(theirs);
    match(direction);
  }
}

void TransferAudit::match(Direction& direction) {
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

std::vector<TransferAudit::Difference> TransferAudit::take_differences() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(differences_, {});
}

std::optional<Collective> TransferAudit::unmatched(uint64_t exchange) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, direction] : directions_) {
    const auto found = std::ranges::find(direction.mine, exchange, &Mine::exchange);
    if (found != direction.mine.end() && found->transfer.count != kCaptured) return found->transfer;
  }
  return std::nullopt;
}

}  // namespace weft
