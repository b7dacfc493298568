// The memory that the kernels and their host side share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collectives/kernel_limits.h"
#include "runtime/call.h"
#include "runtime/cuda/pipe.h"

namespace weft::cuda {

// Eight bytes and their flag. Only an 8-byte store is indivisible, on NVLink and PCIe alike, so each half has
// the flag: a reader that sees both needs no fence.
struct alignas(16) Packet {
  uint64_t halves[2];
};

// The first thing a rank sends in every call, whatever the algorithm.
struct Header {
  Collective signature;
  double factor;
  Offer offer;
};
inline constexpr int kHeaderPackets = sizeof(Header) / kCudaPacketPayload;

inline constexpr size_t kPacketsPerShot = kCudaPacketBytes / kCudaPacketPayload;

// One a rank, on its GPU, all zero at the start. A rank polls only its own.
struct Workspace {
  // Each block of a kernel adds to both: once as it starts, and once as it leaves. A kernel's blocks add
  // kMaxCudaBlocks in all, so the first tells each of them its call's sequence number, also in a replayed
  // graph.
  unsigned long long tickets;  // with kFailedBit
  alignas(128) unsigned long long departures;
  alignas(128) uint32_t failed_call;  // its flag, for a kernel that took its tickets before the failure

  // Written by peers. Pairs are by the parity of the sequence number: a rank cannot be two calls ahead,
  // because every call waits for every peer's header.
  alignas(128) uint32_t a_peer_failed;
  uint64_t probes[kMaxCudaRanks];
  alignas(128) Packet headers[2][kMaxCudaRanks][8];
  uint64_t steps[kMaxCudaBlocks][kMaxCudaRanks];
  Packet packets[2][2][kPacketsPerShot];               // by parity, then by shot
  PipeEnd pipe_ends[2][kMaxCudaRanks][kMaxPipeLanes];  // receiving, then sending

  // Read by peers.
  alignas(128) std::byte staging[kCudaStagingBytes];
  std::byte pipes[kCudaPipeBytes];
};
inline constexpr unsigned long long kFailedBit = 1ULL << 63;

enum class StopReason : uint32_t { none, mismatch, timeout, peer_gone, peer_failed, aborted };

// In pinned host memory. Kernels touch it only when a wait grows long.
struct HostWords {
  // From the host.
  uint32_t abort;
  uint64_t gone;  // a bit for each member that will launch nothing more

  // From the kernels: a wait that is due a warning, and the first failure.
  struct Report {
    uint32_t reason;  // a StopReason, written last
    int32_t peer;
    uint32_t peer_has_entered;
    uint64_t sequence;
    Collective collective;
  };
  alignas(128) Report late;
  Report failure;
  uint64_t
      pulse;  // of a kernel that has waited long: its sequence number, then 32 bits that change with time
  Collective signatures[kMaxCudaRanks];  // after a mismatch
  struct TransferReport {
    uint32_t reason;
    int32_t member;
    bool sends;
    uint64_t label;
    uint64_t sent_label;  // after a mismatch
  } transfer_failure;
  uint64_t unreachable;  // by the probe
};

struct TeamView {
  std::byte* first_workspace;
  size_t stride;
  HostWords* host;
  uint64_t timeout_ns;
  int rank;
  int ranks;

  WEFT_HOST_DEVICE Workspace& workspace(int member) const {
    return *reinterpret_cast<Workspace*>(first_workspace + member * stride);
  }
};

}  // namespace weft::cuda
