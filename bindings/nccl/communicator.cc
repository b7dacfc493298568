#include "bindings/nccl/communicator.h"

#include <cstring>
#include <functional>
#include <thread>
#include <utility>

#include "bindings/nccl/errors.h"
#include "bindings/preload/environment.h"
#include "runtime/api/beside_nccl.h"

namespace weft::nccl_front {
namespace {

// What each rank adds to one all-gather of the start-up.
constexpr size_t kPieceBytes = 1024;
constexpr std::chrono::microseconds kPollPeriod{50};

struct Table {
  std::mutex mutex;
  std::map<Comm, std::shared_ptr<Communicator>> entries;
};

// Never destroyed: at exit CUDA may be gone, and a peer's kernels may never end.
Table& table() {
  static auto* const all = new Table;
  return *all;
}

}  // namespace

std::shared_ptr<Communicator> Communicator::of(Comm handle) {
  if (std::shared_ptr<Communicator> known = find(handle)) return known;
  int rank = 0;
  int size = 0;
  int device = 0;
  if (handle == nullptr || real().rank(handle, &rank) != Result::success ||
      real().size(handle, &size) != Result::success || real().device(handle, &device) != Result::success)
    return nullptr;
  const std::scoped_lock lock(table().mutex);
  return table()
      .entries.emplace(handle, std::make_shared<Communicator>(handle, rank, size, device))
      .first->second;
}

std::shared_ptr<Communicator> Communicator::find(Comm handle) {
  const std::scoped_lock lock(table().mutex);
  const auto found = table().entries.find(handle);
  return found == table().entries.end() ? nullptr : found->second;
}

std::shared_ptr<Communicator> Communicator::forget(Comm handle) {
  const std::scoped_lock lock(table().mutex);
  const auto node = table().entries.extract(handle);
  return node ? std::move(node.mapped()) : nullptr;
}

bool Communicator::any_is_left() {
  const std::scoped_lock lock(table().mutex);
  return !table().entries.empty();
}

Communicator::Communicator(Comm handle, int rank, int size, int device)
    : handle_(handle), rank_(rank), size_(size), device_(device), reproducible_(preload::is_reproducible()) {}

void Communicator::start() {
  gpu_ = std::make_unique<Gpu>(device_, kPieceBytes * (size_ + 1));
  preload::StartUp start_up(rank_, size_, std::bind_front(&Communicator::all_gather, this));
  // Outlives the lock below: releasing it waits for the device.
  const std::shared_ptr<weft_comm> made = start_up.init({
      .failure_handler = [](void* /*context*/, const char* verdict) { report_error(verdict); },
      .hold_streams = 1,
  });
  if (made) {
    {
      const std::scoped_lock lock(mutex_);
      weft_ = made;
      if (stopped_) weft_abort(weft());
    }
    if (start_up.agree(weft_private_prepare_beside_nccl(weft(), device_))) {
      id_ = start_up.id();
      state_ = State::running;
      return;
    }
    const std::scoped_lock lock(mutex_);
    weft_.reset();
  }
  start_failure_ = start_up.conclude("NCCL");
  state_ = start_failure_ ? State::failed : State::declined;
}

bool Communicator::all_gather(const void* mine, void* all, size_t bytes) {
  std::byte* const pieces = gpu_->scratch() + kPieceBytes;
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t piece = std::min(kPieceBytes, bytes - done);
    std::memcpy(gpu_->scratch(), static_cast<const std::byte*>(mine) + done, piece);
    if (stopped_ ||
        is_error(real().all_gather(gpu_->scratch(), pieces, piece, WEFT_UINT8, handle_, gpu_->own_stream())))
      return false;
    for (;; std::this_thread::sleep_for(kPollPeriod)) {
      if (!wait_until_ready()) return false;
      if (gpu_->own_stream_is_idle()) break;
    }
    if (!wait_until_ready()) return false;  // an abort empties the stream too
    for (int peer = 0; peer < size_; ++peer)
      std::memcpy(static_cast<std::byte*>(all) + peer * bytes + done, pieces + peer * piece, piece);
  }
  return true;
}

bool Communicator::wait_until_ready() {
  for (;; std::this_thread::sleep_for(kPollPeriod)) {
    const std::scoped_lock lock(mutex_);
    Result state = Result::success;
    if (stopped_ || ask_nccl(&state) != Result::success) return false;
    if (state != Result::in_progress) return state == Result::success;
  }
}

Route Communicator::route() const {
  if (stopped_) return Route::stopped;
  const State state = state_;
  if (state == State::failed && start_failure_) throw Error(start_failure_->status, start_failure_->message);
  return size_ == 1 ? Route::one_rank : state == State::declined ? Route::not_started : Route::weft;
}

// Planning takes as long as a launch, and programs repeat a few sizes.
bool Communicator::planner_prefers_nccl(weft_collective collective, size_t count, weft_dtype dtype,
                                        weft_op op) {
  const std::tuple call(collective, count, dtype, op);
  Planned& planned = plans_[(((count << 4) + collective) * 0x9e3779b97f4a7c15 >> 32) % plans_.size()];
  if (planned.call == call) return planned.prefers_nccl;
  weft_plan_info plan{.struct_size = sizeof plan};
  check(weft_plan(weft(), collective, count, dtype, op, WEFT_MEMORY_CUDA, &plan));
  planned = {call, std::string_view(plan.algorithm) == "nccl"};
  return planned.prefers_nccl;
}

// Where NCCL has no windows it gives null at once, and has not waited for the other ranks. So neither do we.
void Communicator::add_windows(std::span<const Registration> windows) {
  if (size_ == 1 || !wait_until_ready()) return;
  for (const Registration& window : windows) {
    if (*window.handle == nullptr) continue;
    if (!has_started()) start();
    if (state_ != State::running) return;
    gpu_->enter();
    try {
      windows_.add(window, weft(), gpu_->has_multicast());
    } catch (const Error&) {
      has_reported_failure_ = true;
      throw;
    }
  }
}

void Communicator::add_op(Op op, const ScaledSum& meaning) {
  const std::scoped_lock lock(mutex_);
  ops_.insert_or_assign(op, meaning);
}

void Communicator::remove_op(Op op) {
  const std::scoped_lock lock(mutex_);
  ops_.erase(op);
}

std::optional<ScaledSum> Communicator::find_op(Op op) {
  const std::scoped_lock lock(mutex_);
  const auto found = ops_.find(op);
  return found == ops_.end() ? std::nullopt : std::optional(found->second);
}

// NCCL's function is not safe against itself, and the start-up's thread polls it too.
Result Communicator::nccl_async_error(Result* error) {
  const std::scoped_lock lock(mutex_);
  return ask_nccl(error);
}

// A program must see that a group is no longer in progress before it uses the group's streams.
Result Communicator::ask_nccl(Result* state) {
  const Result result = real().async_error(handle_, state);
  if (result != Result::success || *state != Result::success || streams_to_join_.empty()) return result;
  *state = guarded([&] {
    gpu_->join(std::exchange(streams_to_join_, {}));
    return Result::success;
  });
  return result;
}

void Communicator::join_when_ready(std::vector<Stream> streams) {
  const std::scoped_lock lock(mutex_);
  streams_to_join_ = std::move(streams);
  Result state = Result::success;
  ask_nccl(&state);  // the group may have had nothing for this communicator's NCCL
}

void Communicator::check_call(weft_status status) {
  if (status != WEFT_OK && status != WEFT_ERROR_INVALID_ARGUMENT) has_reported_failure_ = true;
  check(status);
}

void Communicator::throw_if_weft_failed() {
  if (state_ == State::running && !stopped_) check_call(weft_comm_error(weft()));
}

void Communicator::stop() {
  const std::scoped_lock lock(mutex_);
  stopped_ = true;
  if (weft_) weft_abort(weft());
}

void Communicator::abort() {
  aborted_ = true;
  stop();
}

}  // namespace weft::nccl_front
