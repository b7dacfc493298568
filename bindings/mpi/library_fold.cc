#include "bindings/mpi/library_fold.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

namespace weft::mpi {
namespace {

// Up to this many bytes from all ranks together, whoever needs the result folds all of it.
constexpr size_t kShortFold = 16384;

// Leaves the result in the last of the `ranks` arrays.
void fold_tree(const Buffer& first, size_t stride, unsigned ranks, MPI_Op op) {
  if (ranks == 1) return;
  const unsigned left = std::bit_floor(ranks - 1);
  fold_tree(first, stride, left, op);
  fold_tree({first.address() + left * stride, first.count(), first.type(), first.layout()}, stride,
            ranks - left, op);
  throw_if_raised(PMPI_Reduce_local(first.address() + (left - 1) * stride,
                                    first.address() + (ranks - 1) * stride, static_cast<int>(first.count()),
                                    first.type(), op));
}

// `packed` has `count` elements of the type of `like` from each rank. Returns where in it the result is.
std::byte* fold_packed(const Communicator& comm, std::byte* packed, size_t count, const Buffer& like,
                       MPI_Op op) {
  const Layout& layout = like.layout();
  const size_t bytes = count * layout.size;
  const auto ranks = static_cast<unsigned>(comm.size());
  if (count == 0) return packed;
  std::byte* const last = packed + (ranks - 1) * bytes;
  if (layout.is_dense) {
    fold_tree({packed, count, like.type(), layout}, bytes, ranks, op);
    return last;
  }
  // An operator expects the type's own layout, whose bounds and extent may be negative.
  constexpr MPI_Count kAlignment = alignof(std::max_align_t);
  const MPI_Count reach = static_cast<MPI_Count>(count - 1) * layout.extent;
  const MPI_Count lowest = (layout.first_byte + std::min<MPI_Count>(reach, 0)) & -kAlignment;
  const MPI_Count end =
      layout.first_byte + std::max<MPI_Count>(reach, 0) + std::max(layout.true_extent, layout.extent);
  const size_t stride = (end - lowest + kAlignment - 1) & -kAlignment;
  const Bytes room = allocate(ranks * stride);
  const auto array = [&](unsigned rank) {
    return Buffer(room.get() + rank * stride - lowest, count, like.type(), layout);
  };
  for (unsigned rank = 0; rank < ranks; ++rank) array(rank).unpack(packed + rank * bytes, comm.mpi());
  fold_tree(array(0), stride, ranks, op);
  array(ranks - 1).pack(last, comm.mpi());
  return last;
}

void fold_whole(const Communicator& comm, const Call& call, MPI_Op op) {
  const Bytes all = allocate(call.bytes * comm.size());
  std::byte* const mine = all.get() + comm.rank() * call.bytes;
  call.in.pack(mine, comm.mpi());
  comm.check(call.collective == WEFT_REDUCE
                 ? weft_gather(comm.weft(), mine, all.get(), call.bytes, WEFT_UINT8, call.root, WEFT_HOST)
                 : weft_all_gather(comm.weft(), mine, all.get(), call.bytes, WEFT_UINT8, WEFT_HOST));
  if (call.out.count() > 0)
    call.out.unpack(fold_packed(comm, all.get(), call.in.count(), call.in, op), comm.mpi());
}

// Each rank folds a share. They are padded to one length, so that Weft's planned collectives can move them.
void fold_shares(const Communicator& comm, const Call& call, MPI_Op op, std::span<const MPI_Count> shares) {
  const size_t longest = std::ranges::max(shares);
  const size_t element = call.in.layout().size;
  const size_t bytes = longest * element;
  const Bytes sent = std::make_unique<std::byte[]>(bytes * comm.size());
  const Bytes received = allocate(bytes * comm.size());
  MPI_Count first = 0;
  for (int rank = 0; rank < comm.size(); first += shares[rank++])
    call.in.part(first, shares[rank]).pack(sent.get() + rank * bytes, comm.mpi());
  comm.check(weft_all_to_all(comm.weft(), sent.get(), received.get(), bytes, WEFT_UINT8, WEFT_HOST));

  // The operator must not see the padding.
  const size_t mine = shares[comm.rank()] * element;
  for (int rank = 1; mine < bytes && rank < comm.size(); ++rank)
    std::memmove(received.get() + rank * mine, received.get() + rank * bytes, mine);
  const std::byte* const result = fold_packed(comm, received.get(), shares[comm.rank()], call.in, op);
  if (call.collective == WEFT_REDUCE_SCATTER || call.out_offset) return call.out.unpack(result, comm.mpi());

  // Only the last shares are short, so they all follow each other.
  comm.check(call.collective == WEFT_REDUCE
                 ? weft_gather(comm.weft(), result, sent.get(), bytes, WEFT_UINT8, call.root, WEFT_HOST)
                 : weft_all_gather(comm.weft(), result, sent.get(), bytes, WEFT_UINT8, WEFT_HOST));
  call.out.unpack(sent.get(), comm.mpi());
}

}  // namespace

void fold_with_library(Communicator& comm, const Call& call, MPI_Op op, std::span<const MPI_Count> shares) {
  if (!shares.empty()) return fold_shares(comm, call, op, shares);
  if (call.collective != WEFT_REDUCE_SCATTER && call.bytes * comm.size() <= kShortFold)
    return fold_whole(comm, call, op);
  std::vector<MPI_Count> even(comm.size());
  auto left = static_cast<MPI_Count>(call.in.count());
  const MPI_Count longest = (left + comm.size() - 1) / comm.size();
  for (MPI_Count& share : even) left -= share = std::min(left, longest);
  fold_shares(comm, call, op, even);
}

}  // namespace weft::mpi
