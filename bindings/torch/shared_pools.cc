#include "shared_pools.h"

#include <c10/core/DeviceGuard.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <algorithm>
#include <bit>

#include "polling.h"
#include "without_gil.h"

namespace weft::pytorch {
namespace {

// For ranks that may never come. If they are only late, the next meeting makes up for it.
constexpr std::chrono::seconds kMeetingPatience{1};
// DDP allocates at two points, and never again.
constexpr uint64_t kEagerChances = 16;

}  // namespace

SharedPools::SharedPools(std::shared_ptr<Group> group, const c10::intrusive_ptr<c10d::Store>& store, int size)
    : group_(std::move(group)),
      store_(c10::make_intrusive<c10d::PrefixStore>(group_->key_prefix() + "pools", store)),
      size_(size) {}

at::Tensor SharedPools::allocate(int64_t size, at::TensorOptions options) {
  if (!options.device().is_cuda() || size_ == 1) return at::empty({size}, options);
  const c10::DeviceGuard on_device(options.device());
  const pybind11::gil_scoped_acquire locked;
  if (!own_ && MemPool::is_available()) own_ = std::make_shared<MemPool>();
  const std::shared_ptr<MemPool> pool = own_;
  has_pools_ = has_allocated_ = true;
  // A graph's replays go on using what was freed during the capture, so it must come from the graph's pool.
  if (pool && pool->device() == on_device.current_device() && !current_stream_is_capturing()) {
    if (std::optional<at::Tensor> tensor = pool->empty(size, options)) return *std::move(tensor);
  }
  // Only outside a pool does PyTorch empty its cache to make room.
  return at::empty({size}, options);
}

void SharedPools::add(PoolId pool) {
  const pybind11::gil_scoped_acquire locked;
  added_.insert(pool);
  has_pools_ = has_added_ = true;
  chances_ = 0;
}

void SharedPools::remove(PoolId pool) {
  const pybind11::gil_scoped_acquire locked;
  TORCH_CHECK_VALUE(added_.erase(pool) > 0, "that MemPool is not registered with this process group");
  has_added_ = !added_.empty();
}

void SharedPools::close() {
  if (!has_pools_ || !Py_IsInitialized()) return;
  const pybind11::gil_scoped_acquire locked;
  const std::shared_ptr<MemPool> last = std::exchange(own_, nullptr);
}

size_t SharedPools::count_shared() {
  return std::ranges::count_if(pooled(),
                               [&](const auto& segment) { return shared_.contains(segment->number); });
}

void SharedPools::share_added(c10::Device device, uint64_t calls, bool all_come) {
  if (size_ == 1) return;
  const c10::DeviceGuard on_device(device);
  if (!all_come) return share_if_all_come(device, c10::str(calls, " pool ", ++additions_));
  if (!current_stream_is_capturing()) share(unshared(device));
}

// The schedule rests on counts of calls alone, so ranks that make the same calls come to the same meetings.
void SharedPools::share_if_due(c10::Device device, uint64_t calls) {
  ++collectives_;
  if (!has_pools_ || size_ == 1) return;
  const bool is_chance = has_allocated_.exchange(false) || has_added_;
  if (is_chance) ++chances_;
  if (!std::has_single_bit(collectives_) &&
      !(is_chance && (chances_ <= kEagerChances || std::has_single_bit(chances_))))
    return;
  const c10::DeviceGuard on_device(device);
  share_if_all_come(device, c10::str(calls, " collective ", collectives_));
}

Segments SharedPools::pooled() {
  const pybind11::gil_scoped_acquire locked;
  std::set<PoolId> pools = added_;
  if (own_) pools.insert(own_->id());
  return pools.empty() ? Segments() : segments_of(pools);
}

Segments SharedPools::unshared(c10::Device device) {
  Segments segments = pooled();
  std::erase_if(segments, [&](const auto& segment) {
    return segment->device != device.index() || paired_.contains(segment->number);
  });
  return segments;
}

void SharedPools::share_if_all_come(c10::Device device, const std::string& meeting) {
  const Segments segments = current_stream_is_capturing() ? Segments() : unshared(device);
  if (meet(meeting, !segments.empty())) share(segments);
}

// The first verdict in the store holds for all. It is yes only if the last rank has come before any has given
// up. A rank without segments says no at once, so nobody waits once the pools have stopped growing.
bool SharedPools::meet(const std::string& meeting, bool has_segments) {
  const WithoutGil unlocked;
  const std::string verdict = meeting + " verdict";
  const std::vector<uint8_t> yes{'y'};
  const std::vector<uint8_t> no{'n'};
  const bool is_last = has_segments && store_->add(meeting + " arrivals", 1) == size_;
  if (has_segments && !is_last) comes_true([&] { return store_->check({verdict}); }, kMeetingPatience);
  return store_->compareSet(verdict, std::vector<uint8_t>(), is_last ? yes : no) == yes;
}

void SharedPools::share(const Segments& segments) {
  const WithoutGil unlocked;
  const std::shared_ptr<weft_comm> comm = group_->comm();
  uint64_t pairs = segments.size();
  group_->check(weft_all_reduce(comm.get(), &pairs, &pairs, 1, WEFT_UINT64, WEFT_MIN, WEFT_HOST));
  for (size_t index = 0; index < pairs; ++index) {
    const Segment& segment = *segments[index];
    paired_.insert(segment.number);
    if (weft_register(comm.get(), segment.data, segment.bytes) == WEFT_OK) {
      shared_.insert(segment.number);
      continue;
    }
    const std::string reason = weft_last_error();
    group_->throw_if_failed();  // if it has not, all ranks have had this refusal
    TORCH_WARN_ONCE("Weft cannot share a MemPool's memory, so calls on it are staged: ", reason);
  }
}

}  // namespace weft::pytorch
