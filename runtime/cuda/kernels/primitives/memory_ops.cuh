// All that the kernels ask of the hardware. They reach global memory only through these functions and CUDA's
// intrinsics, so that the tests can run them on a simulated machine with twins of this file and of its public
// part.
//
// Loads and stores between GPUs are at system scope, also where the ranks happen to share one GPU.
#pragma once

#include <weft/device/memory_ops.cuh>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weft::cuda {

using namespace device::detail;

// A poll of local memory takes about half a microsecond.
inline constexpr int kEagerPolls = 64;

template <auto Kernel>
const void* address_of() {
  return reinterpret_cast<const void*>(Kernel);
}

// The block's one T in shared memory.
template <class T>
__device__ T& block_shared() {
  __shared__ T value;
  return value;
}

// The shared memory whose size the launch gives.
__device__ inline std::byte* dynamic_shared() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

// For this GPU's own memory.
template <class T>
__device__ T load_plain(const T* from) {
  return *from;
}

template <class T>
__device__ void store_plain(T* to, std::type_identity_t<T> value) {
  *to = value;
}

// Two words with one instruction. Each of them is indivisible, but the pair is not.
__device__ inline void load_pair(const uint64_t* from, uint64_t& first, uint64_t& second) {
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];" : "=l"(first), "=l"(second) : "l"(from));
}

__device__ inline void store_pair(uint64_t* to, uint64_t first, uint64_t second) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(first), "l"(second));
}

// Also keeps a later load behind an earlier store.
__device__ inline void full_fence() { asm volatile("fence.sc.sys;" ::: "memory"); }

// A kernel that is launched early calls this before it touches the caller's buffers or a peer's workspace.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Makes the compiler work an address or a word out here, ahead of that wait, and not again at each use.
template <class T>
__device__ T computed_now(T value) {
  asm volatile("" : "+l"(value));
  return value;
}

// The next kernel may then fill the GPU while it waits for this one. So a block says this only once all the
// blocks that it waits for are running.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Into L2, which sees every later write. So it may come before await_previous_kernel().
__device__ inline void prefetch(const std::byte* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// How long a line should stay in L2.
enum class CachePolicy : uint64_t {};

__device__ inline CachePolicy evict_first() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return CachePolicy{policy};
}

__device__ inline CachePolicy evict_normal() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  return CachePolicy{policy};
}

// Data passes by L1, which would not see a peer's later writes. Narrow accesses are rare, and take no policy.
template <class Unit>
__device__ Unit load_data(const std::byte* from, CachePolicy policy) {
  if constexpr (sizeof(Unit) == 16) {
    uint4 value;
    asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
                 : "l"(from), "l"(static_cast<uint64_t>(policy)));
    return value;
  } else if constexpr (std::is_class_v<Unit> && sizeof(Unit) < 4) {
    return {__ldcg(reinterpret_cast<const typename Unit::Bits*>(from))};
  } else {
    return __ldcg(reinterpret_cast<const Unit*>(from));
  }
}

template <class Unit>
__device__ void store_data(std::byte* to, Unit value, CachePolicy policy) {
  if constexpr (sizeof(Unit) == 16) {
    asm volatile("st.global.cg.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(to), "r"(value.x),
                 "r"(value.y), "r"(value.z), "r"(value.w), "l"(static_cast<uint64_t>(policy)));
  } else {
    *reinterpret_cast<Unit*>(to) = value;
  }
}

__device__ inline uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

}  // namespace weft::cuda
