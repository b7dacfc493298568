#include "bindings/mpi/uneven.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "bindings/mpi/call.h"

namespace weft::mpi {
namespace {

constexpr uint64_t kCallsOfAForecast = 64;
// Short parts are quicker in slots of one length, which Weft's planned collectives can move.
constexpr size_t kLongestSlot = 1024;
constexpr size_t kMostBytesInSlots = 32768;
using Length = uint64_t;  // heads a slot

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

// One rank's side of a call. A side with a single part is for the root.
struct UnevenCall {
  weft_collective collective;
  Forecast& forecast;
  Side send;
  Side receive;
  int root = 0;

  int peer_of(Side side, size_t index) const { return side.size() == 1 ? root : static_cast<int>(index); }
};

Route agree_on_uneven_route(Communicator& comm, const UnevenCall& call) {
  size_t bytes = 0;
  Forecast& forecast = call.forecast;
  for (const Side side : {call.send, call.receive}) {
    for (const Buffer& part : side) {
      if (part.is_missing()) return Route::invalid;
      bytes += part.bytes();
      forecast.longest_part = std::max(forecast.longest_part, part.bytes());
      forecast.has_seen_device |= part.bytes() >= kAskAboutDevicesFrom && part.is_on_device();
    }
  }
  const Route route = comm.enter(bytes, call.collective == WEFT_GATHER || call.collective == WEFT_SCATTER);
  if (route != Route::weft) return route;
  if (!forecast.is_on_devices && forecast.calls++ % kCallsOfAForecast == 0) {
    std::array<uint64_t, 2> most{std::exchange(forecast.longest_part, 0), forecast.has_seen_device};
    comm.check(weft_all_reduce(comm.weft(), most.data(), most.data(), 2, WEFT_UINT64, WEFT_MAX, WEFT_HOST));
    const size_t slot = sizeof(Length) + (most[0] + 7) / 8 * 8;
    forecast.slot_bytes = most[0] <= kLongestSlot && slot * comm.size() <= kMostBytesInSlots ? slot : 0;
    forecast.is_on_devices = most[1] != 0;
  }
  return forecast.is_on_devices ? Route::device_memory : route;
}

template <class Move>
void move_parts(const Communicator& comm, Side send, Side receive, const Move& move) {
  for (const bool is_retry : {false, true}) {
    const bool is_in_place = std::ranges::equal(send, receive, {}, &Buffer::address, &Buffer::address);
    const Runs in(send, is_retry || is_in_place);
    const Runs out(receive, is_retry);
    in.pack(comm.mpi());
    const weft_status status = move(in, out);
    // Weft has refused, before sending anything, buffers that overlap or are on a device.
    if (status == WEFT_ERROR_INVALID_ARGUMENT && !is_retry) continue;
    comm.check(status);
    return out.unpack(comm.mpi());
  }
}

// As sends and receives, so that a rank waits only for its own peers. Shorter parts have travelled already.
void exchange_parts(const Communicator& comm, const UnevenCall& call, size_t least_bytes) {
  const auto without_short = [&](Side side) {
    Parts parts(side.begin(), side.end());
    std::ranges::replace_if(parts, [&](const Buffer& part) { return part.bytes() < least_bytes; }, Buffer());
    return parts;
  };
  move_parts(
      comm, without_short(call.send), without_short(call.receive), [&](const Runs& in, const Runs& out) {
        std::vector<weft_transfer> transfers;
        for (const weft_direction direction : {WEFT_SEND, WEFT_RECV}) {
          const Side side = direction == WEFT_SEND ? call.send : call.receive;
          const Runs& runs = direction == WEFT_SEND ? in : out;
          for (size_t index = 0; index < side.size(); ++index) {
            if (runs.counts()[index] < least_bytes) continue;
            transfers.push_back({direction, call.peer_of(side, index), runs.base() + runs.offsets()[index],
                                 runs.counts()[index], WEFT_UINT8});
          }
        }
        return weft_exchange(comm.weft(), transfers.data(), transfers.size(), WEFT_HOST);
      });
}

// Returns whether some part is too long for its slot, which then has only its length.
bool move_slots(Communicator& comm, const UnevenCall& call, size_t slot_bytes) {
  std::vector<std::byte>& slots = comm.uneven.slots;
  slots.resize(std::max(slots.size(), (call.send.size() + call.receive.size()) * slot_bytes));
  std::byte* const in = slots.data();
  std::byte* const out = in + call.send.size() * slot_bytes;
  bool has_long = false;
  const auto fits = [&](const Buffer& part) {
    const bool is_long = sizeof(Length) + part.bytes() > slot_bytes;
    has_long |= is_long;
    return !is_long;
  };
  for (std::byte* slot = in; const Buffer& part : call.send) {
    const Length length = part.bytes();
    std::memcpy(slot, &length, sizeof length);
    if (fits(part)) part.pack(slot + sizeof length, comm.mpi());
    slot += slot_bytes;
  }
  comm.check(dispatch(comm, {.collective = call.collective, .bytes = slot_bytes, .root = call.root}, in, out,
                      WEFT_HOST));
  for (size_t index = 0; index < call.receive.size(); ++index) {
    const Buffer& part = call.receive[index];
    Length length = 0;
    std::memcpy(&length, out + index * slot_bytes, sizeof length);
    if (length != part.bytes()) comm.refuse_counts(call.peer_of(call.receive, index), length, part.bytes());
    if (fits(part)) part.unpack(out + index * slot_bytes + sizeof length, comm.mpi());
  }
  return has_long;
}

// False if the forecast is for long parts.
bool run_in_slots(Communicator& comm, const UnevenCall& call) {
  const size_t slot_bytes = call.forecast.slot_bytes;
  if (slot_bytes > 0 && move_slots(comm, call, slot_bytes))
    exchange_parts(comm, call, slot_bytes - sizeof(Length) + 1);
  return slot_bytes > 0;
}

Route run_rooted(Communicator& comm, const Data& own, Parts& parts, int root, bool gathers) {
  const bool is_root = comm.rank() == root;
  if (!comm.is_rank(root) || (is_root && parts.empty())) return Route::invalid;
  Buffer mine;
  if (is_root && own.address == MPI_IN_PLACE) {
    parts[root] = {};
  } else if (const Array array(own); array.route == Route::invalid) {
    return Route::invalid;
  } else {
    mine = array.buffer();
  }
  const UnevenCall call = gathers ? UnevenCall{WEFT_GATHER, comm.uneven.gather, {&mine, 1}, parts, root}
                                  : UnevenCall{WEFT_SCATTER, comm.uneven.scatter, parts, {&mine, 1}, root};
  const Route route = agree_on_uneven_route(comm, call);
  if (route == Route::weft && !run_in_slots(comm, call)) exchange_parts(comm, call, 0);
  return route;
}

}  // namespace

// Here all ranks have all the counts.
Route all_gather_v(Communicator& comm, const Data& send, const Parts& receive) {
  if (receive.empty()) return Route::invalid;
  Buffer mine = receive[comm.rank()];
  if (send.address != MPI_IN_PLACE) {
    const Array sent(send);
    if (sent.route == Route::invalid) return Route::invalid;
    if (sent.bytes != mine.bytes()) return comm.refuse_own_counts(sent.bytes, mine.bytes());
    mine = sent.buffer();
  }
  const UnevenCall call{WEFT_ALL_GATHER, comm.uneven.all_gather, {&mine, 1}, receive};
  const size_t slot_bytes = sizeof(Length) + std::ranges::max(receive, {}, &Buffer::bytes).bytes();
  const Route route = agree_on_uneven_route(comm, call);
  if (route != Route::weft) return route;
  if (slot_bytes * comm.size() <= kMostBytesInSlots) {
    move_slots(comm, call, slot_bytes);
    return route;
  }
  move_parts(comm, call.send, receive, [&](const Runs& in, const Runs& out) {
    return weft_all_gather_v(comm.weft(), in.base(), out.base(), out.counts(), out.offsets(), WEFT_UINT8,
                             WEFT_HOST);
  });
  return route;
}

Route all_to_all_v(Communicator& comm, const Parts& send, const Parts& receive) {
  if (send.empty() || receive.empty()) return Route::invalid;
  const UnevenCall call{WEFT_ALL_TO_ALL, comm.uneven.all_to_all, send, receive};
  const Route route = agree_on_uneven_route(comm, call);
  if (route != Route::weft || run_in_slots(comm, call)) return route;
  move_parts(comm, send, receive, [&](const Runs& in, const Runs& out) {
    return weft_all_to_all_v(comm.weft(), in.base(), in.counts(), in.offsets(), out.base(), out.counts(),
                             out.offsets(), WEFT_UINT8, WEFT_HOST);
  });
  return route;
}

Route gather_v(Communicator& comm, const Data& send, Parts& receive, int root) {
  return run_rooted(comm, send, receive, root, true);
}

Route scatter_v(Communicator& comm, Parts& send, const Data& receive, int root) {
  return run_rooted(comm, receive, send, root, false);
}

}  // namespace weft::mpi
