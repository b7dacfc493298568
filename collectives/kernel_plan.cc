#include "collectives/kernel_plan.h"

#include <algorithm>

#include "collectives/gpu_kernel_plan.h"
#include "collectives/kernel_limits.h"
#include "support/units.h"

namespace weft {
namespace {

// All fitted on 2 to 8 cores of a Sapphire Rapids Xeon.
constexpr double kCoreGbytePerS =
    5;  // that a core writes to lines which others have read; it reads twice that
constexpr double kOneShotStall = 1.05;  // nothing overlaps its copies

// Between the busiest core and its peers.
struct HostTraffic {
  double written;
  double read;
  double fixed_us = 0;  // beyond the meeting
};

HostTraffic one_shot_traffic(const Collective& collective, double ranks) {
  const auto bytes = static_cast<double>(collective.bytes());
  const double written = bytes * (input_has_parts(collective.kind) ? ranks : 1);
  if (root_sends(collective.kind)) return {written, bytes};
  // A root that is the only one to read does so several times as fast.
  return {written,
          bytes * (collective.kind == CollectiveKind::reduce ? std::max((ranks - 1) / 4, 1.0) : ranks - 1)};
}

HostTraffic sliced_traffic(const Collective& collective, double ranks) {
  const auto bytes = static_cast<double>(collective.bytes());
  const double of_peers = bytes * (ranks - 1);
  constexpr double kRunningAheadUs = 2;  // what it is worth that senders need not wait, as they must here
  switch (collective.kind) {
    case CollectiveKind::all_reduce: return {of_peers / ranks, 2 * of_peers / ranks, 0.3 + 0.035 * ranks};
    case CollectiveKind::all_gather: return {bytes, of_peers, 0.02 * (ranks + 1)};
    case CollectiveKind::broadcast: return {bytes, bytes, 0.2};
    case CollectiveKind::reduce: return {bytes, bytes, 0.2 * ranks};
    case CollectiveKind::gather: return {bytes, of_peers, kRunningAheadUs};
    case CollectiveKind::scatter: return {of_peers, bytes, kRunningAheadUs};
    default: return {of_peers, of_peers, 0.15 + 0.005 * ranks};
  }
}

size_t host_share(const Collective& collective, int ranks) {
  constexpr size_t kBroadcastSlice = 64 * kKiB;
  constexpr size_t kLongCall = 4 * kMiB;  // nothing of it stays in L2 anyway
  size_t share =
      (collective.whole_bytes(ranks) >= kLongCall ? kHostSliceBytes : kHostUsualSliceBytes) / ranks;
  // A root and the others overlap only from slice to slice.
  if (collective.kind == CollectiveKind::reduce)
    share = std::min(share, std::max(32 * kKiB, collective.bytes() / 4));
  if (collective.kind == CollectiveKind::broadcast)
    share = collective.bytes() <= kBroadcastSlice ? collective.bytes() / 4 : kBroadcastSlice;
  return std::clamp(share / kHostShareGranule * kHostShareGranule, kHostShareGranule, kHostShareBytes);
}

std::optional<KernelPlan> plan_on_host(Kernel kernel, const DomainModel& domain,
                                       const Collective& collective) {
  const int ranks = domain.ranks;
  const auto time_us = [&](const HostTraffic& traffic, double stall) {
    return 0.4 + 0.045 * ranks + traffic.fixed_us +
           stall * (traffic.written + traffic.read / 2) * 1e-3 / std::min(domain.gbyte_per_s, kCoreGbytePerS);
  };
  const size_t input = collective.input_bytes(ranks);
  if (kernel == Kernel::one_shot) {
    if (input > kHostOneShotBytes) return std::nullopt;
    return KernelPlan{.kernel = kernel,
                      .predicted_us = time_us(one_shot_traffic(collective, ranks), kOneShotStall)};
  }
  if (kernel != Kernel::pipeline || collective.count == 0) return std::nullopt;
  return KernelPlan{.kernel = kernel,
                    .predicted_us = time_us(sliced_traffic(collective, ranks), 1),
                    .max_share = host_share(collective, ranks),
                    .stream_output = collective.kind != CollectiveKind::broadcast &&
                                     input + collective.output_bytes(ranks) >= kHostStreamingFrom};
}

}  // namespace

std::string_view name_of(Kernel kernel, CollectiveKind kind) {
  if (kernel == Kernel::one_shot) return "one-shot";
  if (kernel == Kernel::two_shot_packet) return "two-shot-packet";
  if (kind > CollectiveKind::barrier) return "direct";
  return kind == CollectiveKind::all_reduce ? "two-shot" : "pipeline";
}

std::optional<KernelPlan> plan_kernel(Kernel kernel, const DomainModel& domain,
                                      const Collective& collective) {
  return domain.memory == MemoryKind::host ? plan_on_host(kernel, domain, collective)
                                           : plan_gpu_kernel(kernel, domain, collective);
}

}  // namespace weft
