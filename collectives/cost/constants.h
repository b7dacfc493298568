// The cost model's figures for Weft's own paths. Rates of links come from the topology, NCCL's figures are in
// nccl_model.cc, and the kernels' are in kernel_plan.cc.
#pragma once

#include "topology/model/tiers.h"

namespace weft {

struct LinkCosts {
  double latency_us;       // from the end of a send to the start of its receive, for an empty message
  double message_us;       // of processor time, at each end
  double cpu_gbyte_per_s;  // at which a processor fills or empties a message
  double efficiency;       // payload over the wire's rate
};

inline constexpr LinkCosts kTcpCosts{
    .latency_us = 10, .message_us = 10, .cpu_gbyte_per_s = 3, .efficiency = 0.957};
inline constexpr LinkCosts kRdmaCosts{
    .latency_us = 2, .message_us = 0.3, .cpu_gbyte_per_s = 10, .efficiency = 0.95};
inline constexpr LinkCosts kSharedMemoryCosts{
    .latency_us = 0.3, .message_us = 0.1, .cpu_gbyte_per_s = 10, .efficiency = 1};

constexpr const LinkCosts& network_costs(LinkKind link) {
  return link == LinkKind::ethernet ? kTcpCosts : kRdmaCosts;
}

// Messages from many senders meet at a NIC and in the switches' queues. Talking to this many hosts at once
// halves the rate.
inline constexpr double kPeersThatHalveTheRate = 512;

// Where ranks outnumber their cores: the processor time that passes in other ranks' polls before one gets
// its turn, and the part of the time on the wires that the work does not hide, or the reverse.
inline constexpr double kWakeUs = 15;
inline constexpr double kUnhiddenPart = 0.25;

// For hosts whose network the job's tiers do not show, such as the trays of one NVLink domain.
inline constexpr double kUnseenNicGbytePerS = 25;

// GPU data through pinned host memory: the hand-overs between the stream and the host, and the copies.
inline constexpr double kStagingUs = 30;
inline constexpr double kStagingGbytePerS = 24;

// A kernel's launch, and a GPU's memory where its rate is unknown.
inline constexpr double kKernelLaunchUs = 1.5;
inline constexpr double kUnknownGpuMemoryGbytePerS = 2000;

constexpr double transfer_time_us(double bytes, double gbyte_per_s) { return bytes / (gbyte_per_s * 1e3); }

}  // namespace weft
