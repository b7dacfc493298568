#include "cuda_allocator.h"

#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <pybind11/stl.h>
#include <weft/weft.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace weft::pytorch {
namespace {

namespace py = pybind11;

struct LiveSegments {
  std::mutex mutex;
  std::map<uintptr_t, std::shared_ptr<const Segment>> by_address;
  uint64_t allocated = 0;
};

// Never destroyed: at exit CUDA may be gone.
LiveSegments& live_segments() {
  static auto* const all = new LiveSegments;
  return *all;
}

// PyTorch takes null for a lack of memory.
void* allocate_segment(size_t bytes, int device, void* /*stream*/) {
  const auto index = static_cast<c10::DeviceIndex>(device);
  const c10::DeviceGuard on_device({c10::kCUDA, index});
  void* data = nullptr;
  const weft_status status = weft_alloc(nullptr, bytes, WEFT_MEMORY_CUDA, &data);
  if (status == WEFT_ERROR_OUT_OF_MEMORY) return nullptr;
  TORCH_CHECK(status == WEFT_OK, weft_last_error());
  LiveSegments& live = live_segments();
  const std::scoped_lock lock(live.mutex);
  const auto release = [](const Segment* segment) {
    weft_free(segment->data);
    delete segment;
  };
  live.by_address[reinterpret_cast<uintptr_t>(data)] =
      std::shared_ptr<const Segment>(new Segment{data, bytes, index, ++live.allocated}, release);
  return data;
}

void free_segment(void* data, size_t /*bytes*/, int /*device*/, void* /*stream*/) {
  std::unique_lock lock(live_segments().mutex);
  const auto freed = live_segments().by_address.extract(reinterpret_cast<uintptr_t>(data));
  lock.unlock();  // weft_free waits for the device
}

py::object torch_cuda(const char* name) { return py::module_::import("torch.cuda").attr(name); }

py::object torch_core(const char* name) {
  static py::handle core;  // an initialiser's lock could deadlock with the GIL
  if (!core) core = py::module_::import("torch._C").release();
  return core.attr(name);
}

}  // namespace

py::object mem_allocator() {
  TORCH_CHECK(at::hasCUDA(), "mem_allocator gives GPU memory, but this PyTorch has no usable GPU");
  return torch_core("_cuda_customAllocator")(reinterpret_cast<uintptr_t>(&allocate_segment),
                                             reinterpret_cast<uintptr_t>(&free_segment));
}

Segments segments_of(const std::set<PoolId>& pools) {
  Segments segments;
  const py::gil_scoped_acquire locked;
  for (const py::handle cached : torch_cuda("memory_snapshot")(py::arg("include_traces") = false)) {
    if (!pools.contains(cached["segment_pool_id"].cast<PoolId>())) continue;
    const auto address = cached["address"].cast<uintptr_t>();
    LiveSegments& live = live_segments();
    const std::scoped_lock lock(live.mutex);
    if (const auto found = live.by_address.find(address); found != live.by_address.end())
      segments.push_back(found->second);
  }
  std::ranges::sort(segments, {}, &Segment::number);
  return segments;
}

bool current_stream_is_capturing() {
  const py::gil_scoped_acquire locked;
  return torch_core("_cuda_isCurrentStreamCapturing")().cast<bool>();
}

bool MemPool::is_available() {
  const py::gil_scoped_acquire locked;
  return torch_cuda("get_allocator_backend")().cast<std::string>() == "native";
}

// A pool gives nothing back while it lives, so other tensors may have its free blocks when memory runs out.
MemPool::MemPool() : device_(c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice()) {
  const py::gil_scoped_acquire locked;
  torch_cuda("init")();
  py::object pool = torch_cuda("MemPool")(mem_allocator(), py::arg("use_on_oom") = true);
  id_ = pool.attr("id").cast<PoolId>();
  pool_ = std::move(pool);
}

MemPool::~MemPool() {
  const py::handle pool = pool_.release();
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_XDECREF(pool.ptr());
  PyGILState_Release(state);
}

// The steps of torch.cuda.use_mem_pool, without its Python: FSDP2 comes here five times for each layer.
std::optional<at::Tensor> MemPool::empty(int64_t size, at::TensorOptions options) const {
  const py::gil_scoped_acquire locked;
  const py::tuple pool = py::make_tuple(static_cast<int>(device_.index()), id_);
  const auto leave = [&] {
    torch_core("_cuda_endAllocateToPool")(*pool);
    torch_core("_cuda_releasePool")(*pool);
  };
  std::optional<at::Tensor> tensor;
  torch_core("_cuda_beginAllocateCurrentThreadToPool")(*pool);
  try {
    tensor = at::empty({size}, options);
  } catch (const c10::OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): the caller has another way
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return tensor;
}

}  // namespace weft::pytorch
