// The part of NCCL's binary interface that the front end uses, so that it builds without nccl.h. A test
// compares it with that header where there is one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace weft::nccl_front {

enum class Result : int {
  success,
  cuda_error,
  system_error,
  internal_error,
  invalid_argument,
  invalid_usage,
  remote_error,
  in_progress
};

inline bool is_error(Result result) { return result != Result::success && result != Result::in_progress; }

using Comm = struct OpaqueComm*;
using Stream = void*;
using Event = void*;
// The data types have the values of weft_dtype, and the operators up to the average those of weft_op.
using Type = int;
using Op = int;
inline constexpr int kScalarOnHost = 1;
inline constexpr int kShrinkAborts = 1;

struct ConfigExtension {
  ConfigExtension* next;
  int vendor;
  int option;
  uint64_t value;
};

// As it was in NCCL 2.32. Later versions only append to it.
struct CollConfig {
  size_t size;
  unsigned magic;
  unsigned version;
  ConfigExtension* extensions;
  int min_blocks;
  int max_blocks;
  int nvls_blocks;
  int cluster_size;
  const char* algorithms;
  int forces_algorithms;
  int block_policy;
  uint64_t profiler_tag;
  Event launched;
};
inline constexpr unsigned kConfigMagic = 0xcafebeef;

void* find_in_nccl(const char* name);
// Whether NCCL's own code is at this address.
bool is_in_nccl(const void* code);

// A function of the real NCCL. One that this version lacks is an invalid usage.
template <class... Arguments>
class RealFunction {
 public:
  explicit RealFunction(const char* name)
      : address_(reinterpret_cast<Result (*)(Arguments...)>(find_in_nccl(name))) {}
  Result operator()(Arguments... arguments) const {
    return address_ ? address_(arguments...) : Result::invalid_usage;
  }

 private:
  Result (*address_)(Arguments...);
};

// A collective, and its twin that also takes a configuration.
template <class... Arguments>
class RealCollective {
 public:
  explicit RealCollective(const char* name)
      : plain_(name), configured_((std::string(name) + "Config").c_str()) {}
  Result operator()(Arguments... arguments, const CollConfig* config = nullptr) const {
    return config ? configured_(arguments..., config) : plain_(arguments...);
  }

 private:
  RealFunction<Arguments...> plain_;
  RealFunction<Arguments..., const CollConfig*> configured_;
};

struct Library {
  RealFunction<Comm, int*> size{"ncclCommCount"};
  RealFunction<Comm, int*> rank{"ncclCommUserRank"};
  RealFunction<Comm, int*> device{"ncclCommCuDevice"};
  RealFunction<Comm, Result*> async_error{"ncclCommGetAsyncError"};
  RealFunction<Comm> destroy{"ncclCommDestroy"};
  RealFunction<Comm> abort{"ncclCommAbort"};
  RealFunction<Comm, int> revoke{"ncclCommRevoke"};
  RealFunction<Comm, int*, int, Comm*, void*, int> shrink{"ncclCommShrink"};
  RealFunction<Op*, void*, Type, int, Comm> create_scaled_sum{"ncclRedOpCreatePreMulSum"};
  RealFunction<Op, Comm> destroy_op{"ncclRedOpDestroy"};
  RealFunction<> group_start{"ncclGroupStart"};
  RealFunction<> group_end{"ncclGroupEnd"};
  RealFunction<void*> group_simulate_end{"ncclGroupSimulateEnd"};

  RealCollective<const void*, void*, size_t, Type, Op, Comm, Stream> all_reduce{"ncclAllReduce"};
  RealCollective<const void*, void*, size_t, Type, Op, Comm, Stream> reduce_scatter{"ncclReduceScatter"};
  RealCollective<const void*, void*, size_t, Type, Op, int, Comm, Stream> reduce{"ncclReduce"};
  RealCollective<const void*, void*, size_t, Type, Comm, Stream> all_gather{"ncclAllGather"};
  RealCollective<const void*, void*, size_t, Type, Comm, Stream> all_to_all{"ncclAlltoAll"};
  RealCollective<const void*, void*, size_t, Type, int, Comm, Stream> broadcast{"ncclBroadcast"};
  RealCollective<const void*, void*, size_t, Type, int, Comm, Stream> gather{"ncclGather"};
  RealCollective<const void*, void*, size_t, Type, int, Comm, Stream> scatter{"ncclScatter"};
  RealFunction<const void*, size_t, Type, int, Comm, Stream> send{"ncclSend"};
  RealFunction<void*, size_t, Type, int, Comm, Stream> receive{"ncclRecv"};

  const char* (*last_error)(Comm) = reinterpret_cast<const char* (*)(Comm)>(find_in_nccl("ncclGetLastError"));
};

// Looked up at the first use, by when the program has loaded its NCCL.
const Library& real();

}  // namespace weft::nccl_front
