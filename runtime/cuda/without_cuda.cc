// Takes the place of this folder where nvcc is missing.
#include "runtime/cuda/executor.h"

namespace weft {
namespace {

[[noreturn]] void fail_without_cuda() {
  fail(ErrorCode::unsupported,
       "this Weft was built without CUDA. For host memory, pass WEFT_HOST as the stream; for GPUs, rebuild "
       "with nvcc on the PATH");
}

}  // namespace

std::unique_ptr<DeviceExecutor> make_cuda_executor(const DeviceContext&, const SetUp& set_up, const Planning&,
                                                   int) {
  set_up.agree(fail_without_cuda);
  return nullptr;
}

std::shared_ptr<Window> allocate_cuda_memory(size_t) { fail_without_cuda(); }

int cuda_device_to_prepare(void*) { fail_without_cuda(); }

}  // namespace weft
