// What a communicator costs: start-up time and host memory. Run it under any launcher.
#include <fmt/format.h>
#include <weft/weft.hpp>

#include <algorithm>
#include <array>
#include <fstream>
#include <vector>

#include "support/deadline.h"
#include "support/units.h"

namespace {

double now_ms() { return weft::Seconds(weft::Clock::now().time_since_epoch()).count() * 1e3; }

// Shared pages count for their share.
double proportional_mib() {
  std::ifstream file("/proc/self/smaps_rollup");
  std::string word;
  while (file >> word && word != "Pss:") {
  }
  double kibibytes = 0;
  file >> kibibytes;
  return kibibytes / 1024;
}

void run() {
  const double entered = now_ms();
  weft::Communicator comm;
  std::array<double, 2> last{entered, now_ms()};
  comm.all_reduce(last, WEFT_MAX);

  constexpr int kCycles = 200;
  const double before_cycles = now_ms();
  for (int cycle = 0; cycle < kCycles; ++cycle) weft::Communicator().barrier();
  const double cycle_ms = (now_ms() - before_cycles) / kCycles;

  std::vector<float> data(16 * weft::kMiB, 1);
  comm.all_reduce(data);
  const double before_use = proportional_mib();
  weft::Communicator fresh;
  fresh.all_reduce(data);
  fresh.broadcast(data, 0);
  fresh.barrier();
  std::array<double, 1> memory{proportional_mib() - before_use};
  comm.all_reduce(memory, WEFT_MAX);

  if (comm.rank() != 0) return;
  fmt::print("{} ranks\nfirst weft_init, from the last rank's entry to the last return: {:.1f} ms\n",
             comm.size(), last[1] - last[0]);
  fmt::print("weft_init, a barrier and weft_destroy: {:.2f} ms\n", cycle_ms);
  fmt::print("host memory a rank and communicator, after 64 MiB calls: {:.1f} MiB\n", memory[0]);
}

}  // namespace

int main() {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
