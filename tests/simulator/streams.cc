// CUDA's streams and events, and what is enqueued in them.
#include "tests/simulator/streams.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <thread>

#include "support/deadline.h"

namespace weft::simulator {
namespace {

constexpr size_t kMostQueued = 1024;

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

cudaStream_t make_stream() {
  static unsigned long long streams = 0;
  return new CUstream_st{{}, current_gpu(), ++streams};
}

cudaError_t enqueue(Work work, cudaStream_t handle) {
  std::unique_lock lock(task_mutex());
  CUstream_st& stream = stream_at(handle);
  if (work.kind == Work::Kind::kernel && stream.gpu != current_gpu())
    return refuse(cudaErrorInvalidResourceHandle);
  if (stream.capture) {
    stream.nodes = {
        &stream.capture->graph->nodes.emplace_back(CUgraphNode_st{std::move(work), stream.nodes})};
    return cudaSuccess;
  }
  stream.task = submit(std::move(work), stream.gpu, {&stream.task, 1});
  await_room(lock, stream);
  return refuse(fatal_error);
}

cudaError_t query(const Position& position, bool waits) {
  if (const cudaError_t error = check_outside_captures()) return error;
  std::unique_lock lock(task_mutex());
  if (position.capture) return refuse(cudaErrorStreamCaptureUnsupported);
  const TaskPointer task = position.task;
  if (waits) await(lock, task);
  return fatal_error != cudaSuccess ? refuse(fatal_error)
         : task && !task->is_done   ? cudaErrorNotReady
                                    : cudaSuccess;
}

const Position& position_of(cudaStream_t stream) {
  const std::scoped_lock lock(task_mutex());
  return stream_at(stream);
}

// Whole pages of zeros are dropped and not written, since a workspace is large and most of it is never used.
void fill(std::byte* memory, int value, size_t bytes) {
  constexpr size_t kPage = 4096;
  const size_t dropped =
      value == 0 && reinterpret_cast<uintptr_t>(memory) % kPage == 0 ? bytes / kPage * kPage : 0;
  const size_t done = ::madvise(memory, dropped, MADV_REMOVE) == 0 ? dropped : 0;
  std::memset(memory + done, value, bytes - done);
}

}  // namespace

CUstream_st& stream_at(cudaStream_t handle) {
  static auto* const defaults = new std::map<int, cudaStream_t>;
  thread_local std::map<int, cudaStream_t> per_thread;
  if (handle != nullptr && handle != cudaStreamLegacy && handle != cudaStreamPerThread) return *handle;
  cudaStream_t& stream = (handle == cudaStreamPerThread ? per_thread : *defaults)[current_gpu()];
  return *(stream != nullptr ? stream : stream = make_stream());
}

Work kernel_work(const void* kernel, int blocks, int threads, const void* arguments) {
  const auto& code = *static_cast<const KernelCode*>(kernel);
  std::vector<std::max_align_t> copy(code.argument_bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(copy.data(), arguments, code.argument_bytes);
  return {Work::Kind::kernel, [run = code.run, copy = std::move(copy)] { run(copy.data()); }, blocks,
          threads};
}

void await_room(std::unique_lock<std::mutex>& lock, CUstream_st& stream) {
  stream.queued.push_back(stream.task);
  if (stream.queued.size() <= kMostQueued) return;
  const TaskPointer oldest = std::move(stream.queued.front());
  stream.queued.pop_front();
  await(lock, oldest);
}

std::vector<std::shared_ptr<Capture>>& open_captures() {
  static auto* const captures = new std::vector<std::shared_ptr<Capture>>;
  return *captures;
}

cudaError_t check_outside_captures() {
  const std::scoped_lock lock(task_mutex());
  if (capture_mode == cudaStreamCaptureModeRelaxed || open_captures().empty()) return cudaSuccess;
  for (const std::shared_ptr<Capture>& capture : open_captures()) capture->is_spoiled = true;
  return refuse(cudaErrorStreamCaptureUnsupported);
}

void await_gpu(int gpu) {
  std::unique_lock lock(task_mutex());
  await_all(lock, gpu);
}

cudaError_t launch_function(std::function<void()> body, cudaStream_t stream) {
  return enqueue({Work::Kind::kernel, std::move(body)}, stream);
}

}  // namespace weft::simulator

using namespace weft;
using namespace weft::simulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::scoped_lock lock(task_mutex());
  return *stream = make_stream(), cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::scoped_lock lock(task_mutex());
  if (stream->capture) std::erase(stream->capture->streams, stream);
  return delete stream, cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  const std::scoped_lock lock(task_mutex());
  return *id = stream_at(stream).id, cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return query(position_of(stream), false); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return query(position_of(stream), true); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return query(*event, false); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return query(*event, true); }

cudaError_t cudaDeviceSynchronize() {
  if (const cudaError_t error = check_outside_captures()) return error;
  await_gpu(current_gpu());
  return refuse(fatal_error);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{
      {}, current_gpu(), flags & cudaEventDisableTiming ? nullptr : std::make_shared<Clock::time_point>()};
  return cudaSuccess;
}

// A graph may still name the event, so only what it holds is freed.
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const std::scoped_lock lock(task_mutex());
  return *event = {}, cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  if (event->time) enqueue({Work::Kind::copy, [time = event->time] { *time = Clock::now(); }}, handle);
  const std::scoped_lock lock(task_mutex());
  const CUstream_st& stream = stream_at(handle);
  if (stream.gpu != event->gpu) return refuse(cudaErrorInvalidResourceHandle);
  static_cast<Position&>(*event) = static_cast<const Position&>(stream);
  return refuse(fatal_error);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count() /
                  static_cast<float>(Machine::get().clock_divisor);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
  const std::scoped_lock lock(task_mutex());
  CUstream_st& stream = stream_at(handle);
  if (flags == cudaEventWaitExternal && stream.capture) {
    stream.nodes = {
        &stream.capture->graph->nodes.emplace_back(CUgraphNode_st{.after = stream.nodes, .awaits = event})};
  } else if (event->capture) {
    if (std::ranges::count(open_captures(), event->capture) == 0) return refuse(cudaErrorInvalidValue);
    if (!stream.capture) (stream.capture = event->capture)->streams.push_back(&stream);
    if (stream.capture != event->capture) return refuse(cudaErrorStreamCaptureMerge);
    for (const cudaGraphNode_t node : event->nodes) {
      if (std::ranges::count(stream.nodes, node) == 0) stream.nodes.push_back(node);
    }
  } else if (stream.capture) {
    return refuse(cudaErrorStreamCaptureIsolation);
  } else {
    stream.task = submit({}, stream.gpu, std::array{stream.task, event->task});
  }
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  *attributes = {.ptxVersion = 90,
                 .maxDynamicSharedSizeBytes = static_cast<const KernelCode*>(kernel)->most_shared_bytes};
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*most_shared_bytes*/, int bytes) {
  if (bytes > 113 << 10) return refuse(cudaErrorInvalidValue);  // half of an H100 multiprocessor's
  return static_cast<const KernelCode*>(kernel)->most_shared_bytes = bytes, cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  Work work = kernel_work(kernel, static_cast<int>(config->gridDim.x), static_cast<int>(config->blockDim.x),
                          arguments[0]);
  work.shared_bytes = config->dynamicSmemBytes;
  work.starts_early = config->numAttrs > 0;
  if (work.blocks < 1 || work.threads < 1 || work.threads > 1024 ||
      static_cast<int>(work.shared_bytes) > static_cast<const KernelCode*>(kernel)->most_shared_bytes)
    return refuse(cudaErrorInvalidConfiguration);
  static std::atomic_flag has_launched;
  if (const int stall = Machine::get().stall_seconds; stall > 0 && !has_launched.test_and_set())
    enqueue({Work::Kind::host_function, [=] { std::this_thread::sleep_for(std::chrono::seconds(stall)); }},
            config->stream);
  return enqueue(std::move(work), config->stream);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return enqueue({Work::Kind::host_function, [=] { function(data); }}, stream);
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  std::byte* const to = locate(memory, bytes);
  if (to == nullptr) return refuse(cudaErrorInvalidValue);
  return enqueue({Work::Kind::copy, [=] { fill(to, value, bytes); }}, stream);
}

// With pageable memory on either side, it returns only once it is done.
cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  std::byte* const to = locate(destination, bytes);
  const std::byte* const from = locate(source, bytes);
  if (to == nullptr || from == nullptr) return refuse(cudaErrorInvalidValue);
  const cudaError_t error = enqueue({Work::Kind::copy, [=] { std::memcpy(to, from, bytes); }}, stream);
  return error != cudaSuccess || (find_mapping(destination) && find_mapping(source))
             ? error
             : cudaStreamSynchronize(stream);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
