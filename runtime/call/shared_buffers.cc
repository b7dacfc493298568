#include "runtime/call/shared_buffers.h"

#include <set>

#include "support/error.h"

namespace weft {
namespace {

struct Allocations {
  std::mutex mutex;
  std::map<const std::byte*, std::pair<std::shared_ptr<Window>, size_t>> windows;  // with their bytes
  std::set<SharedBuffers*> communicators;
};

// Never destroyed: the application's own static destructors may still free, and CUDA is gone by then.
Allocations& allocations() {
  static auto* const all = new Allocations;
  return *all;
}

}  // namespace

SharedBuffers::SharedBuffers() {
  const std::scoped_lock lock(allocations().mutex);
  allocations().communicators.insert(this);
}

SharedBuffers::~SharedBuffers() {
  const std::scoped_lock lock(allocations().mutex);
  allocations().communicators.erase(this);
}

std::byte* SharedBuffers::add_allocation(std::shared_ptr<Window> window, Sizes sizes, MemoryKind memory) {
  add(window, sizes, memory);
  return keep_allocation(std::move(window), sizes.mine);
}

std::byte* SharedBuffers::keep_allocation(std::shared_ptr<Window> window, size_t bytes) {
  std::byte* const mine = window->mine();
  const std::scoped_lock lock(allocations().mutex);
  allocations().windows[mine] = {std::move(window), bytes};
  return mine;
}

void SharedBuffers::add_registration(const std::shared_ptr<Window>& window, Sizes sizes) {
  add(window, sizes, MemoryKind::gpu);
  const std::scoped_lock lock(mutex_);
  registrations_.emplace(window->mine(), window);
}

void SharedBuffers::add(const std::shared_ptr<Window>& window, Sizes sizes, MemoryKind memory) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.window.expired(); });
  ++added_;
  if (!window->parts().empty()) entries_[window->mine()] = {added_, sizes, memory, window};
}

bool SharedBuffers::is_registered(const std::byte* address) const {
  const std::scoped_lock lock(mutex_);
  return registrations_.contains(address);
}

void SharedBuffers::remove_registration(const std::byte* address) {
  const std::scoped_lock lock(mutex_);
  registrations_.erase(address);
}

CallPlacement SharedBuffers::locate(const Call& call, int ranks, MemoryKind memory) const {
  if (added_.load(std::memory_order_relaxed) == 0) return {};
  const std::scoped_lock lock(mutex_);
  return {find(call.in, call.collective.input_bytes(ranks), memory),
          find(call.out, call.collective.output_bytes(ranks), memory)};
}

BufferPlacement SharedBuffers::locate(std::span<const std::byte> buffer, MemoryKind memory) const {
  const std::scoped_lock lock(mutex_);
  return find(buffer.data(), buffer.size(), memory);
}

SharedBuffers::Found SharedBuffers::window_at(const std::byte* address) const {
  const std::scoped_lock lock(mutex_);
  if (const auto after = entries_.upper_bound(address); after != entries_.begin()) {
    const auto& [start, entry] = *std::prev(after);
    std::shared_ptr<Window> window = entry.window.lock();
    const auto offset = static_cast<size_t>(address - start);
    if (window && offset < entry.sizes.mine)
      return {std::move(window), offset, entry.sizes.least - std::min(offset, entry.sizes.least)};
  }
  fail(ErrorCode::invalid_argument,
       "{} is not in a buffer that this communicator has allocated or registered",
       static_cast<const void*>(address));
}

BufferPlacement SharedBuffers::find(const std::byte* address, size_t bytes, MemoryKind memory) const {
  const auto after = entries_.upper_bound(address);
  if (after == entries_.begin()) return {};
  const auto& [start, entry] = *std::prev(after);
  const auto offset = static_cast<size_t>(address - start);
  if (entry.memory != memory || offset + bytes > entry.sizes.mine) return {};
  const std::shared_ptr<Window> window = entry.window.lock();
  return window ? BufferPlacement{entry.number, offset, window->list()} : BufferPlacement{};
}

void SharedBuffers::free_allocation(const std::byte* address) {
  std::unique_lock lock(allocations().mutex);
  const auto freed = allocations().windows.extract(address);
  std::vector<std::shared_ptr<Window>> registered;
  for (SharedBuffers* const buffers : allocations().communicators) {
    const std::scoped_lock inner(buffers->mutex_);
    auto& all = buffers->registrations_;
    for (auto at = all.lower_bound(address); freed && at != all.lower_bound(address + freed.mapped().second);
         at = all.erase(at))
      registered.push_back(std::move(at->second));
  }
  lock.unlock();  // unmapping GPU memory waits for the device
  if (freed.empty()) {
    fail(ErrorCode::invalid_argument, "{} did not come from weft_alloc, or was freed already",
         static_cast<const void*>(address));
  }
}

}  // namespace weft
