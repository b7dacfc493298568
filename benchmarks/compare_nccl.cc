// Weft beside the libnccl.so.2 on the library path, in CUDA graphs. Run it under any launcher.
#include <fmt/format.h>
#include <nccl.h>

#include <array>

#include "benchmarks/comparison.h"
#include "support/error.h"
#include "support/shared_library.h"
#include "support/units.h"
#include "transport/memory/cuda_calls.h"

namespace weft::bench {
namespace {

class Nccl {
 public:
  explicit Nccl(Communicator& weft) {
    ncclUniqueId id{};
    if (weft.rank() == 0) check(WEFT_REQUIRE_SYMBOL(library_, ncclGetUniqueId)(&id));
    weft.broadcast(id.internal, 0);
    check(WEFT_REQUIRE_SYMBOL(library_, ncclCommInitRank)(&comm_, weft.size(), id, weft.rank()));
  }

  int version() const {
    int code = 0;
    check(WEFT_REQUIRE_SYMBOL(library_, ncclGetVersion)(&code));
    return code;
  }

  // As nccl-tests' -R 2. It lives until the process ends, like the communicator.
  std::shared_ptr<std::byte> allocate_symmetric(size_t bytes) const {
    using Register = ncclResult_t (*)(ncclComm_t, void*, size_t, void**, int);  // headers before 2.27 lack it
    constexpr int kSymmetric = 1;
    void* buffer = nullptr;
    void* window = nullptr;
    check(
        reinterpret_cast<ncclResult_t (*)(void**, size_t)>(library_.require("ncclMemAlloc"))(&buffer, bytes));
    check(reinterpret_cast<Register>(library_.require("ncclCommWindowRegister"))(comm_, buffer, bytes,
                                                                                 &window, kSymmetric));
    return {static_cast<std::byte*>(buffer), [](std::byte*) {}};
  }

  void operator()(const Workload& workload, const std::byte* in, std::byte* out, void* handle) const {
    const Collective& collective = workload.collective();
    const auto type = static_cast<ncclDataType_t>(collective.type);  // numbered alike
    const size_t count = collective.count;
    auto* const stream = static_cast<cudaStream_t>(handle);
    switch (collective.kind) {
      case CollectiveKind::all_reduce:
        return check(all_reduce_(in, out, count, type, ncclSum, comm_, stream));
      case CollectiveKind::all_gather: return check(all_gather_(in, out, count, type, comm_, stream));
      case CollectiveKind::reduce_scatter:
        return check(reduce_scatter_(in, out, count, type, ncclSum, comm_, stream));
      case CollectiveKind::broadcast:
        return check(broadcast_(in, out, count, type, collective.root, comm_, stream));
      default: return send_and_receive(workload, in, out, stream);
    }
  }

 private:
  void send_and_receive(const Workload& workload, const std::byte* in, std::byte* out,
                        cudaStream_t stream) const {
    check(group_start_());
    workload.for_each_transfer(
        in, out,
        [&](int peer, const std::byte* part, size_t bytes) {
          check(send_(part, bytes, ncclUint8, peer, comm_, stream));
        },
        [&](int peer, std::byte* part, size_t bytes) {
          check(receive_(part, bytes, ncclUint8, peer, comm_, stream));
        });
    check(group_end_());
  }

  void check(ncclResult_t result) const {
    if (result != ncclSuccess)
      fail(ErrorCode::cuda, "NCCL: {}", WEFT_REQUIRE_SYMBOL(library_, ncclGetErrorString)(result));
  }

  SharedLibrary library_{"libnccl.so.2"};
  decltype(&ncclAllReduce) all_reduce_ = WEFT_REQUIRE_SYMBOL(library_, ncclAllReduce);
  decltype(&ncclAllGather) all_gather_ = WEFT_REQUIRE_SYMBOL(library_, ncclAllGather);
  decltype(&ncclReduceScatter) reduce_scatter_ = WEFT_REQUIRE_SYMBOL(library_, ncclReduceScatter);
  decltype(&ncclBroadcast) broadcast_ = WEFT_REQUIRE_SYMBOL(library_, ncclBroadcast);
  decltype(&ncclSend) send_ = WEFT_REQUIRE_SYMBOL(library_, ncclSend);
  decltype(&ncclRecv) receive_ = WEFT_REQUIRE_SYMBOL(library_, ncclRecv);
  decltype(&ncclGroupStart) group_start_ = WEFT_REQUIRE_SYMBOL(library_, ncclGroupStart);
  decltype(&ncclGroupEnd) group_end_ = WEFT_REQUIRE_SYMBOL(library_, ncclGroupEnd);
  ncclComm_t comm_ = nullptr;
};

void copy(std::byte* to, const std::byte* from, size_t bytes, void* stream) {
  cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, static_cast<cudaStream_t>(stream)),
              "cudaMemcpy");
}

bool run(std::span<char*> arguments) {
  const Sweep sweep = parse_sweep(arguments, kKiB, 256 * kMiB);
  Communicator comm;
  const std::unique_ptr<Bed> bed = make_cuda_bed(comm, true);
  const Nccl nccl(comm);
  if (const int code = nccl.version(); comm.rank() == 0)
    fmt::print("# NCCL {}.{}.{}\n", code / 10000, code / 100 % 100, code % 100);

  const Contender weft = weft_contender("weft", comm, *bed, sweep.last_bytes, BufferKind::ordinary);
  const std::array contenders{weft,
                              weft_contender("weft-alloc", comm, *bed, sweep.last_bytes, BufferKind::alloc),
                              Contender{"nccl", weft.in, weft.out, weft.capacity, nccl},
                              Contender{"nccl-sym", nccl.allocate_symmetric(weft.capacity),
                                        nccl.allocate_symmetric(weft.capacity), weft.capacity, nccl},
                              copy_yardstick(weft, copy)};
  return compare(comm, *bed, sweep, contenders, gpu_method);
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) { return weft::bench::run_comparison(argc, argv, weft::bench::run); }
