// A pipe carries chunks from one GPU to another, or between a GPU and its host. It has several lanes. Between
// GPUs each lane carries one span of a transfer, in chunks whose length and place the sender chooses. The
// host takes the chunks in order, so there chunk i takes lane i modulo their number.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collectives/collective.h"
#include "collectives/host_device.h"
#include "collectives/kernel_limits.h"

namespace weft::cuda {

// Of each lane. Between GPUs, a chunk and the news of its reading take two of the kernel's rounds each.
inline constexpr int kPipeSlots = 2;
inline constexpr int kPeerPipeSlots = 4;

// One lane's end, all zero at the start. The counts are of chunks, and never go back.
struct PipeEnd {
  uint64_t own_count;
  // Written by the other end.
  uint64_t peer_count;
  struct Slot {
    uint64_t label;  // of its chunk's transfer
    uint64_t place;  // between GPUs: the chunk's distance from the pipe's slots, above 32 bits of its length
  } slots[kPeerPipeSlots];
};

WEFT_HOST_DEVICE uint64_t label_of(size_t bytes, DataType type) {
  return bytes << 8 | static_cast<uint8_t>(type);
}

inline constexpr size_t kLongSendUnit = 512;

// One end of one transfer. Each chunk has a piece of every row, and the rows follow each other in the buffer.
struct Move {
  std::byte* buffer;
  size_t row_bytes;
  PipeEnd* mine;
  PipeEnd* theirs;
  std::byte* slots;
  int32_t rows;
  int16_t peer;  // the local rank at the other end; negative for the host
  int8_t after;  // the last move before it on the same pipe; negative for none
  bool sends;
  DataType type;
  // Of a long send, in kLongSendUnit: where its slots start in a lane's room for those, and the length of
  // each.
  uint16_t long_start = 0;
  uint16_t long_slot = 0;

  WEFT_HOST_DEVICE uint64_t label() const { return label_of(row_bytes, type); }
  // An empty transfer still has one.
  WEFT_HOST_DEVICE size_t chunks(size_t piece) const {
    return row_bytes == 0 ? 1 : (row_bytes + piece - 1) / piece;
  }
  WEFT_HOST_DEVICE size_t piece_of(size_t chunk, size_t piece) const {
    return row_bytes - chunk * piece < piece ? row_bytes - chunk * piece : piece;
  }
};

WEFT_HOST_DEVICE size_t slot_offset(int lane, uint64_t count, size_t slot_bytes, int slots = kPipeSlots) {
  return (lane * slots + (count & (slots - 1))) * slot_bytes;
}

}  // namespace weft::cuda
