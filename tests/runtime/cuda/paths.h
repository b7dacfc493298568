// Runs a test on each way that GPU data can take.
#pragma once

#include <chrono>
#include <thread>

#include "tests/harness/device.h"
#include "tests/harness/job.h"
#include "transport/memory/cuda_calls.h"

namespace weft::testing {

class OnEachPath : public OnGpu, public ::testing::WithParamInterface<std::string> {
 protected:
  static bool is_nccl() { return GetParam().ends_with("nccl"); }

  // The paths between hosts put two ranks on each, if there are over two.
  static JobShape on_path(JobShape shape) {
    if (GetParam() == "kernels") return shape;
    for (int rank = 0; rank < shape.ranks; ++rank) shape.hosts.push_back(shape.ranks == 2 ? rank : rank / 2);
    shape.algorithm = (shape.ranks == 2 ? "" : "rail-") + GetParam();
    shape.environment.emplace_back(is_nccl() ? "WEFT_NCCL=1" : "WEFT_NCCL=0");
    return shape;
  }
};

#define WEFT_ON_EACH_PATH(suite)                                                    \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("kernels", "nccl", "staged"), \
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
