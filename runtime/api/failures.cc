// The C API for failures: what they are, where the program was, and going on after them.
#include <cstdio>
#include <cstring>

#include "runtime/api/arguments.h"
#include "runtime/api/boundary.h"
#include "runtime/call/call_label.h"

namespace weft {
namespace {

// As in the first release.
constexpr size_t kFirstShrinkInfoSize = offsetof(weft_shrink_info, cuda_calls) + sizeof(uint64_t);
constexpr size_t kLongestStack = 600;

// Fixed, so that reporting cannot itself fail.
struct LastError {
  char text[kLongestVerdict + 64] = "";
  int culprit = kNoCulprit;
};
thread_local LastError last_error;

weft_status go_on(const char* function, weft_comm* failed, bool restores, weft_comm** made) {
  return guarded(function, [&] {
    not_null(made, "the place for the communicator") = nullptr;
    *made = regrouped(usable(failed).options(), [&](const auto& start) {
              return failed->shrink(restores, start);
            }).release();
  });
}

}  // namespace

weft_status report_current_failure(const char* function) noexcept {
  try {
    const Failure failure = current_failure();
    std::snprintf(last_error.text, sizeof last_error.text, "%s: %s", function, failure.what());
    last_error.culprit = failure.culprit();
    return static_cast<weft_status>(failure.code());
  } catch (...) {
    last_error = {"out of memory, or an exception from a callback"};
    return WEFT_ERROR_INTERNAL;
  }
}

}  // namespace weft

using namespace weft;

weft_status weft_shrink(weft_comm* failed, weft_comm** survivors) {
  return go_on(__func__, failed, false, survivors);
}

weft_status weft_restore(weft_comm* failed, weft_comm** whole) {
  return go_on(__func__, failed, true, whole);
}

int weft_is_replacement(const weft_comm* comm) {
  if (comm != nullptr) return comm->is_replacement;
  bool is_one = false;
  guarded(__func__,
          [&] { is_one = process_settings().replacement != 0 && is_under_weft_run(process_settings()); });
  return is_one;
}

weft_status weft_get_shrink_info(weft_comm* survivors, weft_shrink_info* info) {
  return guarded(__func__, [&] {
    const std::optional<Shrinkage>& shrinkage = not_null(survivors, "the communicator").shrinkage;
    if (!shrinkage)
      fail(ErrorCode::invalid_argument, "this communicator comes from neither weft_shrink nor weft_restore");
    const weft_shrink_info current{
        sizeof current, shrinkage->old_ranks.data(), shrinkage->by_all.host_calls,
        std::max(shrinkage->here.host_calls, shrinkage->by_all.host_calls) - shrinkage->by_all.host_calls,
        shrinkage->by_all.cuda_calls};
    write_info(std::as_bytes(std::span(&current, 1)), kFirstShrinkInfoSize, "weft_shrink_info", info);
  });
}

weft_status weft_comm_error(weft_comm* comm) {
  return guarded(__func__, [&] { usable(comm).throw_if_failed(); });
}

weft_status weft_abort(weft_comm* comm) {
  return guarded(__func__, [&] { usable(comm).abort(); });
}

const char* weft_last_error(void) { return last_error.text; }
int weft_last_culprit(void) { return last_error.culprit; }
weft_status weft_explain_wait(weft_comm* comm) {
  return guarded(__func__, [&] { usable(comm).explain_wait(); });
}

void weft_set_call_label(const char* label) { set_call_label(label); }

void weft_set_stack(const char* stack) {
  guarded(__func__, [&] {
    if (AgentLink* const agent = AgentLink::current())
      agent->offer(
          control::Stack{stack != nullptr ? std::string(stack, ::strnlen(stack, kLongestStack)) : ""});
  });
}
