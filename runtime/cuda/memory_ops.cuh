// Loads and stores between GPUs. All are at system scope, also where the ranks happen to share one GPU.
#pragma once

#include "runtime/cuda/workspace.h"

namespace weft::cuda {

inline constexpr int kWarp = 32;

__device__ inline void send_packet(Packet* to, uint64_t word, uint32_t flag) {
  const uint64_t tag = uint64_t{flag} << 32;
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(tag | (word & 0xffffffff)),
               "l"(tag | (word >> 32)));
}

__device__ inline Packet load_packet(const Packet* from) {
  Packet packet;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(packet.halves[0]), "=l"(packet.halves[1])
               : "l"(from));
  return packet;
}

__device__ inline bool has_flag(const Packet& packet, uint32_t flag) {
  const auto differs = [&](uint64_t half) { return static_cast<uint32_t>(half >> 32) ^ flag; };
  return (differs(packet.halves[0]) | differs(packet.halves[1])) == 0;
}

__device__ inline uint64_t payload_of(const Packet& packet) {
  return (packet.halves[0] & 0xffffffff) | (packet.halves[1] << 32);
}

__device__ inline void store_release(uint64_t* to, uint64_t value) {
  asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
}

__device__ inline uint64_t load_acquire(const uint64_t* from) {
  uint64_t value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  return value;
}

__device__ inline void fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

// Also keeps a later load behind an earlier store.
__device__ inline void full_fence() { asm volatile("fence.sc.sys;" ::: "memory"); }

// PTX treats a volatile access as relaxed, at system scope.
template <class T>
__device__ volatile T& relaxed(T& word) {
  return word;
}

// A kernel that is launched early calls this before it touches the caller's buffers or a peer's workspace.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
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

__device__ inline bool is_aligned(const void* address, size_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

}  // namespace weft::cuda
