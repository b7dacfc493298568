#include "bindings/mpi/buffer.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>

#include "bindings/mpi/handle_cache.h"

namespace weft::mpi {
namespace {

// MPI_BOTTOM is null, and types that go with it hold whole addresses.
std::byte* displaced(const std::byte* address, MPI_Count bytes) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(address) + bytes);
}

// MPICH 4.0 takes MPI_BOTTOM for a null pointer when it packs, so the same data is described from elsewhere.
template <class Use>
int without_bottom(void* address, int count, MPI_Datatype type, const Use& use) {
  if (address != MPI_BOTTOM) return use(address, count, type);
  char anchor = 0;
  const MPI_Aint back = -reinterpret_cast<MPI_Aint>(&anchor);
  MPI_Datatype shifted = MPI_DATATYPE_NULL;
  PMPI_Type_create_hindexed_block(1, count, &back, type, &shifted);
  PMPI_Type_commit(&shifted);
  const int error = use(&anchor, 1, shifted);
  PMPI_Type_free(&shifted);
  return error;
}

// For an element too large for MPI_Pack, which counts bytes in an int. `copy` gets a type of so many bytes.
template <class Copy>
int as_one_run(size_t bytes, const Copy& copy) {
  constexpr int kBlock = 1 << 30;
  MPI_Datatype block = MPI_DATATYPE_NULL;
  MPI_Datatype run = MPI_DATATYPE_NULL;
  PMPI_Type_contiguous(kBlock, MPI_BYTE, &block);
  const std::array counts{static_cast<int>(bytes / kBlock), static_cast<int>(bytes % kBlock)};
  const std::array<MPI_Aint, 2> places{0, static_cast<MPI_Aint>(bytes) - counts[1]};
  const std::array<MPI_Datatype, 2> types{block, MPI_BYTE};
  PMPI_Type_create_struct(2, counts.data(), places.data(), types.data(), &run);
  PMPI_Type_commit(&run);
  const int error = copy(run);
  PMPI_Type_free(&run);
  PMPI_Type_free(&block);
  return error;
}

}  // namespace

Buffer Buffer::part(MPI_Count first, size_t count) const {
  return {displaced(address_, first * layout_.extent), count, type_, layout_};
}

// The kernel can try the address without crashing us, whoever made the device. That takes longer than a short
// call, so it is asked once for each 2 MiB, the least that a driver reserves.
bool Buffer::is_on_device() const {
  if (bytes() == 0) return false;
  static thread_local HandleCache<uintptr_t, bool> on_host;
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{displaced(address_, layout_.first_byte), 1};
  const uintptr_t region = reinterpret_cast<uintptr_t>(from.iov_base) >> 21;
  if (on_host.find(region) != nullptr) return false;
  if (::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT) return true;
  on_host.put(region, true);
  return false;
}

template <class Convert>
void Buffer::in_pieces(const Convert& convert) const {
  for (size_t done = 0; bytes() > 0 && done < count_;) {
    const Buffer piece =
        part(static_cast<MPI_Count>(done), std::clamp<size_t>(INT_MAX / layout_.size, 1, count_ - done));
    throw_if_raised(without_bottom(piece.address_, static_cast<int>(piece.count_), type_,
                                   [&](void* address, int count, MPI_Datatype type) {
                                     return convert(address, count, type, done * layout_.size, piece.bytes());
                                   }));
    done += piece.count_;
  }
}

void Buffer::pack(std::byte* to, MPI_Comm comm) const {
  if (is_dense() && !is_on_device()) return void(std::copy_n(address_, bytes(), to));
  in_pieces([&](const void* elements, int count, MPI_Datatype type, size_t offset, size_t bytes) {
    int position = 0;
    if (bytes <= INT_MAX)
      return PMPI_Pack(elements, count, type, to + offset, static_cast<int>(bytes), &position, comm);
    return as_one_run(bytes, [&](MPI_Datatype run) {
      return PMPI_Allgather(elements, count, type, to + offset, 1, run, MPI_COMM_SELF);
    });
  });
}

void Buffer::unpack(const std::byte* from, MPI_Comm comm) const {
  if (is_dense() && !is_on_device()) return void(std::copy_n(from, bytes(), address_));
  in_pieces([&](void* elements, int count, MPI_Datatype type, size_t offset, size_t bytes) {
    int position = 0;
    if (bytes <= INT_MAX)
      return PMPI_Unpack(from + offset, static_cast<int>(bytes), &position, elements, count, type, comm);
    return as_one_run(bytes, [&](MPI_Datatype run) {
      return PMPI_Allgather(from + offset, 1, run, elements, count, type, MPI_COMM_SELF);
    });
  });
}

}  // namespace weft::mpi
