#include "bindings/nccl/allocations.h"

#include <map>
#include <mutex>

#include "bindings/nccl/errors.h"
#include "bindings/nccl/gpu.h"
#include "bindings/preload/environment.h"

namespace weft::nccl_front {
namespace {

struct Allocations {
  std::mutex mutex;
  std::map<const void*, Allocation> by_address;
  uint64_t made = 0;
};

// Never destroyed: the application's static destructors may still free.
Allocations& allocations() {
  static auto* const all = new Allocations;
  return *all;
}

}  // namespace

Result allocate(void** buffer, size_t bytes) {
  void* data = nullptr;
  // With that setting NCCL promises memory from cudaMalloc.
  if (buffer == nullptr || bytes == 0 || preload::setting("NCCL_CUMEM_ENABLE") == "0" ||
      weft_alloc(nullptr, bytes, WEFT_MEMORY_CUDA, &data) != WEFT_OK)
    return real().allocate(buffer, bytes);
  if (!Gpu::open_to_peers(data)) {
    weft_free(data);
    return real().allocate(buffer, bytes);
  }
  const std::scoped_lock lock(allocations().mutex);
  allocations().by_address[data] = {static_cast<std::byte*>(data), bytes, ++allocations().made};
  *buffer = data;
  return Result::success;
}

Result deallocate(void* buffer) {
  std::unique_lock lock(allocations().mutex);
  const bool is_wefts = allocations().by_address.erase(buffer) > 0;
  lock.unlock();
  if (!is_wefts) return real().deallocate(buffer);
  check(weft_free(buffer));
  return Result::success;
}

std::optional<Allocation> find_allocation(const void* buffer, size_t bytes) {
  const std::scoped_lock lock(allocations().mutex);
  const auto after = allocations().by_address.upper_bound(buffer);
  if (after == allocations().by_address.begin()) return std::nullopt;
  const Allocation& before = std::prev(after)->second;
  return is_inside(buffer, bytes, before.data, before.bytes) ? std::optional(before) : std::nullopt;
}

}  // namespace weft::nccl_front
