// What the topology costs. Each case has a run of its own, since first calls and peak memory are what count:
//
//   topology_benchmark discovery   this host as a job without GPUs finds it; "discovery-gpus" adds NVML
//   topology_benchmark preset      100,000 GPUs on a fat tree, and a job's tiers on them
//   topology_benchmark join        100,000 GPUs from what 12,500 hosts send at start-up
#include <fmt/format.h>
#include <sys/resource.h>

#include <string_view>

#include "support/deadline.h"
#include "topology/catalogue/presets.h"
#include "topology/discover/discover.h"
#include "topology/model/tiers.h"

namespace weft {
namespace {

constexpr int kGpus = 100'000;

template <class Work>
auto measure(std::string_view name, Work work) {
  const auto start = Clock::now();
  auto result = work();
  const Seconds taken = Clock::now() - start;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{}: {:.1f} ms; peak memory of the process {} MiB\n", name, taken.count() * 1e3,
             usage.ru_maxrss / 1024);
  return result;
}

void discovery(GpuScope scope) {
  measure("discover this host", [&] { return discover_host(scope); });
}

void tiers(const Topology& topology) {
  measure("tiers of 100,000 ranks",
          [&] { return Tiers(topology, MemoryKind::gpu, fill_hosts(topology, kGpus)); });
}

void preset() {
  tiers(measure("100,000 GPUs from a preset", [] { return make_preset("dgx-h100", {.ranks = kGpus}); }));
}

int run(std::string_view name) {
  if (name == "discovery" || name == "discovery-gpus") {
    discovery(name == "discovery" ? GpuScope::none : GpuScope::all);
  } else if (name == "preset") {
    preset();
  } else {
    std::fputs("usage: topology_benchmark discovery|discovery-gpus|preset\n", stderr);
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    return weft::run(argc == 2 ? argv[1] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
