#include "bindings/nccl/windows.h"

#include <array>

#include "bindings/nccl/allocations.h"
#include "bindings/nccl/errors.h"

namespace weft::nccl_front {
namespace {

// What a rank has to offer, unless it is the number of an earlier registration.
constexpr int64_t kForeignMemory = -1;
constexpr int64_t kNewMemory = 0;

}  // namespace

// The ranks agree on the outcome, since routes depend on it.
void Windows::add(const Registration& window, weft_comm* comm, bool has_multicast) {
  const std::optional<Allocation> allocation = find_allocation(window.buffer, window.bytes);
  int64_t mine = allocation ? kNewMemory : kForeignMemory;
  if (allocation && registration_by_allocation_.contains(allocation->number))
    mine = registration_by_allocation_[allocation->number];

  std::array<int64_t, 3> largest{mine, -mine, has_multicast};
  check(
      weft_all_reduce(comm, largest.data(), largest.data(), largest.size(), WEFT_INT64, WEFT_MAX, WEFT_HOST));
  bool is_shared = allocation && largest[0] == -largest[1];
  if (is_shared && mine == kNewMemory) {
    is_shared = weft_register(comm, allocation->data, allocation->bytes) == WEFT_OK;
    check(weft_comm_error(comm));  // if it has not failed, all ranks have had the same answer
    if (is_shared) registration_by_allocation_[allocation->number] = ++registrations_;
  }

  const std::scoped_lock lock(mutex_);
  has_multicast_ = largest[2] != 0;
  windows_.push_back(
      {*window.handle, window.buffer, window.bytes, {(window.flags & kSymmetricWindow) != 0, is_shared}});
}

void Windows::remove(WindowHandle handle) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(windows_, [&](const Window& window) { return window.handle == handle; });
}

Windows::Reach Windows::reach(const void* buffer, size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  for (const Window& window : windows_) {
    if (is_inside(buffer, bytes, window.buffer, window.bytes)) return window.reach;
  }
  return {};
}

bool Windows::has_multicast() const {
  const std::scoped_lock lock(mutex_);
  return has_multicast_;
}

}  // namespace weft::nccl_front
