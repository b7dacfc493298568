#include "runtime/api/transfers.h"

#include <algorithm>

#include "runtime/api/arguments.h"
#include "support/checksum.h"
#include "support/error.h"

namespace weft {
namespace {

Transfer read_transfer(CollectiveKind kind, const void* buffer, size_t offset, size_t count, weft_dtype dtype,
                       int peer, int ranks) {
  if (peer < 0 || peer >= ranks)
    fail(ErrorCode::invalid_argument, "the peer is {}, but must be from 0 to {}", peer, ranks - 1);
  Transfer transfer{read_call(kind, count, dtype, WEFT_SUM, 0, ranks).collective};
  transfer.collective.root = peer;
  if (count == 0) return transfer;
  const size_t skipped = read_call(kind, offset, dtype, WEFT_SUM, 0, ranks).collective.bytes();
  check_buffer(transfer.sends() ? "input" : "output", buffer, skipped + transfer.bytes(),
               transfer.collective.type);
  transfer.buffer = static_cast<std::byte*>(const_cast<void*>(buffer)) + skipped;
  return transfer;
}

std::vector<Transfer> read_parts(CollectiveKind kind, const Parts& parts, weft_dtype dtype, int ranks) {
  std::vector<Transfer> transfers;
  size_t packed = 0;
  for (int peer = 0; peer < ranks; packed += parts.counts[peer++]) {
    transfers.push_back(read_transfer(kind, parts.buffer, parts.offsets ? parts.offsets[peer] : packed,
                                      parts.counts[peer], dtype, peer, ranks));
  }
  return transfers;
}

// Sends may overlap each other.
void check_apart(std::vector<Transfer> transfers) {
  std::erase_if(transfers, [](const Transfer& transfer) { return transfer.bytes() == 0; });
  std::ranges::sort(transfers, {}, &Transfer::buffer);
  const std::byte* any_end = nullptr;
  const std::byte* receives_end = nullptr;
  for (const Transfer& transfer : transfers) {
    if (std::less()(transfer.buffer, transfer.sends() ? receives_end : any_end)) {
      fail(ErrorCode::invalid_argument, "the data {} rank {} at {} overlaps other data of the same call",
           transfer.sends() ? "for" : "from", transfer.peer(), static_cast<const void*>(transfer.buffer));
    }
    const std::byte* const end = transfer.buffer + transfer.bytes();
    any_end = std::max(any_end, end, std::less());
    if (!transfer.sends()) receives_end = end;
  }
}

int32_t checksum_of(std::span<const size_t> counts) {
  Checksum sum;
  for (const size_t count : counts) sum.add(count);
  return static_cast<int32_t>(sum.top_bits(32));
}

// Each rank starts with the next, so that they do not all turn to one peer first.
UnevenCall interleave(const Collective& signature, std::span<const Transfer> sends,
                      std::span<const Transfer> receives, int rank) {
  const Transfer& own = sends[rank];
  if (own.collective.count != receives[rank].collective.count) {
    fail(ErrorCode::invalid_argument, "this rank sends itself {} elements, but expects {} from itself",
         own.collective.count, receives[rank].collective.count);
  }
  UnevenCall uneven{{signature}};
  const size_t ranks = sends.size();
  for (size_t distance = 1; distance < ranks + (own.buffer != receives[rank].buffer); ++distance) {
    uneven.parts.push_back(sends[(rank + distance) % ranks]);
    uneven.parts.push_back(receives[(rank + ranks - distance) % ranks]);
  }
  check_apart(uneven.parts);
  return uneven;
}

}  // namespace

std::vector<Transfer> read_transfers(std::span<const weft_transfer> given, int ranks) {
  std::vector<Transfer> transfers;
  transfers.reserve(given.size());
  for (const auto& [direction, peer, buffer, count, dtype] : given) {
    if (direction != WEFT_SEND && direction != WEFT_RECV)
      fail(ErrorCode::invalid_argument, "{} is neither WEFT_SEND nor WEFT_RECV", static_cast<int>(direction));
    const CollectiveKind kind = direction == WEFT_SEND ? CollectiveKind::send : CollectiveKind::receive;
    transfers.push_back(read_transfer(kind, buffer, 0, count, dtype, peer, ranks));
  }
  if (transfers.size() > 1) check_apart(transfers);
  return transfers;
}

UnevenCall read_all_to_all_v(const Parts& in, const Parts& out, weft_dtype dtype, int rank, int ranks) {
  const Collective signature =
      read_call(CollectiveKind::all_to_all_v, 0, dtype, WEFT_SUM, 0, ranks).collective;
  return interleave(signature, read_parts(CollectiveKind::send, in, dtype, ranks),
                    read_parts(CollectiveKind::receive, out, dtype, ranks), rank);
}

UnevenCall read_all_gather_v(const void* in, const Parts& out, weft_dtype dtype, int rank, int ranks) {
  const std::vector<Transfer> receives = read_parts(CollectiveKind::receive, out, dtype, ranks);
  std::vector<Transfer> sends;
  size_t total = 0;
  for (int peer = 0; peer < ranks; total += out.counts[peer++])
    sends.push_back(read_transfer(CollectiveKind::send, in, 0, out.counts[rank], dtype, peer, ranks));
  Collective signature = read_call(CollectiveKind::all_gather_v, total, dtype, WEFT_SUM, 0, ranks).collective;
  signature.root = checksum_of({out.counts, static_cast<size_t>(ranks)});
  return interleave(signature, sends, receives, rank);
}

}  // namespace weft
