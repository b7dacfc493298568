// The memory that the kernels and their host side share.
#pragma once

#include <weft/device/watch.h>

#include <cstddef>
#include <cstdint>

#include "collectives/kernel_limits.h"
#include "collectives/moe/layout.h"
#include "runtime/call/call.h"
#include "runtime/cuda/kernels/primitives/pipe.h"

namespace weft::cuda {

using namespace device::detail;
static_assert(kWatchedRanks == kMaxCudaRanks);

// Eight bytes and their flag. Only an 8-byte store is indivisible, on NVLink and PCIe alike, so each half has
// the flag: a reader that sees both needs no fence.
struct alignas(16) Packet {
  uint64_t halves[2];
};

// The first thing a rank sends in every call, whatever the algorithm.
struct Header {
  Collective signature;
  double factor;
  BufferMatch buffers;
};
inline constexpr int kHeaderPackets = sizeof(Header) / kCudaPacketPayload;

inline constexpr int kHeaderSlots = 8;
static_assert(kHeaderPackets <= kHeaderSlots);
inline constexpr size_t kPacketsPerShot = kCudaPacketBytes / kCudaPacketPayload;

// One a rank, on its GPU, all zero at the start. A rank polls only its own.
struct Workspace {
  // Each block of a kernel adds to both: once as it starts, and once as it leaves. A kernel's blocks add
  // kMaxCudaBlocks in all, so the first tells each of them its call's sequence number, also in a replayed
  // graph.
  unsigned long long tickets;  // with kFailedBit
  alignas(128) unsigned long long departures;
  alignas(128) uint32_t failed_call;  // its flag, for a kernel that took its tickets before the failure
  alignas(128) uint32_t long_sends_are_taken[kMaxPipeLanes];

  // Written by peers. Pairs are by the parity of the sequence number: a rank cannot be two calls ahead,
  // because every call waits for every peer's header.
  alignas(128) uint32_t a_peer_failed;  // its local rank, plus one
  alignas(128) Packet headers[2][kMaxCudaRanks][kHeaderSlots];
  uint64_t steps[kMaxCudaBlocks][kMaxCudaRanks];
  uint32_t claims[kMaxCudaBlocks][kMaxCudaRanks];
  Packet packets[2][2][kPacketsPerShot];               // by parity, then by shot
  PipeEnd pipe_ends[2][kMaxCudaRanks][kMaxPipeLanes];  // receiving, then sending

  // Read by peers. They also write to the first.
  alignas(128) std::byte staging[kCudaStagingBytes];
  std::byte pipes[kCudaPipeBytes];
  std::byte long_sends[kCudaLongSendBytes];
};
inline constexpr unsigned long long kFailedBit = 1ULL << 63;

// The marks of replays: for collectives, then for transfers.
struct ReplayCounts {
  uint64_t begun;
  uint64_t ended;
};

// More than a GPU can replay between two rounds of the watchdog.
inline constexpr uint64_t kReplaysKept = 1 << 14;

// The GPU's side of a control::Tally. The kernels keep it, so it counts the calls of replayed graphs too.
struct Meter {
  unsigned long long calls;
  unsigned long long bytes;
  unsigned long long nanoseconds;
};
inline constexpr size_t kMeters = 64;

// Where a call is to be counted. No meter: nowhere.
struct Metering {
  Meter* meter;
  uint64_t bytes;
};

// On the GPU, all zero at the start.
struct DeviceWords {
  uint32_t transfer_failed;
  ReplayCounts replays[2];
  uint64_t call_began_ns;  // of a call that is more than one kernel
  Meter meters[kMeters];
};

// With what only Weft's own kernels report.
struct HostWords : Watch {
  // From the kernels: a wait that is due a warning, and the first failure.
  struct Report {
    uint32_t reason;  // a StopReason, written last
    int32_t peer;
    uint32_t peer_has_entered;
    uint64_t sequence;
    Collective collective;
    uint64_t timeout_ns;
  };
  alignas(128) Report late;
  Report failure;
  // Of a kernel that has waited long: its sequence number, then 32 bits that change with time.
  uint64_t pulse;
  Collective signatures[kMaxCudaRanks];  // after a mismatch
  struct TransferReport {
    uint32_t reason;
    int32_t peer;
    bool sends;
    uint64_t label;
    uint64_t sent_label;  // after a mismatch
    uint64_t timeout_ns;
  } transfer_failure;
  moe::Fault routing_fault;
  struct NotFinite {
    uint32_t reason;
    uint64_t index;
    Collective collective;
  } not_finite;
  int32_t unreachable;      // by the probe
  ReplayCounts replays[2];  // each count above its mark's label
};

}  // namespace weft::cuda
