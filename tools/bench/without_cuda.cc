// Takes the place of cuda_bed.cc and nccl.cc where nvcc is missing.
#include "support/error.h"
#include "tools/bench/nccl.h"

namespace weft::bench {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::unsupported, "this Weft was built without CUDA; rebuild it with nvcc on the PATH");
}

}  // namespace

int count_gpus() { return 0; }
std::unique_ptr<Bed> make_cuda_bed(Communicator&, bool) { refuse(); }
Contender nccl_contender(Communicator&, const Contender&) { refuse(); }

}  // namespace weft::bench
