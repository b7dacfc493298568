// Loads and stores that order memory between GPUs.
#pragma once

#include <cstdint>
#include <type_traits>

namespace weft::device::detail {

inline constexpr uint32_t kPollsPerCheck = 2048;  // about a millisecond

// PTX treats a volatile access as relaxed, at system scope.
template <class T>
__device__ T load_relaxed(const T* from) {
  return *static_cast<const volatile T*>(from);
}

template <class T>
__device__ void store_relaxed(T* to, std::remove_cv_t<T> value) {
  *static_cast<volatile T*>(to) = value;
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

}  // namespace weft::device::detail
