#include "handle.h"

#include <algorithm>
#include <thread>

#include "wait.h"
#include "without_gil.h"

namespace weft::python {
namespace {

using enum Array::Access;

void yield_until(const auto& condition) {
  while (!condition()) {
    {
      const WithoutGil unlocked;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

// The arrays of a collective on this rank. One that is not given stays null.
struct Operands {
  Operands(weft_collective kind, nb::handle given_in, nb::handle given_out, bool is_root) {
    if (kind == WEFT_BARRIER) return;
    const bool may_be_in_place = kind == WEFT_REDUCE || kind == WEFT_BROADCAST;
    const bool in_place = may_be_in_place && given_out.is_none();
    const bool writes =
        kind == WEFT_BROADCAST ? !is_root : is_root || (kind != WEFT_REDUCE && kind != WEFT_GATHER);
    arrays.reserve(2);
    if (kind != WEFT_SCATTER || is_root)
      in = &arrays.emplace_back(given_in, "the array", in_place && writes ? write : read);
    if (in_place) {
      out = in;
    } else if (writes) {
      out = &arrays.emplace_back(given_out, "out", write);
    }
    arrays.back().expect_type_of(arrays.front());
  }

  // Checks the sizes, and gives the count as the C API means it.
  size_t count(weft_collective kind, size_t ranks) const {
    if (kind == WEFT_BARRIER) return 0;
    if (kind == WEFT_SCATTER) {
      if (in != nullptr) in->expect_size(out->size() * ranks);
      return out->size() * out->width();
    }
    if (out != nullptr)
      out->expect_size(in->size() * (kind == WEFT_ALL_GATHER || kind == WEFT_GATHER ? ranks : 1));
    if (kind != WEFT_ALL_TO_ALL) return in->size() * in->width();
    if (in->size() % ranks != 0) {
      refuse("the array's " + std::to_string(in->size()) + " elements do not divide among " +
             std::to_string(ranks) + " ranks");
    }
    return in->size() / ranks * in->width();
  }

  std::vector<Array> arrays;
  const Array* in = nullptr;
  const Array* out = nullptr;
};

}  // namespace

// Its Handle keeps it until it is done.
Request::~Request() { weft_wait(request_); }

void Request::wait() {
  yield_until([&] { return !is_awaited_; });
  const std::shared_ptr<weft_comm> comm = comm_.lock();
  if (!comm) yield_until([&] { return is_over(); });  // another thread is closing the communicator
  if (request_ != nullptr) {
    is_awaited_ = true;
    const std::shared_ptr<void> reset(nullptr, [&](void*) { is_awaited_ = false; });
    Wait::on(comm.get(), [&] {
      const weft_status status = weft_wait(std::exchange(request_, nullptr));
      if (status == WEFT_OK) return WEFT_OK;
      std::string message = weft_last_error();
      if (message.find(label_.c_str()) == std::string::npos)
        message += std::string(". This is the call ") + label_.c_str();
      failure_.emplace(status, message, weft_last_culprit());
      return WEFT_OK;
    });
  }
  arrays_.clear();
  if (failure_) throw Error(*failure_);
}

Handle::Handle(weft_comm* comm)
    : comm_(comm, weft_destroy), rank_(weft_rank(comm)), size_(static_cast<size_t>(weft_size(comm))) {}

// Nobody is left to wait for the pending calls, and a peer may never make its half of them.
Handle::~Handle() {
  if (!std::ranges::all_of(pending_, &Request::is_over)) {
    if (!comm_ || weft_comm_error(comm_.get()) == WEFT_ERROR_INVALID_ARGUMENT) {
      new (std::nothrow) auto(std::move(pending_));  // another thread's to end or, after a fork, the parent's
      return;
    }
    // weft_destroy cancels receives, but a thread that waits would put it off.
    const auto needs_abort = [&](const auto& request) {
      return !request->is_over() && (!request->only_receives || comm_.use_count() > 1);
    };
    if (std::ranges::any_of(pending_, needs_abort)) weft_abort(comm_.get());
  }
  const WithoutGil unlocked;
  comm_.reset();
}

std::shared_ptr<weft_comm> Handle::share() const {
  if (!comm_) refuse("the communicator is closed");
  return comm_;
}

void Handle::close() {
  if (!comm_) return;
  std::shared_ptr<weft_comm> last = std::move(comm_);
  // weft_destroy waits for the pending calls, and Ctrl-C can abort them meanwhile. Their failures are for
  // those who wait for them.
  try {
    Wait::on(last.get(), [&] {
      last.reset();
      return WEFT_OK;
    });
  } catch (...) {
    comm_ = std::move(last);  // still set if a signal handler has called this
    throw;
  }
  yield_until(
      [&] { return std::ranges::all_of(pending_, &Request::is_over); });  // another thread had a share
  pending_.clear();
}

void Handle::abort() {
  if (comm_) check(weft_abort(comm_.get()));
}

void Handle::prepare(int device) {
  const std::shared_ptr<weft_comm> comm = share();
  Wait::on(comm.get(), [&] { return weft_prepare(comm.get(), device); });
  is_prepared_ = true;
}

// Left to itself, the first CUDA call would prepare the current device, which may not be the arrays'.
void Handle::prepare_for(const std::vector<Array>& arrays) {
  if (is_prepared_ || arrays.empty()) return;
  arrays.back().expect_device_of(arrays.front());
  if (arrays.front().device() != Array::kHost) prepare(arrays.front().device());
}

// Each call pays for a look at a few, so that many outstanding requests cost linear time.
void Handle::release_finished_requests() {
  constexpr size_t kLooksPerCall = 16;
  sweep_credit_ += kLooksPerCall;
  if (sweep_credit_ < pending_.size()) return;
  sweep_credit_ = 0;
  std::erase_if(pending_, [](const auto& request) { return request->is_over(); });
}

Handle::Outcome Handle::collective(weft_collective kind, nb::handle given_in, nb::handle given_out,
                                   weft_op op, std::optional<double> scale, int root, Stream stream,
                                   bool async) {
  Operands operands(kind, given_in, given_out, root == rank_);
  const size_t count = operands.count(kind, size_);
  if (kind == WEFT_REDUCE) operands.in->expect_reducible();
  std::optional<ScaledSum> scaled;
  op = with_scale(op, scale, scaled);

  const weft_dtype dtype = operands.arrays.empty() ? WEFT_UINT8 : operands.arrays.front().dtype();
  const void* const in = operands.in ? operands.in->data() : nullptr;
  void* const out = operands.out ? operands.out->data() : nullptr;
  prepare_for(operands.arrays);
  return issue(operands.arrays, stream, async, [&](weft_comm* comm, void* place) {
    switch (kind) {
      case WEFT_ALL_GATHER: return weft_all_gather(comm, in, out, count, dtype, place);
      case WEFT_BROADCAST: return weft_broadcast(comm, out, count, dtype, root, place);
      case WEFT_REDUCE: return weft_reduce(comm, in, out, count, dtype, op, root, place);
      case WEFT_GATHER: return weft_gather(comm, in, out, count, dtype, root, place);
      case WEFT_SCATTER: return weft_scatter(comm, in, out, count, dtype, root, place);
      case WEFT_ALL_TO_ALL: return weft_all_to_all(comm, in, out, count, dtype, place);
      default: return weft_barrier(comm, place);
    }
  });
}

// Also turns the counts into those of the C API.
size_t Handle::total_of(Counts& counts, const Array& array) const {
  if (counts.size() != size_)
    refuse("there are " + std::to_string(counts.size()) + " counts for " + std::to_string(size_) + " ranks");
  size_t total = 0;
  for (size_t& count : counts) {
    if (__builtin_add_overflow(total, count, &total)) refuse("the counts overflow");
    count *= array.width();
  }
  return total;
}

Handle::Outcome Handle::all_gather_v(nb::handle given_in, nb::handle given_out, Counts counts, Stream stream,
                                     bool async) {
  Operands operands(WEFT_ALL_GATHER, given_in, given_out, false);
  const Array& in = *operands.in;
  const Array& out = *operands.out;
  out.expect_size(total_of(counts, out));
  in.expect_size(counts[rank_] / in.width());
  prepare_for(operands.arrays);
  return issue(operands.arrays, stream, async, [&](weft_comm* comm, void* place) {
    return weft_all_gather_v(comm, in.data(), out.data(), counts.data(), nullptr, in.dtype(), place);
  });
}

Handle::Outcome Handle::all_to_all_v(nb::handle given_in, Counts in_counts, nb::handle given_out,
                                     Counts out_counts, Stream stream, bool async) {
  Operands operands(WEFT_ALL_TO_ALL, given_in, given_out, false);
  const Array& in = *operands.in;
  const Array& out = *operands.out;
  in.expect_size(total_of(in_counts, in));
  out.expect_size(total_of(out_counts, out));
  prepare_for(operands.arrays);
  return issue(operands.arrays, stream, async, [&](weft_comm* comm, void* place) {
    return weft_all_to_all_v(comm, in.data(), in_counts.data(), nullptr, out.data(), out_counts.data(),
                             nullptr, in.dtype(), place);
  });
}

Handle::Outcome Handle::exchange(const Transfers& sends, const Transfers& receives, Stream stream,
                                 bool async) {
  std::vector<Array> arrays;
  std::vector<weft_transfer> transfers;
  const auto add = [&](weft_direction direction, int peer, const Array& array) {
    transfers.push_back({direction, peer, array.data(), array.size() * array.width(), array.dtype()});
  };
  for (const auto& [peer, object] : sends)
    add(WEFT_SEND, peer, arrays.emplace_back(object, "an array to send", read));
  for (const auto& [peer, object] : receives)
    add(WEFT_RECV, peer, arrays.emplace_back(object, "an array to receive", write));
  Outcome request = issue(arrays, stream, async, [&](weft_comm* comm, void* place) {
    return weft_exchange(comm, transfers.data(), transfers.size(), place);
  });
  if (request) request->only_receives = sends.empty();
  return request;
}

}  // namespace weft::python
