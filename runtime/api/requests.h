// Asynchronous calls on host memory, whose `stream` is the place for a request.
#pragma once

#include "runtime/api/boundary.h"

namespace weft {

// What weft_async adds to its argument. Streams are aligned addresses, 1 or 2, and WEFT_HOST ends in 7.
inline constexpr uintptr_t kAsyncTag = 5;

// Tells a program that waits by polling from one that looks at a request between its other calls, which may
// come from another thread, as DDP's do. A poll makes it odd, and the next call even, so that calls write to
// it only after a poll.
inline std::atomic<uint64_t> call_epoch = 0;

inline bool is_async(void* stream) {
  return reinterpret_cast<uintptr_t>(stream) % alignof(weft_request*) == kAsyncTag;
}
inline bool is_on_host(void* stream) { return stream == WEFT_HOST || is_async(stream); }

// Returns the place for the request, which is null until the call has started, or null for any other call.
inline weft_request** begin_call(void* stream) {
  if (uint64_t epoch = call_epoch.load(std::memory_order_relaxed); epoch % 2 != 0)
    call_epoch.compare_exchange_strong(epoch, epoch + 1, std::memory_order_relaxed);
  if (!is_async(stream)) return nullptr;
  auto** const request = reinterpret_cast<weft_request**>(reinterpret_cast<uintptr_t>(stream) - kAsyncTag);
  not_null(request, "the place for the request") = nullptr;
  return request;
}

// Without a place for a request, it blocks.
void submit(Engine& engine, std::shared_ptr<Operation> operation, weft_request** place);

}  // namespace weft
