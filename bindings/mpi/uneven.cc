#include "bindings/mpi/uneven.h"

#include <algorithm>
#include <span>

namespace weft::mpi {
namespace {

// Up to this many bytes from all ranks together, an all-gather of padded parts is quicker.
constexpr size_t kShortGather = 16384;

using Side = std::span<const Buffer>;

// The parts of one side of a call as runs of bytes: where they lie, or in a packed copy.
class Runs {
 public:
  Runs(Side parts, bool copies) : parts_(parts), lists_(2 * parts.size()) {
    size_t total = 0;
    for (const Buffer& part : parts) {
      copies |= !part.is_dense();
      if (part.bytes() > 0 && (total == 0 || part.address() < base_)) base_ = part.address();
      total += part.bytes();
    }
    if (copies) base_ = (copy_ = allocate(total)).get();
    for (size_t index = 0, packed = 0; index < parts.size(); packed += lists_[index++]) {
      lists_[index] = parts[index].bytes();
      if (lists_[index] > 0) lists_[parts.size() + index] = copies ? packed : parts[index].address() - base_;
    }
  }

  std::byte* base() const { return base_; }
  const size_t* counts() const { return lists_.data(); }
  const size_t* offsets() const { return lists_.data() + parts_.size(); }
  weft_transfer transfer(weft_direction direction, size_t index, int peer) const {
    return {direction, peer, base_ + offsets()[index], counts()[index], WEFT_UINT8};
  }

  void pack(MPI_Comm comm) const {
    for (size_t index = 0; copy_ && index < parts_.size(); ++index)
      parts_[index].pack(base_ + offsets()[index], comm);
  }
  void unpack(MPI_Comm comm) const {
    for (size_t index = 0; copy_ && index < parts_.size(); ++index)
      parts_[index].unpack(base_ + offsets()[index], comm);
  }

 private:
  Side parts_;
  std::vector<size_t> lists_;
  Bytes copy_;
  std::byte* base_ = nullptr;
};

Buffer longest_of(Side parts) { return parts.empty() ? Buffer() : std::ranges::max(parts, {}, &Buffer::bytes); }

// `bytes` is what all ranks know of the size.
Route agree_on_uneven_route(Communicator& comm, Side send, Side receive, size_t bytes, bool has_root) {
  if (std::ranges::any_of(send, &Buffer::is_missing) || std::ranges::any_of(receive, &Buffer::is_missing))
    return Route::invalid;
  const Route route = comm.enter(bytes, has_root);
  return route == Route::weft && comm.ask_now_and_then(longest_of(send), longest_of(receive))
             ? Route::device_memory
             : route;
}

template <class Move>
void move_parts(Communicator& comm, Side send, Side receive, bool copies_in, const Move& move) {
  for (const bool is_retry : {false, true}) {
    const Runs in(send, copies_in || is_retry);
    const Runs out(receive, is_retry);
    in.pack(comm.mpi());
    const weft_status status = move(in, out);
    // Weft has refused, before sending anything, buffers that overlap or are on a device.
    if (status == WEFT_ERROR_INVALID_ARGUMENT && !is_retry) {
      comm.note_copy_of(longest_of(send));
      comm.note_copy_of(longest_of(receive));
      continue;
    }
    comm.check(status);
    return out.unpack(comm.mpi());
  }
}

// As sends and receives, so that a sender does not wait for the other ranks.
Route run_rooted(Communicator& comm, const Data& own, const Parts& parts, int root, bool gathers) {
  const bool is_root = comm.rank() == root;
  const bool is_in_place = is_root && own.address == MPI_IN_PLACE;
  if (!comm.is_rank(root) || (is_root && parts.empty())) return Route::invalid;
  Buffer mine;
  if (!is_in_place) {
    const Array array(own);
    if (array.route == Route::invalid) return Route::invalid;
    mine = array.buffer();
  }
  Parts others;
  if (is_in_place) (others = parts)[root] = {};
  const Side all = is_in_place ? others : parts;
  const Side send = gathers ? Side(&mine, 1) : all;
  const Side receive = gathers ? all : Side(&mine, 1);
  if (const Route route = agree_on_uneven_route(comm, send, receive, 0, true); route != Route::weft) return route;
  move_parts(comm, send, receive, false, [&](const Runs& in, const Runs& out) {
    std::vector<weft_transfer> transfers;
    transfers.reserve(all.size() + 1);
    transfers.push_back(gathers ? in.transfer(WEFT_SEND, 0, root) : out.transfer(WEFT_RECV, 0, root));
    for (int peer = 0; peer < std::ssize(all); ++peer)
      transfers.push_back(gathers ? out.transfer(WEFT_RECV, peer, peer) : in.transfer(WEFT_SEND, peer, peer));
    return weft_exchange(comm.weft(), transfers.data(), transfers.size(), WEFT_HOST);
  });
  return Route::weft;
}

void all_gather_padded(const Communicator& comm, const Buffer& mine, const Parts& receive, size_t longest) {
  const Bytes all = std::make_unique<std::byte[]>(longest * comm.size());
  std::byte* const own = all.get() + comm.rank() * longest;
  mine.pack(own, comm.mpi());
  comm.check(weft_all_gather(comm.weft(), own, all.get(), longest, WEFT_UINT8, WEFT_HOST));
  for (int rank = 0; rank < comm.size(); ++rank) receive[rank].unpack(all.get() + rank * longest, comm.mpi());
}

}  // namespace

Route all_gather_v(Communicator& comm, const Data& send, const Parts& receive) {
  if (receive.empty()) return Route::invalid;
  Buffer mine = receive[comm.rank()];
  if (send.address != MPI_IN_PLACE) {
    const Array sent(send);
    if (sent.route == Route::invalid || sent.bytes != mine.bytes()) return Route::invalid;
    mine = sent.buffer();
  }
  const size_t longest = longest_of(receive).bytes();  // here all ranks have all the counts
  const Route route = agree_on_uneven_route(comm, {&mine, 1}, receive, longest * comm.size(), false);
  if (route != Route::weft) return route;
  if (longest * comm.size() <= kShortGather) {
    all_gather_padded(comm, mine, receive, longest);
    return route;
  }
  move_parts(comm, {&mine, 1}, receive, false, [&](const Runs& in, const Runs& out) {
    return weft_all_gather_v(comm.weft(), in.base(), out.base(), out.counts(), out.offsets(), WEFT_UINT8, WEFT_HOST);
  });
  return route;
}

Route all_to_all_v(Communicator& comm, const Parts& send, const Parts& receive) {
  if (send.empty() || receive.empty()) return Route::invalid;
  if (const Route route = agree_on_uneven_route(comm, send, receive, 0, false); route != Route::weft) return route;
  move_parts(comm, send, receive, &send == &receive, [&](const Runs& in, const Runs& out) {
    return weft_all_to_all_v(comm.weft(), in.base(), in.counts(), in.offsets(), out.base(), out.counts(),
                             out.offsets(), WEFT_UINT8, WEFT_HOST);
  });
  return Route::weft;
}

Route gather_v(Communicator& comm, const Data& send, const Parts& receive, int root) {
  return run_rooted(comm, send, receive, root, true);
}

Route scatter_v(Communicator& comm, const Parts& send, const Data& receive, int root) {
  return run_rooted(comm, receive, send, root, false);
}

}  // namespace weft::mpi
