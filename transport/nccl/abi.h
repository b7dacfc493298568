// The part of NCCL's binary interface that Weft uses, in the runtime and in the NCCL front end. Stating it
// here lets a build without nccl.h use NCCL. A test compares it with that header where there is one.
#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <string>

namespace weft::nccl {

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

struct UniqueId {
  std::array<char, 128> bytes;
};

// The data types have the values of weft_dtype, and the operators up to the average those of weft_op.
using Type = int;
using Op = int;
inline constexpr Type kByte = 1;
inline constexpr int kScalarOnHost = 1;
inline constexpr int kShrinkAborts = 1;
inline constexpr unsigned kConfigMagic = 0xcafebeef;

// As it was in NCCL 2.18. Later versions take their own fields' defaults.
struct Config {
  static constexpr int kUnset = INT_MIN;

  size_t size = sizeof(Config);
  unsigned magic = kConfigMagic;
  unsigned version = 21800;
  int blocking = 1;
  int cluster_size = kUnset;
  int min_blocks = kUnset;
  int max_blocks = kUnset;
  const char* network = nullptr;
  int shares_with_splits = kUnset;
};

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

// Gives the address of one of NCCL's functions, or null.
using Finder = void* (*)(const char* name);

// To call one that this version lacks is an invalid usage.
template <class... Arguments>
class Symbol {
 public:
  Symbol(Finder find, const char* name) : address_(reinterpret_cast<Result (*)(Arguments...)>(find(name))) {}
  Result operator()(Arguments... arguments) const {
    return address_ ? address_(arguments...) : Result::invalid_usage;
  }

 private:
  Result (*address_)(Arguments...);
};

// A collective, and its twin that also takes a configuration.
template <class... Arguments>
class CollectiveSymbol {
 public:
  CollectiveSymbol(Finder find, const char* name)
      : plain_(find, name), configured_(find, (std::string(name) + "Config").c_str()) {}
  Result operator()(Arguments... arguments, const CollConfig* config = nullptr) const {
    return config ? configured_(arguments..., config) : plain_(arguments...);
  }

 private:
  Symbol<Arguments...> plain_;
  Symbol<Arguments..., const CollConfig*> configured_;
};

struct Functions {
  using Reduction = CollectiveSymbol<const void*, void*, size_t, Type, Op, Comm, Stream>;
  using Movement = CollectiveSymbol<const void*, void*, size_t, Type, Comm, Stream>;
  using RootedMovement = CollectiveSymbol<const void*, void*, size_t, Type, int, Comm, Stream>;

  Finder find;
  Symbol<int*> get_version{find, "ncclGetVersion"};
  Symbol<UniqueId*> make_id{find, "ncclGetUniqueId"};
  Symbol<Comm*, int, UniqueId, int, Config*> init{find, "ncclCommInitRankConfig"};
  Symbol<Comm, int, int, Comm*, Config*> split{find, "ncclCommSplit"};
  Symbol<Comm, int*, int, Comm*, void*, int> shrink{find, "ncclCommShrink"};
  Symbol<Comm, int*> size{find, "ncclCommCount"};
  Symbol<Comm, int*> rank{find, "ncclCommUserRank"};
  Symbol<Comm, int*> device{find, "ncclCommCuDevice"};
  Symbol<Comm, Result*> async_error{find, "ncclCommGetAsyncError"};
  Symbol<Comm> destroy{find, "ncclCommDestroy"};
  Symbol<Comm> abort{find, "ncclCommAbort"};
  Symbol<Comm, int> revoke{find, "ncclCommRevoke"};
  Symbol<Op*, void*, Type, int, Comm> create_scaled_sum{find, "ncclRedOpCreatePreMulSum"};
  Symbol<Op, Comm> destroy_op{find, "ncclRedOpDestroy"};
  Symbol<> group_start{find, "ncclGroupStart"};
  Symbol<> group_end{find, "ncclGroupEnd"};
  Symbol<void*> group_simulate_end{find, "ncclGroupSimulateEnd"};
  Reduction all_reduce{find, "ncclAllReduce"};
  Reduction reduce_scatter{find, "ncclReduceScatter"};
  CollectiveSymbol<const void*, void*, size_t, Type, Op, int, Comm, Stream> reduce{find, "ncclReduce"};
  Movement all_gather{find, "ncclAllGather"};
  Movement all_to_all{find, "ncclAlltoAll"};
  RootedMovement broadcast{find, "ncclBroadcast"};
  RootedMovement gather{find, "ncclGather"};
  RootedMovement scatter{find, "ncclScatter"};
  Symbol<const void*, size_t, Type, int, Comm, Stream> send{find, "ncclSend"};
  Symbol<void*, size_t, Type, int, Comm, Stream> receive{find, "ncclRecv"};
  const char* (*name_of)(Result) = reinterpret_cast<const char* (*)(Result)>(find("ncclGetErrorString"));
  const char* (*last_error)(Comm) = reinterpret_cast<const char* (*)(Comm)>(find("ncclGetLastError"));
};

}  // namespace weft::nccl
