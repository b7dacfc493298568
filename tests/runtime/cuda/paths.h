// Runs a test on each way that GPU data can take.
#pragma once

#include <chrono>
#include <thread>

#include "tests/harness/device.h"
#include "tests/harness/job.h"
#include "transport/memory/cuda_calls.h"

namespace weft::testing {

// Whether pretend hosts can pass for trays.
inline bool has_trays() {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  return is_simulated() || (preloaded != nullptr &&
                            std::string_view(preloaded).find("stand_in_imex") != std::string_view::npos);
}
inline constexpr const char* kNoTrays = "on a real GPU this needs libstand_in_imex.so in LD_PRELOAD";

// Makes the job's hosts the trays of one rack.
inline JobShape on_trays(JobShape shape, bool has_imex = true) {
  if (is_simulated()) {
    shape.environment.emplace_back(has_imex ? "SIMULATED_GPUS=gpus=4 domain=18"
                                            : "SIMULATED_GPUS=gpus=4 domain=0");
    shape.environment.emplace_back("STAND_IN_NVML=tray cluster=1");
  } else {
    shape.environment.emplace_back(has_imex ? "STAND_IN_IMEX=running" : "STAND_IN_IMEX=absent");
  }
  return shape;
}

class OnEachPath : public OnGpu, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (GetParam() == "trays" && !has_trays()) GTEST_SKIP() << kNoTrays;
  }

  static bool is_nccl() { return GetParam().ends_with("nccl"); }

  // The paths between hosts put two ranks on each, if there are over two.
  static JobShape on_path(JobShape shape) {
    if (GetParam() == "kernels") return shape;
    for (int rank = 0; rank < shape.ranks; ++rank) shape.hosts.push_back(shape.ranks == 2 ? rank : rank / 2);
    shape.environment.emplace_back(is_nccl() ? "WEFT_NCCL=1" : "WEFT_NCCL=0");
    if (GetParam() == "trays") return on_trays(shape);
    shape.algorithm = (shape.ranks == 2 ? "" : "rail-") + GetParam();
    return shape;
  }
};

#define WEFT_ON_EACH_PATH(suite)                                                             \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("kernels", "trays", "nccl", "staged"), \
                           [](const auto& test) { return test.param; })

// As a long computation would.
inline void delay_stream(void* stream, std::chrono::milliseconds time) {
  const auto sleep = [](void* count) {
    std::this_thread::sleep_for(std::chrono::milliseconds(reinterpret_cast<intptr_t>(count)));
  };
  cuda::check(
      cudaLaunchHostFunc(static_cast<cudaStream_t>(stream), sleep, reinterpret_cast<void*>(time.count())),
      "cudaLaunchHostFunc");
}

}  // namespace weft::testing
