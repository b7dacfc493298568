#include "bindings/nccl/call.h"

#include "bindings/nccl/errors.h"
#include "bindings/nccl/scalar.h"

namespace weft::nccl_front {
namespace {

constexpr std::array kCollectives{WEFT_ALL_REDUCE, WEFT_REDUCE_SCATTER, WEFT_REDUCE, WEFT_ALL_GATHER,
                                  WEFT_BROADCAST,  WEFT_ALL_TO_ALL,     WEFT_GATHER, WEFT_SCATTER};

// Up to here Weft's LL kernels are ahead of NCCL's symmetric ones, and need no window.
constexpr size_t kLatencyBoundBytes = size_t{256} << 10;

bool reduces(const Call& call) { return call.function <= Function::reduce; }

// Data that is only moved goes as bytes: NCCL lets ranks call them by different types.
class InWeftTerms {
 public:
  explicit InWeftTerms(const Call& call)
      : count(reduces(call) ? call.count : call.count * size_of(call.type)),
        dtype(reduces(call) ? static_cast<weft_dtype>(call.type) : WEFT_UINT8),
        op(static_cast<weft_op>(call.op)),
        owns_op_(call.factor.has_value()) {
    if (call.factor) check(weft_op_create_scaled_sum(*call.factor, &op));
  }
  InWeftTerms(const InWeftTerms&) = delete;
  InWeftTerms& operator=(const InWeftTerms&) = delete;
  ~InWeftTerms() {
    if (owns_op_) weft_op_destroy(op);
  }

  size_t count;
  weft_dtype dtype;
  weft_op op;

 private:
  bool owns_op_;
};

Route route_of_operator(Call& call) {
  if (static_cast<weft_op>(call.op) <= WEFT_AVG) return Route::weft;
  const std::optional<ScaledSum> sum = call.comm->find_op(call.op);
  if (!sum || sum->type != call.type) return Route::foreign;
  call.factor = sum->factor;
  return sum->route;
}

Route route_of_arguments(Call& call) {
  if (call.root < 0 || call.root >= call.comm->size()) return Route::invalid;
  if (call.config != nullptr && !call.kept_config) return Route::invalid;
  if (call.function >= Function::send) return Route::point_to_point;
  if (call.count == 0) return Route::empty;
  if (call.comm->size() == 1) return Route::one_rank;
  if (size_of(call.type) == 0) return Route::foreign;
  // NCCL leaves the result of an all-to-all in place undefined, but runs it, as its benchmarks do.
  if (call.count >> 56 != 0 || (call.function == Function::all_to_all && call.in == call.out))
    return Route::invalid;
  // A configuration tunes NCCL's kernels, which only reproducible mode overrides.
  if (call.config != nullptr && !(reduces(call) && call.comm->is_reproducible())) return Route::configured;
  return route_of_operator(call);
}

// NCCL's symmetric kernels beat a call that Weft must stage, and only they have NVSwitch reduce and
// broadcast. The ranks decide alike, as NCCL requires them to use symmetric windows alike.
bool is_for_symmetric_kernel(const Call& call) {
  const bool gathers = call.function == Function::all_gather;
  const bool scatters = call.function == Function::reduce_scatter;
  if (!gathers && !scatters && call.function != Function::all_reduce) return false;
  const auto op = static_cast<weft_op>(call.op);
  const bool is_float_sum =
      (op == WEFT_SUM || op == WEFT_AVG) && call.type >= WEFT_FLOAT16 && call.type != WEFT_FLOAT64;
  if (!gathers && (!is_float_sum || call.comm->is_reproducible())) return false;
  const size_t part = call.count * size_of(call.type);
  const size_t whole = gathers || scatters ? part * call.comm->size() : part;
  if (whole <= kLatencyBoundBytes) return false;

  const Windows& windows = call.comm->windows();
  const Windows::Reach in = windows.reach(call.in, gathers ? part : whole);
  const Windows::Reach out = windows.reach(call.out, scatters ? part : whole);
  const bool has_kernel = (gathers || in.symmetric_kernels) && (scatters || out.symmetric_kernels);
  const bool is_zero_copy = in.weft && (gathers || scatters || out.weft);
  return has_kernel && (!is_zero_copy || windows.has_multicast());
}

void refuse_if_not_reproducible(const Call& call) {
  if (!reduces(call) || !call.comm->is_reproducible()) return;
  for (const Route harmless : {Route::weft, Route::planner, Route::one_rank, Route::empty, Route::invalid}) {
    if (call.route == harmless) return;
  }
  throw Error(Result::invalid_usage, std::string("WEFT_REPRODUCIBLE is set, but Weft cannot take this ") +
                                         kFunctionNames[static_cast<size_t>(call.function)] + ", which has " +
                                         kRouteNames[static_cast<size_t>(call.route)]);
}

weft_status enqueue(const Call& call) {
  const InWeftTerms terms(call);
  const size_t count = terms.count;
  const weft_dtype dtype = terms.dtype;
  weft_comm* const comm = call.comm->weft();
  // Ahead of the launch, as NCCL does where CUDA has no event for a launch's end.
  if (call.config != nullptr && call.config->launched != nullptr)
    call.comm->gpu().record(call.config->launched, call.stream);
  switch (call.function) {
    case Function::all_reduce:
      return weft_all_reduce(comm, call.in, call.out, count, dtype, terms.op, call.stream);
    case Function::reduce_scatter:
      return weft_reduce_scatter(comm, call.in, call.out, count, dtype, terms.op, call.stream);
    case Function::reduce:
      return weft_reduce(comm, call.in, call.out, count, dtype, terms.op, call.root, call.stream);
    case Function::all_gather: return weft_all_gather(comm, call.in, call.out, count, dtype, call.stream);
    case Function::all_to_all: return weft_all_to_all(comm, call.in, call.out, count, dtype, call.stream);
    case Function::gather: return weft_gather(comm, call.in, call.out, count, dtype, call.root, call.stream);
    case Function::scatter:
      return weft_scatter(comm, call.in, call.out, count, dtype, call.root, call.stream);
    default: break;
  }
  if (call.comm->rank() == call.root && call.in != call.out)
    call.comm->gpu().copy(call.out, call.in, count, call.stream);
  return weft_broadcast(comm, call.out, count, dtype, call.root, call.stream);
}

}  // namespace

void admit(Call& call) {
  call.comm = Communicator::of(call.handle);
  if (!call.comm) return;
  call.kept_config = CallConfig::copy_of(call.config);
  if (call.kept_config) call.config = &call.kept_config->get();
  call.route = route_of_arguments(call);
  confirm(call);
}

// In reproducible mode the planner leaves NCCL only what it cannot get wrong: copies and integers.
void confirm(Call& call) {
  Communicator& comm = *call.comm;
  if (call.route == Route::weft) call.route = comm.route();
  if (call.route == Route::weft && comm.has_started()) {
    const InWeftTerms terms(call);
    const weft_collective collective = kCollectives.at(static_cast<size_t>(call.function));
    if (comm.planner_prefers_nccl(collective, terms.count, terms.dtype, terms.op))
      call.route = Route::planner;
    if (call.route == Route::weft && is_for_symmetric_kernel(call)) call.route = Route::symmetric;
  }
  refuse_if_not_reproducible(call);
}

void run_on_weft(const Call& call) {
  tally().count(call.function, Route::weft);
  call.comm->check_call(enqueue(call));
}

Result run_on_nccl(const Call& call) {
  const auto& [function, in, out, count, type, handle, stream, op, root, config, comm, factor, kept_config,
               route] = call;
  if (comm && comm->is_aborted()) throw Error(Result::invalid_usage, "the communicator has been aborted");
  if (route != Route::weft) tally().count(function, route);  // otherwise it is only simulated
  switch (function) {
    case Function::all_reduce: return real().all_reduce(in, out, count, type, op, handle, stream, config);
    case Function::reduce_scatter:
      return real().reduce_scatter(in, out, count, type, op, handle, stream, config);
    case Function::reduce: return real().reduce(in, out, count, type, op, root, handle, stream, config);
    case Function::all_gather: return real().all_gather(in, out, count, type, handle, stream, config);
    case Function::broadcast: return real().broadcast(in, out, count, type, root, handle, stream, config);
    case Function::all_to_all: return real().all_to_all(in, out, count, type, handle, stream, config);
    case Function::gather: return real().gather(in, out, count, type, root, handle, stream, config);
    case Function::scatter: return real().scatter(in, out, count, type, root, handle, stream, config);
    case Function::send: return real().send(in, count, type, root, handle, stream);
    case Function::receive: return real().receive(out, count, type, root, handle, stream);
  }
  return Result::internal_error;
}

}  // namespace weft::nccl_front
