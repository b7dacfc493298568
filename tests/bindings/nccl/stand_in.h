// Stand-ins for NCCL and CUDA. A stream is a list of what was launched in it. Weft's calls also really run,
// on host memory; NCCL's do not, except for the all-gathers of the start-up.
#pragma once

#include <weft/weft.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {

struct FakeStream {
  std::string name;
  std::vector<std::string> launches;
  std::vector<weft_request*> requests;
};

struct Meeting;

}  // namespace weft::nccl_front

struct weft::nccl::OpaqueComm {
  std::shared_ptr<nccl_front::Meeting> meeting;
  int rank = 0;
  int size = 0;
  bool blocking = true;
  std::atomic<int> busy_polls = 0;  // for which a non-blocking one stays in progress
  std::atomic<bool> revoked = false;
  std::atomic<bool> freed = false;
  std::atomic<int> live_ops = 0;
  bool has_windows = true;
  int live_windows = 0;
};

namespace weft::nccl_front {

// The stand-in's planner prefers NCCL at this count, as the real one may.
inline constexpr size_t kLargeCount = 1000;
// The rank on which weft_prepare fails, or -1.
inline std::atomic<int> rank_without_gpu = -1;
// The rank whose GPU has multicast, or -1.
inline std::atomic<int> rank_with_multicast = -1;
// What weft_alloc and weft_register answer.
inline std::atomic<weft_status> alloc_status = WEFT_OK;
inline std::atomic<weft_status> register_status = WEFT_OK;

// For each weft_register of memory that has not been freed since, its bytes.
std::vector<size_t> registered_with_weft();

extern "C" {

WEFT_API void stand_in_connect(OpaqueComm* comms, int size);
WEFT_API int stand_in_group_depth();

// NOLINTBEGIN(readability-identifier-naming)
// A call that the front end does not know.
WEFT_API Result ncclFutureSignal(Comm comm, Stream stream);
WEFT_API Result ncclAllReduce(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                              Stream stream);
WEFT_API Result ncclAllReduceConfig(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                                    Stream stream, const CollConfig* config);
WEFT_API Result ncclReduceScatter(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                                  Stream stream);
WEFT_API Result ncclReduce(const void* in, void* out, size_t count, Type type, Op op, int root, Comm comm,
                           Stream stream);
WEFT_API Result ncclAllGather(const void* in, void* out, size_t count, Type type, Comm comm, Stream stream);
WEFT_API Result ncclAlltoAll(const void* in, void* out, size_t count, Type type, Comm comm, Stream stream);
WEFT_API Result ncclBroadcast(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                              Stream stream);
WEFT_API Result ncclGather(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                           Stream stream);
WEFT_API Result ncclScatter(const void* in, void* out, size_t count, Type type, int root, Comm comm,
                            Stream stream);
WEFT_API Result ncclSend(const void* in, size_t count, Type type, int peer, Comm comm, Stream stream);
WEFT_API Result ncclRecv(void* out, size_t count, Type type, int peer, Comm comm, Stream stream);
WEFT_API Result ncclGroupStart();
WEFT_API Result ncclGroupEnd();
WEFT_API Result ncclGroupSimulateEnd(void* estimate);
WEFT_API Result ncclRedOpCreatePreMulSum(Op* op, void* scalar, Type type, int residence, Comm comm);
WEFT_API Result ncclRedOpDestroy(Op op, Comm comm);
WEFT_API Result ncclMemAlloc(void** buffer, size_t bytes);
WEFT_API Result ncclMemFree(void* buffer);
WEFT_API Result ncclCommWindowRegister(Comm comm, void* buffer, size_t bytes, WindowHandle* window,
                                       int flags);
WEFT_API Result ncclCommWindowDeregister(Comm comm, WindowHandle window);
WEFT_API Result ncclCommDestroy(Comm comm);
WEFT_API Result ncclCommAbort(Comm comm);
WEFT_API Result ncclCommRevoke(Comm comm, int flags);
WEFT_API Result ncclCommGetAsyncError(Comm comm, Result* error);
WEFT_API const char* ncclGetLastError(Comm comm);
// NOLINTEND(readability-identifier-naming)
}

}  // namespace weft::nccl_front
