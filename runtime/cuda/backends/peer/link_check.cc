#include "runtime/cuda/backends/peer/link_check.h"

#include "collectives/cost/constants.h"

namespace weft::cuda {
namespace {

constexpr size_t kBytes = 8 * kMiB;
static_assert(2 * kBytes <= kCudaStagingBytes);
constexpr double kFarSlower = 4;
constexpr double kCopyStartsUs = 40;
constexpr int kTries = 3;  // the first may find the links asleep, and any the GPU busy

}  // namespace

double measure_if_slow(const JobModel& job, const TeamView& team, cudaStream_t stream,
                       const std::function<void()>& finish) {
  // Ranks that share a GPU may run in time slices.
  if (job.kernels.ranks_per_gpu > 1 || !job.options.tuned.empty()) return 0;
  const std::byte* const theirs = team.workspace(wrap(team.rank + 1, team.ranks)).staging + kBytes;
  const std::array events{make_event(cudaEventDefault), make_event(cudaEventDefault)};
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    check(cudaEventRecord(events[0].get(), stream), "cudaEventRecord");
    check(cudaMemcpyAsync(team.mine().staging, theirs, kBytes, cudaMemcpyDefault, stream), "cudaMemcpy");
    check(cudaEventRecord(events[1].get(), stream), "cudaEventRecord");
    finish();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, events[0].get(), events[1].get()), "cudaEventElapsedTime");
    if (milliseconds * 1e3 < kCopyStartsUs + kFarSlower * transfer_time_us(kBytes, job.kernels.gbyte_per_s))
      return 0;
    best = std::max(best, kBytes / (milliseconds * 1e6));
  }
  return best;
}

void warn_of_slow_links(const BackendStart& start, const JobModel& job, double slow_gbyte_per_s) {
  const std::vector<double> rates = start.set_up.all_gather(slow_gbyte_per_s);
  const auto slow = std::ranges::find_if(rates, [](double rate) { return rate > 0; });
  if (slow == rates.end()) return;
  start.warn_once(
      "NCCL may be faster here than Weft's own kernels",
      fmt::format(
          "{} reads from the next rank's GPU at {:.3g} GB/s, where the plans assume {:.3g}. Run "
          "`weft tune` on this job's shape to choose by measurement, or `weft check` to find the cause",
          start.set_up.roster()[static_cast<int>(slow - rates.begin())].describe(), *slow,
          job.kernels.gbyte_per_s));
}

}  // namespace weft::cuda
