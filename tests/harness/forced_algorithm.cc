// The linker's --wrap sends the tests' calls here.
#include "tests/harness/forced_algorithm.h"

#include <weft/weft.h>

namespace {

weft_status observed(weft_status status, weft_comm* comm, weft_collective kind, size_t count, weft_dtype type,
                     weft_op op, void* stream) {
  const bool is_on_host = reinterpret_cast<uintptr_t>(stream) % 8 > 2;  // WEFT_HOST, or from weft_async
  weft_plan_info plan{.struct_size = sizeof plan};
  if (status == WEFT_OK && weft::testing::observe_plans &&
      weft_plan(comm, kind, count, type, op, is_on_host ? WEFT_MEMORY_HOST : WEFT_MEMORY_CUDA, &plan) ==
          WEFT_OK)
    weft::testing::observe_plans(plan.algorithm);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

decltype(weft_all_reduce) __real_weft_all_reduce, __real_weft_reduce_scatter;
decltype(weft_all_gather) __real_weft_all_gather;
decltype(weft_broadcast) __real_weft_broadcast;

weft_status __wrap_weft_all_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                                   weft_op op, void* stream) {
  return observed(__real_weft_all_reduce(comm, in, out, count, type, op, stream), comm, WEFT_ALL_REDUCE,
                  count, type, op, stream);
}

weft_status __wrap_weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                       weft_dtype type, weft_op op, void* stream) {
  return observed(__real_weft_reduce_scatter(comm, in, out, count, type, op, stream), comm,
                  WEFT_REDUCE_SCATTER, count, type, op, stream);
}

weft_status __wrap_weft_all_gather(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                                   void* stream) {
  return observed(__real_weft_all_gather(comm, in, out, count, type, stream), comm, WEFT_ALL_GATHER, count,
                  type, WEFT_SUM, stream);
}

weft_status __wrap_weft_broadcast(weft_comm* comm, void* buffer, size_t count, weft_dtype type, int root,
                                  void* stream) {
  return observed(__real_weft_broadcast(comm, buffer, count, type, root, stream), comm, WEFT_BROADCAST, count,
                  type, WEFT_SUM, stream);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
