// Eight bytes that carry their own flag, so that they need neither a fence nor a round trip (NCCL's LL
// protocol).
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

__device__ inline void send_packet(Packet* to, uint64_t word, uint32_t flag) {
  const uint64_t tag = uint64_t{flag} << 32;
  store_pair(to->halves, tag | (word & 0xffffffff), tag | (word >> 32));
}

__device__ inline Packet load_packet(const Packet* from) {
  Packet packet;
  load_pair(from->halves, packet.halves[0], packet.halves[1]);
  return packet;
}

__device__ inline bool has_flag(const Packet& packet, uint32_t flag) {
  const auto differs = [&](uint64_t half) { return static_cast<uint32_t>(half >> 32) ^ flag; };
  return (differs(packet.halves[0]) | differs(packet.halves[1])) == 0;
}

__device__ inline uint64_t payload_of(const Packet& packet) {
  return (packet.halves[0] & 0xffffffff) | (packet.halves[1] << 32);
}

}  // namespace weft::cuda
