#include <algorithm>
#include <thread>

#include "support/error.h"
#include "support/units.h"
#include "tools/check/probe/pattern.h"
#include "tools/check/probe/probes.h"
#include "transport/memory/cuda_calls.h"
#include "transport/nccl/library.h"

namespace weft::checking {
namespace {

constexpr size_t kCopyBytes = 256 * kMiB;  // well beyond any L2
constexpr size_t kSendBytes = 64 * kMiB;
constexpr int kRepeats = 8;
constexpr int kTrips = 20;

// The current GPU's stream, with a stopwatch.
class Lane {
 public:
  // `watch` is called while the stream is busy, and may throw.
  explicit Lane(std::function<void()> watch = [] {}) : watch_(std::move(watch)) {}

  cudaStream_t stream() const { return stream_.get(); }

  void copy(void* to, const void* from, size_t bytes) const {
    cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpy");
  }

  void finish() const {
    cudaError_t state = cudaSuccess;
    for (; (state = cudaStreamQuery(stream())) == cudaErrorNotReady; watch_())
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    cuda::check(state, "the GPU's work");
  }

  // The mean of `repeats` calls, after one to warm up.
  double seconds_of(int repeats, const std::function<void()>& enqueue) const {
    enqueue();
    cuda::check(cudaEventRecord(start_.get(), stream()), "cudaEventRecord");
    for (int repeat = 0; repeat < repeats; ++repeat) enqueue();
    cuda::check(cudaEventRecord(stop_.get(), stream()), "cudaEventRecord");
    finish();
    float milliseconds = 0;
    cuda::check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "cudaEventElapsedTime");
    return milliseconds / 1e3 / repeats;
  }

  void upload(void* to, std::span<const std::byte> data) const {
    copy(to, data.data(), data.size());
    finish();
  }

  uint64_t count_wrong(const void* data, std::span<const std::byte> expected) const {
    std::vector<std::byte> found(expected.size());
    copy(found.data(), data, found.size());
    finish();
    return count_wrong_bytes(found, expected);
  }

 private:
  std::function<void()> watch_;
  cuda::Stream stream_ = cuda::make_stream();
  cuda::Event start_ = cuda::make_event(cudaEventDefault);
  cuda::Event stop_ = cuda::make_event(cudaEventDefault);
};

// Memory that is used again must not hold the right answer already, so each probe has its own seed.
std::vector<std::byte> make_pattern(size_t bytes, uint64_t seed) {
  std::vector<std::byte> pattern(bytes);
  fill_pattern(pattern, seed);
  return pattern;
}

void enable_peer_access(int gpu, int peer) {
  int possible = 0;
  cuda::check(cudaDeviceCanAccessPeer(&possible, gpu, peer), "cudaDeviceCanAccessPeer");
  if (possible == 0) return;  // the copy then passes through host memory
  const cuda::DeviceScope scope(gpu);
  const cudaError_t state = cudaDeviceEnablePeerAccess(peer, 0);
  cudaGetLastError();
  if (state != cudaErrorPeerAccessAlreadyEnabled) cuda::check(state, "cudaDeviceEnablePeerAccess");
}

Outcome probe_copy(const Task& task) {
  const auto allocate = [](bool on_host, int gpu) -> std::shared_ptr<std::byte> {
    const cuda::DeviceScope scope(gpu);
    if (on_host) return cuda::allocate_pinned(kCopyBytes);
    return cuda::allocate_on_device(kCopyBytes);
  };
  const Lane lane;
  if (task.probe == Probe::gpu_to_gpu) enable_peer_access(task.gpu, task.other_gpu);
  const std::shared_ptr<std::byte> from = allocate(task.probe == Probe::to_gpu, task.gpu);
  const std::shared_ptr<std::byte> to = allocate(task.probe == Probe::from_gpu, task.other_gpu);
  const std::vector<std::byte> pattern = make_pattern(kCopyBytes, Clock::now().time_since_epoch().count());
  lane.upload(from.get(), pattern);
  Outcome outcome;
  // Several tries, because an idle GPU's clocks and link take a moment to rise.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const double seconds = lane.seconds_of(kRepeats, [&] { lane.copy(to.get(), from.get(), kCopyBytes); });
    outcome.gbyte_per_s = std::max(outcome.gbyte_per_s, kCopyBytes / seconds / 1e9);
  }
  outcome.wrong_bytes = lane.count_wrong(to.get(), pattern);
  return outcome;
}

// A communicator for one probe, so that a dead peer costs only its own pairs.
class NcclProbe {
 public:
  NcclProbe(const Task& task, Seconds patience)
      : task_(task),
        bytes_(task.probe == Probe::nccl_stream ? kSendBytes : kCopyBytes),
        deadline_(patience),
        in_(cuda::allocate_on_device(bytes_)),
        out_(cuda::allocate_on_device(bytes_)) {
    nccl::Config config;
    nccl::Comm comm = nullptr;
    nccl_.check(nccl_.init(&comm, task.places, {task.nccl_id}, task.place, &config), "its start-up");
    comm_.reset(comm);
  }

  // The first place sends first. Either end times what it receives.
  Outcome stream() const {
    const int peer = 1 - task_.place;
    const auto transfer = [&](bool sends, size_t bytes) {
      nccl_.check(sends ? nccl_.send(in_.get(), bytes, nccl::kByte, peer, comm_.get(), lane_.stream())
                        : nccl_.receive(out_.get(), bytes, nccl::kByte, peer, comm_.get(), lane_.stream()),
                  "a transfer");
    };
    const uint64_t seed = std::hash<std::string_view>()({task_.nccl_id.data(), task_.nccl_id.size()});
    lane_.upload(in_.get(), make_pattern(bytes_, seed + task_.place));
    Outcome outcome;
    outcome.time_us = 1e6 / 2 * lane_.seconds_of(kTrips, [&] {
      for (const int sender : {0, 1}) transfer(sender == task_.place, 8);
    });
    for (const int sender : {0, 1}) {
      const double seconds = lane_.seconds_of(kRepeats, [&] { transfer(sender == task_.place, bytes_); });
      if (sender == peer) outcome.gbyte_per_s = static_cast<double>(bytes_) / seconds / 1e9;
    }
    outcome.wrong_bytes = lane_.count_wrong(out_.get(), make_pattern(bytes_, seed + peer));
    return outcome;
  }

  // Gives the bus bandwidth.
  Outcome all_reduce() const {
    constexpr nccl::Type kUint32 = 3;
    const auto places = static_cast<uint32_t>(task_.places);
    std::vector<uint32_t> values(bytes_ / sizeof(uint32_t));
    const auto fill = [&](uint32_t factor, uint32_t offset) {
      for (uint32_t index = 0; index < values.size(); ++index) values[index] = index * factor + offset;
      return std::as_bytes(std::span(values));
    };
    lane_.upload(in_.get(), fill(1, task_.place));
    const double seconds = lane_.seconds_of(kRepeats, [&] {
      nccl_.check(
          nccl_.all_reduce(in_.get(), out_.get(), values.size(), kUint32, 0, comm_.get(), lane_.stream()),
          "ncclAllReduce");
    });
    Outcome outcome;
    outcome.gbyte_per_s = 2.0 * (places - 1) / places * static_cast<double>(bytes_) / seconds / 1e9;
    outcome.wrong_bytes = lane_.count_wrong(out_.get(), fill(places, places * (places - 1) / 2));
    return outcome;
  }

  // After success only: it waits for what the peer still needs of this end.
  void close() { nccl_.destroy(comm_.release()); }

 private:
  void watch() const {
    nccl::Result result = nccl::Result::success;
    nccl_.check(nccl_.async_error(comm_.get(), &result), "ncclCommGetAsyncError");
    if (result != nccl::Result::in_progress) nccl_.check(result, "a running call");
    if (deadline_.expired())
      fail(ErrorCode::timeout, "NCCL did not finish in {:.0f} s", deadline_.limit().count());
  }

  const nccl::Library& nccl_ = nccl::Library::get();
  const Task& task_;
  size_t bytes_;
  Deadline deadline_;
  Lane lane_{[this] { watch(); }};
  cuda::DeviceMemory in_;
  cuda::DeviceMemory out_;
  // Aborted before the buffers are freed, which would wait for its kernels.
  std::unique_ptr<nccl::OpaqueComm, nccl::Symbol<nccl::Comm>> comm_{nullptr, nccl_.abort};
};

}  // namespace

VisibleGpus find_gpus() {
  VisibleGpus gpus;
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    // CUDA gives the same error where there is no driver at all, whose version is then 0.
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return {.fault = cudaGetErrorString(error),
            .is_unsupported = error == cudaErrorInsufficientDriver && driver > 0};
  }
  for (int gpu = 0; gpu < count; ++gpu) {
    std::array<char, 32> bus_id{};
    if (const cudaError_t error = cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), gpu);
        error != cudaSuccess)
      return {.fault = cudaGetErrorString(error)};
    gpus.bus_ids.emplace_back(bus_id.data());
  }
  try {
    int version = 0;
    nccl::Library::get().get_version(&version);
    gpus.nccl_version = fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  } catch (const Failure& failure) {
    gpus.nccl_fault = failure.what();
  }
  return gpus;
}

Outcome probe_gpu(const Task& task, Seconds patience) {
  cuda::check(cudaSetDevice(task.gpu), "cudaSetDevice");
  if (task.probe < Probe::nccl_id) return probe_copy(task);
  if (task.probe == Probe::nccl_id) {
    nccl::UniqueId id{};
    nccl::Library::get().check(nccl::Library::get().make_id(&id), "ncclGetUniqueId");
    return {{}, std::string(id.bytes.data(), id.bytes.size())};
  }
  NcclProbe probe(task, patience);
  Outcome outcome = task.probe == Probe::nccl_stream ? probe.stream() : probe.all_reduce();
  probe.close();
  return outcome;
}

}  // namespace weft::checking
