// The part of NCCL's binary interface that Weft uses. Stating it here lets a build without nccl.h use NCCL. A
// test compares it with that header where there is one.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <climits>

#include "support/shared_library.h"

namespace weft::nccl {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kInProgress = 7;

using Comm = struct OpaqueComm*;

struct UniqueId {
  std::array<char, 128> bytes;
};

// The data types have the values of weft_dtype, and the operators up to the average those of weft_op.
using Type = int;
using Op = int;
inline constexpr Type kByte = 1;
inline constexpr int kScalarOnHost = 1;

// As it was in NCCL 2.18. Later versions take their own fields' defaults.
struct Config {
  static constexpr int kUnset = INT_MIN;

  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21800;
  int blocking = 1;
  int cluster_size = kUnset;
  int min_blocks = kUnset;
  int max_blocks = kUnset;
  const char* network = nullptr;
  int shares_with_splits = kUnset;
};

// The first with 8-bit floats.
inline constexpr int kOldestVersion = 22400;

struct Library {
  // The one that the process has loaded already, if any. Throws ErrorCode::unsupported if there is none, or
  // if it is too old.
  static const Library& get();

  // Throws with NCCL's own account.
  void check(Result result, const char* what) const;

  SharedLibrary library{"libnccl.so.2"};
#define WEFT_NCCL_FUNCTION(member, name, ...) \
  Result (*member)(__VA_ARGS__) = reinterpret_cast<Result (*)(__VA_ARGS__)>(library.require(name))
  WEFT_NCCL_FUNCTION(get_version, "ncclGetVersion", int*);
  WEFT_NCCL_FUNCTION(make_id, "ncclGetUniqueId", UniqueId*);
  WEFT_NCCL_FUNCTION(init, "ncclCommInitRankConfig", Comm*, int, UniqueId, int, Config*);
  WEFT_NCCL_FUNCTION(split, "ncclCommSplit", Comm, int, int, Comm*, Config*);
  WEFT_NCCL_FUNCTION(abort, "ncclCommAbort", Comm);
  WEFT_NCCL_FUNCTION(destroy, "ncclCommDestroy", Comm);
  WEFT_NCCL_FUNCTION(async_error, "ncclCommGetAsyncError", Comm, Result*);
  WEFT_NCCL_FUNCTION(create_scaled_sum, "ncclRedOpCreatePreMulSum", Op*, void*, Type, int, Comm);
  WEFT_NCCL_FUNCTION(destroy_op, "ncclRedOpDestroy", Op, Comm);
  WEFT_NCCL_FUNCTION(all_reduce, "ncclAllReduce", const void*, void*, size_t, Type, Op, Comm, cudaStream_t);
  WEFT_NCCL_FUNCTION(reduce_scatter, "ncclReduceScatter", const void*, void*, size_t, Type, Op, Comm,
                     cudaStream_t);
  WEFT_NCCL_FUNCTION(reduce, "ncclReduce", const void*, void*, size_t, Type, Op, int, Comm, cudaStream_t);
  WEFT_NCCL_FUNCTION(all_gather, "ncclAllGather", const void*, void*, size_t, Type, Comm, cudaStream_t);
  WEFT_NCCL_FUNCTION(broadcast, "ncclBroadcast", const void*, void*, size_t, Type, int, Comm, cudaStream_t);
  WEFT_NCCL_FUNCTION(send, "ncclSend", const void*, size_t, Type, int, Comm, cudaStream_t);
  WEFT_NCCL_FUNCTION(receive, "ncclRecv", void*, size_t, Type, int, Comm, cudaStream_t);
  WEFT_NCCL_FUNCTION(group_start, "ncclGroupStart", void);
  WEFT_NCCL_FUNCTION(group_end, "ncclGroupEnd", void);
#undef WEFT_NCCL_FUNCTION
};

}  // namespace weft::nccl
