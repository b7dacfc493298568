// The front end's Gpu, and, by the linker's --wrap, Weft's CUDA calls as asynchronous ones on host memory.
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>

#include "bindings/nccl/gpu.h"
#include "tests/bindings/nccl/stand_in.h"

namespace weft::nccl_front {
namespace {

FakeStream& fake(Stream stream) { return *static_cast<FakeStream*>(stream); }

void* launch(Stream stream, const std::string& name, size_t count) {
  if (stream == WEFT_HOST) return stream;
  fake(stream).launches.push_back("weft " + name + " " + std::to_string(count) +
                                  (stand_in_group_depth() > 0 ? " inside NCCL's group" : ""));
  return weft_async(&fake(stream).requests.emplace_back());
}

std::mutex registrations_mutex;
std::multimap<void*, size_t> registrations;

}  // namespace

std::vector<size_t> registered_with_weft() {
  const std::scoped_lock lock(registrations_mutex);
  std::vector<size_t> sizes;
  for (const auto& [buffer, bytes] : registrations) sizes.push_back(bytes);
  return sizes;
}

Gpu::Gpu(int device, size_t scratch_bytes) : device_(device), scratch_(new std::byte[scratch_bytes]) {}
Gpu::~Gpu() {
  std::ignore = event_;  // only the real one needs it
  delete[] scratch_;
}
bool Gpu::open_to_peers(void* /*allocation*/) { return true; }
void Gpu::enter() const {}
bool Gpu::has_multicast() const { return device_ == rank_with_multicast; }
bool Gpu::own_stream_is_idle() const { return true; }
void Gpu::copy(void* to, const void* from, size_t bytes, Stream /*stream*/) const {
  std::memcpy(to, from, bytes);
}

void Gpu::record(Event /*event*/, Stream stream) const { fake(stream).launches.emplace_back("event"); }

void Gpu::join(std::span<const Stream> streams) const {
  for (const Stream stream : streams) {
    for (const Stream other : streams) {
      if (other != stream) fake(stream).launches.push_back("wait for " + fake(other).name);
    }
  }
}

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

decltype(weft_all_reduce) __real_weft_all_reduce, __real_weft_reduce_scatter;
decltype(weft_all_gather) __real_weft_all_gather, __real_weft_all_to_all;
decltype(weft_gather) __real_weft_gather, __real_weft_scatter;
decltype(weft_reduce) __real_weft_reduce;
decltype(weft_broadcast) __real_weft_broadcast;

weft_status __wrap_weft_private_prepare_beside_nccl(weft_comm* comm, int /*device*/) {
  return weft_rank(comm) == rank_without_gpu ? WEFT_ERROR_CUDA : WEFT_OK;
}

weft_status __wrap_weft_alloc(weft_comm*, size_t bytes, weft_memory, void** buffer) {
  if (alloc_status == WEFT_OK) *buffer = std::calloc(bytes, 1);
  return alloc_status;
}

weft_status __wrap_weft_free(void* buffer) {
  const std::scoped_lock lock(registrations_mutex);
  registrations.erase(buffer);
  std::free(buffer);
  return WEFT_OK;
}

weft_status __wrap_weft_register(weft_comm* comm, void* buffer, size_t bytes) {
  if (const weft_status met = weft_barrier(comm, WEFT_HOST); met != WEFT_OK) return met;
  const std::scoped_lock lock(registrations_mutex);
  if (register_status == WEFT_OK) registrations.emplace(buffer, bytes);
  return register_status;
}

weft_status __wrap_weft_plan(weft_comm*, weft_collective, size_t count, weft_dtype, weft_op, weft_memory,
                             weft_plan_info* info) {
  std::strcpy(info->algorithm, count == kLargeCount ? "nccl" : "nccl-fold");
  return WEFT_OK;
}

weft_status __wrap_weft_all_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                                   weft_op op, void* stream) {
  return __real_weft_all_reduce(comm, in, out, count, dtype, op, launch(stream, "all_reduce", count));
}

weft_status __wrap_weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                       weft_dtype dtype, weft_op op, void* stream) {
  return __real_weft_reduce_scatter(comm, in, out, count, dtype, op, launch(stream, "reduce_scatter", count));
}

weft_status __wrap_weft_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                               weft_op op, int root, void* stream) {
  return __real_weft_reduce(comm, in, out, count, dtype, op, root, launch(stream, "reduce", count));
}

weft_status __wrap_weft_all_gather(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                                   void* stream) {
  return __real_weft_all_gather(comm, in, out, count, dtype, launch(stream, "all_gather", count));
}

weft_status __wrap_weft_all_to_all(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                                   void* stream) {
  return __real_weft_all_to_all(comm, in, out, count, dtype, launch(stream, "all_to_all", count));
}

weft_status __wrap_weft_gather(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                               int root, void* stream) {
  return __real_weft_gather(comm, in, out, count, dtype, root, launch(stream, "gather", count));
}

weft_status __wrap_weft_scatter(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                                int root, void* stream) {
  return __real_weft_scatter(comm, in, out, count, dtype, root, launch(stream, "scatter", count));
}

weft_status __wrap_weft_broadcast(weft_comm* comm, void* buffer, size_t count, weft_dtype dtype, int root,
                                  void* stream) {
  return __real_weft_broadcast(comm, buffer, count, dtype, root, launch(stream, "broadcast", count));
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

}  // namespace weft::nccl_front
