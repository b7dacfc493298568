// The twin of the kernels' memory_ops.cuh, with those of CUDA's own words that they use. With this in its
// place, the host's compiler builds the kernels for the simulated machine.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>

#include "tests/simulator/threads.h"

#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#undef __noinline__
#define __forceinline__ inline
#define __grid_constant__ &  // all threads read one copy of the argument
#define __launch_bounds__(...)
#define __noinline__

namespace weft::cuda {

using simulator::await_previous_kernel;
using simulator::let_next_kernel_start;
using std::max;
using std::min;

static const uint3& threadIdx = simulator::running.thread;
static const uint3& blockIdx = simulator::running.block;
static const uint3& blockDim = simulator::running.block_size;
static const uint3& gridDim = simulator::running.grid_size;

// Each poll here lets all the other threads run.
inline constexpr int kEagerPolls = 2;
inline constexpr uint32_t kPollsPerCheck = 2;

template <auto Kernel>
const void* address_of() {
  static const auto code = []<class Arguments>(void (*)(const Arguments&)) {
    return simulator::KernelCode{
        sizeof(Arguments), [](const void* arguments) { Kernel(*static_cast<const Arguments*>(arguments)); }};
  }(Kernel);
  return &code;
}

template <class T>
T& block_shared() {
  static char key = 0;
  return *reinterpret_cast<T*>(simulator::shared_variable(&key, sizeof(T)));
}
inline std::byte* dynamic_shared() { return simulator::running.dynamic_shared; }

inline void __syncthreads() { simulator::sync_block(false); }
inline bool __syncthreads_or(bool vote) { return simulator::sync_block(vote) > 0; }
inline bool __syncthreads_and(bool vote) { return simulator::sync_block(!vote) == 0; }
inline void __syncwarp() { simulator::sync_warp(false); }
inline bool __all_sync(unsigned /*every_lane*/, bool vote) { return simulator::sync_warp(!vote) == 0; }
inline unsigned __ballot_sync(unsigned /*every_lane*/, bool vote) {
  const std::span<const uint32_t> votes = simulator::share_in_warp(vote);
  unsigned mask = 0;
  for (size_t lane = 0; lane < votes.size(); ++lane) mask |= votes[lane] << lane;
  return mask;
}
template <class T>
T __shfl_sync(unsigned /*every_lane*/, T value, int lane) {
  return std::bit_cast<T>(simulator::share_in_warp(std::bit_cast<uint32_t>(value))[lane]);
}
template <class T>
T __shfl_xor_sync(unsigned every_lane, T value, int distance) {
  return __shfl_sync(every_lane, value, threadIdx.x % 32 ^ distance);
}
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline void __nanosleep(unsigned /*nanoseconds*/) { simulator::yield(); }

inline uint64_t nanoseconds() {
  simulator::yield();
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A thread may lose its turn before any access.
template <auto Count, class T>
[[gnu::always_inline]] inline T* touch(const T* address, bool is_work) {
  if (--simulator::running.accesses_left < 0) simulator::yield();
  simulator::running.has_worked |= is_work;
  return static_cast<T*>(simulator::reach<Count>(address, sizeof(T), alignof(T)));
}
template <class T>
[[gnu::always_inline]] inline const T* to_read(const T* address, bool is_work = true) {
  return touch<&simulator::LinkBytes::read>(address, is_work);
}
template <class T>
[[gnu::always_inline]] inline T* to_write(T* address, bool is_work = true) {
  return touch<&simulator::LinkBytes::written>(address, is_work);
}

template <class T>
T load_plain(const T* from) {
  return *to_read(from);
}
template <class T>
void store_plain(T* to, std::type_identity_t<T> value) {
  *to_write(to) = value;
}
template <class T>
T __ldcs(const T* from) {
  return load_plain(from);
}
template <class T>
void __stcg(T* to, std::type_identity_t<T> value) {
  store_plain(to, value);
}

// Every order is at least the one that was asked for.
template <class T>
T load_relaxed(const T* from) {
  return __atomic_load_n(to_read(from, false), __ATOMIC_ACQUIRE);
}
template <class T>
void store_relaxed(T* to, std::type_identity_t<T> value) {
  __atomic_store_n(to_write(to, false), value, __ATOMIC_RELEASE);
}
inline void store_release(uint64_t* to, uint64_t value) {
  __atomic_store_n(to_write(to), value, __ATOMIC_RELEASE);
}
inline uint64_t load_acquire(const uint64_t* from) {
  simulator::yield();
  return load_relaxed(from);
}
inline void fence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
inline void full_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// Another thread may come between the two words.
inline void load_pair(const uint64_t* from, uint64_t& first, uint64_t& second) {
  first = load_acquire(from);
  second = load_relaxed(from + 1);
}
inline void store_pair(uint64_t* to, uint64_t first, uint64_t second) {
  store_release(to + 1, second);
  store_release(to, first);
}

template <class T>
T atomicAdd(T* word, std::type_identity_t<T> value) {
  return __atomic_fetch_add(to_write(word), value, __ATOMIC_ACQ_REL);
}
template <class T>
T atomicOr(T* word, std::type_identity_t<T> value) {
  return __atomic_fetch_or(to_write(word), value, __ATOMIC_ACQ_REL);
}
template <class T>
T atomicExch(T* word, std::type_identity_t<T> value) {
  return __atomic_exchange_n(to_write(word), value, __ATOMIC_ACQ_REL);
}
// For shared memory.
template <class T>
void atomicMin(T* word, std::type_identity_t<T> value) {
  *word = std::min(*word, value);
}
inline void atomicOr_block(unsigned* word, unsigned value) { *word |= value; }

enum class CachePolicy : uint64_t {};
inline CachePolicy evict_first() { return {}; }
inline CachePolicy evict_normal() { return {}; }
template <class T>
T computed_now(T value) {
  return value;
}
inline void prefetch(const std::byte* /*address*/) {}

template <class Unit>
[[gnu::always_inline]] inline Unit load_data(const std::byte* from, CachePolicy /*policy*/) {
  return *to_read(reinterpret_cast<const Unit*>(from));
}
template <class Unit>
[[gnu::always_inline]] inline void store_data(std::byte* to, Unit value, CachePolicy /*policy*/) {
  *to_write(reinterpret_cast<Unit*>(to)) = value;
}

}  // namespace weft::cuda
