#include "runtime/cuda/stream/call_meter.h"

#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/stopwatch_kernel.h"
#include "support/error.h"

namespace weft::cuda {

static_assert(kMeters == control::Tallies::kRows);

CallMeter::CallMeter(control::Tallies& tallies, DeviceWords& words)
    : tallies_(tallies), words_(words), copy_(allocate_pinned(sizeof words.meters)), stream_(make_stream()) {
  std::fill_n(copy_.get(), sizeof words.meters, std::byte{});
}

Metering CallMeter::begin(const Entry& entry, bool is_kernel, cudaStream_t stream) {
  timed_ = {};
  if (!is_kernel && !entry.is_long) {
    count(entry);
    return {};
  }
  const Metering metering{words_.meters + tallies_.index_of(tallies_.row(entry.kind, entry.algorithm)),
                          entry.bytes};
  if (is_kernel) return metering;
  timed_ = metering;
  launch(stopwatch_kernel(), 1, StopwatchArguments{&words_.call_began_ns}, stream, {.threads = 1});
  return {};
}

void CallMeter::end(cudaStream_t stream) {
  if (timed_.meter != nullptr)
    launch(stopwatch_kernel(), 1, StopwatchArguments{&words_.call_began_ns, timed_}, stream, {.threads = 1});
}

void CallMeter::fetch() try {
  const std::span rows = tallies_.rows();
  if (rows.empty() || !copied_.passed()) return;
  const auto* meter = reinterpret_cast<const Meter*>(copy_.get());
  for (control::Tally& row : rows) {
    if (row.is_timed)
      std::tie(row.calls, row.bytes, row.time) = std::tie(meter->calls, meter->bytes, meter->nanoseconds);
    ++meter;
  }
  const OutsideCaptures outside;
  check(cudaMemcpyAsync(copy_.get(), words_.meters, rows.size() * sizeof(Meter), cudaMemcpyDeviceToHost,
                        stream_.get()),
        "cudaMemcpyAsync");
  copied_.record({}, stream_.get());
} catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the next call reports the context's failure
}

}  // namespace weft::cuda
