#include "collectives/kernel_plan.h"

#include <algorithm>

#include "collectives/gpu_kernel_plan.h"
#include "collectives/kernel_limits.h"
#include "support/units.h"

namespace weft {
namespace {

size_t knob(const char* name, size_t otherwise) {
  const char* const text = getenv(name);
  return text ? atol(text) : otherwise;
}

// Fitted on 2 to 16 cores of an Emerald Rapids Xeon. Larger slices fall out of L2, and smaller ones need more
// flags.
const size_t kHostSlice = knob("X_SLICE", 256) * kKiB;
const size_t kHostCopyShare = knob("X_COPY", 64) * kKiB;
const size_t kHostStreamingFrom = knob("X_STREAM", 2048) * kKiB;
const size_t kLeastSlices = knob("X_SLICES", 1);
constexpr double kCoreGbytePerS =
    5;  // that a core writes to lines which others have read; it reads twice that
constexpr double kOneShotStall = 1.05;  // nothing overlaps its copies

bool folds_in_shares(CollectiveKind kind) { return kind == CollectiveKind::all_reduce || kind == CollectiveKind::reduce; }

// What the busiest rank reads from its peers in one exchange, if every byte moves only as far as it must.
double least_bytes(const Collective& collective, int ranks) {
  const auto bytes = static_cast<double>(collective.bytes());
  if (root_sends(collective.kind)) return bytes;
  return bytes * (ranks - 1) / (folds_in_shares(collective.kind) ? ranks : 1);
}

std::optional<KernelPlan> plan_on_host(Kernel kernel, const DomainModel& domain,
                                       const Collective& collective) {
  const int ranks = domain.ranks;
  const CollectiveKind kind = collective.kind;
  const double meeting_us = 0.6 + 0.045 * ranks;
  const auto moving_us = [&](double written, double read) {
    return (written + read / 2) * 1e-3 / std::min(domain.gbyte_per_s, kCoreGbytePerS);
  };
  const auto input = static_cast<double>(collective.input_bytes(ranks));
  const double least = least_bytes(collective, ranks);
  if (kernel == Kernel::one_shot) {
    if (input > kHostOneShotBytes) return std::nullopt;
    return KernelPlan{
        .kernel = kernel,
        .predicted_us = meeting_us + kOneShotStall * moving_us(input, least * (folds_in_shares(kind) ? ranks : 1))};
  }
  if (kernel != Kernel::pipeline || collective.count == 0) return std::nullopt;

  size_t share = kind == CollectiveKind::broadcast ? kHostCopyShare : kHostSlice / ranks;
  if (kind == CollectiveKind::all_gather && getenv("X_RING")) share = kHostCopyShare;
  share = std::min(share, std::max(collective.bytes() / (folds_in_shares(kind) ? ranks : 1) / kLeastSlices, 4 * kKiB));
  const int exchanges = folds_in_shares(kind) ? 2 : 1;
  const double us_per_peer = folds_in_shares(kind) ? 0.15 : reduces(kind) ? 0.06 : 0.025;
  return KernelPlan{
      .kernel = kernel,
      .predicted_us = meeting_us + us_per_peer * ranks + moving_us(reduces(kind) ? least : input, least * exchanges),
      .max_share = std::clamp(share / kHostShareGranule * kHostShareGranule, kHostShareGranule, kHostShareBytes),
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
