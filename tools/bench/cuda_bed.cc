#include "support/error.h"
#include "support/units.h"
#include "tools/bench/bed.h"
#include "transport/memory/cuda_calls.h"

namespace weft::bench {
namespace {

std::shared_ptr<std::byte> allocate_on_gpu(size_t bytes) {
  void* buffer = nullptr;
  cuda::check(cudaMalloc(&buffer, bytes), "cudaMalloc");
  return {static_cast<std::byte*>(buffer), cudaFree};
}

class CudaBed final : public Bed {
 public:
  CudaBed(Communicator& comm, bool graphs) : comm_(comm), graphs_(graphs) {
    int devices = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
      fail(ErrorCode::unsupported, "no usable GPU or driver here: {}", cudaGetErrorString(error));
    }
    const int device = comm.local_rank() % devices;
    cuda::check(cudaSetDevice(device), "cudaSetDevice");
    cuda::check(cudaGetDeviceProperties(&gpu_, device), "cudaGetDeviceProperties");
    comm.prepare(device);
    stream_ = cuda::make_stream();
    start_ = cuda::make_event(cudaEventDefault);
    stop_ = cuda::make_event(cudaEventDefault);
    flush_ = allocate_on_gpu(beyond_l2());
  }

  weft_memory memory() const override { return WEFT_MEMORY_CUDA; }
  std::string describe() const override {
    return fmt::format("{}, {}", gpu_.name, graphs_ ? "in graphs" : "plain launches");
  }
  size_t capacity_for(size_t bytes) const override {
    return round_up(std::max(bytes, beyond_l2()), 2 * kMiB);
  }

  std::shared_ptr<std::byte> allocate(size_t bytes, BufferKind kind) override {
    if (kind == BufferKind::alloc) return allocate_from_weft(comm_, bytes, WEFT_MEMORY_CUDA);
    std::shared_ptr<std::byte> buffer = allocate_on_gpu(bytes);
    if (kind == BufferKind::ordinary) return buffer;
    check(weft_register(comm_.get(), buffer.get(), bytes));
    return {buffer.get(),
            [buffer, comm = comm_.get()](std::byte* address) { weft_deregister(comm, address); }};
  }

  Round make_round(const Contender& contender, const Workload& workload, int calls) override {
    const size_t stride =
        round_up(std::max<size_t>({workload.input_bytes(), workload.output_bytes(), 1}), 4 * kKiB);
    const size_t places = std::min<size_t>(contender.capacity / stride, calls);
    upload(workload, contender.in.get(), places * stride);
    return round_of(calls, [&, stride, places](int call) {
      const auto [in, out] = contender.buffers(workload, call % places * stride);
      contender.call(workload, in, out, stream_.get());
    });
  }

  Round make_round(std::function<void(void*)> call, int calls) override {
    return round_of(calls, [this, call = std::move(call)](int) { call(stream_.get()); });
  }

  void* stream() const override { return stream_.get(); }

  void copy(void* to, const void* from, size_t bytes) const override {
    cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "cudaMemcpy");
    cuda::check(cudaStreamSynchronize(stream_.get()), "cudaMemcpy");
  }

  size_t count_wrong(const Contender& contender, const Workload& workload) override {
    const Contender::Buffers buffers = contender.buffers(workload);
    cuda::check(cudaMemsetAsync(buffers.out, kSpoiledByte, workload.output_bytes(), stream_.get()),
                "cudaMemset");
    upload(workload, buffers.in, workload.input_bytes());
    time_us(launcher([&] { contender.call(workload, buffers.in, buffers.out, stream_.get()); }));
    const std::span<std::byte> output = host_copy(workload.output_bytes());
    copy(output.data(), buffers.out, output.size());
    return workload.count_wrong(output);
  }

 private:
  size_t beyond_l2() const { return 2 * static_cast<size_t>(gpu_.l2CacheSize); }

  std::span<std::byte> host_copy(size_t bytes) {
    if (host_copy_.size() < bytes) host_copy_.resize(bytes);
    return std::span(host_copy_).first(bytes);
  }

  Round round_of(int calls, const std::function<void(int)>& make_call) {
    const std::function<void()> launch = launcher([=] {
      for (int call = 0; call < calls; ++call) make_call(call);
    });
    return
        [this, launch, calls](std::vector<double>& samples) { samples.push_back(time_us(launch) / calls); };
  }

  void upload(const Workload& workload, std::byte* to, size_t bytes) {
    const std::span<std::byte> input = host_copy(bytes);
    workload.fill(input);
    copy(to, input.data(), bytes);
  }

  std::function<void()> launcher(std::function<void()> calls) const {
    if (!graphs_) return calls;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    comm_.barrier();  // ranks may be threads, and none is to wait for its GPU while another captures
    cuda::check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal),
                "cudaStreamBeginCapture");
    calls();
    cuda::check(cudaStreamEndCapture(stream_.get(), &graph), "cudaStreamEndCapture");
    cuda::check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "cudaGraphInstantiate");
    cudaGraphDestroy(graph);
    comm_.barrier();
    return [this, owned = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
      cuda::check(cudaGraphLaunch(owned.get(), stream_.get()), "cudaGraphLaunch");
    };
  }

  double time_us(const std::function<void()>& launch) {
    comm_.barrier();
    cuda::check(cudaMemsetAsync(flush_.get(), 0, beyond_l2(), stream_.get()), "cudaMemset");
    comm_.barrier(stream_.get());
    cuda::check(cudaEventRecord(start_.get(), stream_.get()), "cudaEventRecord");
    launch();
    cuda::check(cudaEventRecord(stop_.get(), stream_.get()), "cudaEventRecord");
    cuda::check(cudaStreamSynchronize(stream_.get()), "the timed calls");
    comm_.check_error();
    float milliseconds = 0;
    cuda::check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "cudaEventElapsedTime");
    return 1e3 * milliseconds;
  }

  Communicator& comm_;
  bool graphs_;
  cudaDeviceProp gpu_{};
  cuda::Stream stream_;
  cuda::Event start_;
  cuda::Event stop_;
  std::shared_ptr<std::byte> flush_;
  std::vector<std::byte> host_copy_;
};

}  // namespace

int count_gpus() {
  int devices = 0;
  return cudaGetDeviceCount(&devices) == cudaSuccess ? devices : 0;
}

std::unique_ptr<Bed> make_cuda_bed(Communicator& comm, bool graphs) {
  return std::make_unique<CudaBed>(comm, graphs);
}

}  // namespace weft::bench
