#include "collectives/kernel_plan.h"

#include <algorithm>

#include "collectives/gpu_kernel_plan.h"
#include "collectives/kernel_limits.h"
#include "support/units.h"

namespace weft {
namespace {

// Fitted on 2 to 16 cores of an Emerald Rapids Xeon. Larger slices fall out of L2, and smaller ones need more
// flags.
constexpr size_t kHostSlice = 256 * kKiB;
constexpr size_t kHostCopyShare = 64 * kKiB;
constexpr size_t kHostStreamingFrom = 2 * kMiB;
constexpr double kCoreGbytePerS =
    5;  // that a core writes to lines which others have read; it reads twice that
constexpr double kOneShotStall = 1.05;  // nothing overlaps its copies

// What a rank reads from its peers in one exchange, if every byte moves only as far as it must.
double least_bytes(const Collective& collective, int ranks) {
  const auto bytes = static_cast<double>(collective.bytes());
  if (collective.kind == CollectiveKind::broadcast) return bytes;
  return bytes * (ranks - 1) / (collective.kind == CollectiveKind::all_reduce ? ranks : 1);
}

// In one shot, an all-reduce reads every peer's whole input.
double one_shot_bytes(const Collective& collective, int ranks) {
  return least_bytes(collective, ranks) * (collective.kind == CollectiveKind::all_reduce ? ranks : 1);
}

int exchanges(const Collective& collective) { return collective.kind == CollectiveKind::all_reduce ? 2 : 1; }

std::optional<KernelPlan> plan_on_host(Kernel kernel, const DomainModel& domain,
                                       const Collective& collective) {
  const int ranks = domain.ranks;
  const double meeting_us = 0.6 + 0.045 * ranks;
  const auto moving_us = [&](double written, double read) {
    return (written + read / 2) * 1e-3 / std::min(domain.gbyte_per_s, kCoreGbytePerS);
  };
  const auto input = static_cast<double>(collective.input_bytes(ranks));
  if (kernel == Kernel::one_shot) {
    if (input > kHostOneShotBytes) return std::nullopt;
    return KernelPlan{
        .kernel = kernel,
        .predicted_us = meeting_us + kOneShotStall * moving_us(input, one_shot_bytes(collective, ranks))};
  }
  if (kernel != Kernel::pipeline || collective.count == 0) return std::nullopt;

  const bool folds = reduces(collective.kind);
  const size_t share = folds ? kHostSlice / ranks / kHostShareGranule * kHostShareGranule : kHostCopyShare;
  const double us_per_peer = exchanges(collective) == 2 ? 0.15 : folds ? 0.06 : 0.025;
  const double least = least_bytes(collective, ranks);
  return KernelPlan{.kernel = kernel,
                    .predicted_us = meeting_us + us_per_peer * ranks +
                                    moving_us(folds ? least : input, least * exchanges(collective)),
                    .max_share = std::clamp(share, kHostShareGranule, kHostShareBytes),
                    .stream_output = collective.output_bytes(ranks) >= kHostStreamingFrom};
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
