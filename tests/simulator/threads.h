// What a kernel's threads can ask of the machine. They are fibers, and one of them runs at a time in a
// process.
#pragma once

#include <functional>
#include <span>

#include "tests/simulator/memory.h"

namespace weft::simulator {

// What the address of a kernel points at.
struct KernelCode {
  size_t argument_bytes;
  void (*run)(const void* arguments);
  mutable int most_shared_bytes = 48 << 10;
};

// The thread that runs.
struct Running {
  uint3 thread;
  uint3 block;
  uint3 block_size;
  uint3 grid_size;
  int gpu;
  LinkBytes* links;
  std::byte* dynamic_shared;
  int accesses_left;  // until another thread gets its turn
  bool has_worked;    // whether any has done more than poll
};
extern Running running;

// Lets the other threads run.
void yield();
// These wait for all the threads that have not ended, and return how many of them have given a true vote.
int sync_block(bool vote);
int sync_warp(bool vote);
// Waits for the warp too, and gives the word of each of its lanes. They last until this thread's next wait.
std::span<const uint32_t> share_in_warp(uint32_t word);
// `key` stands for a variable.
std::byte* shared_variable(const void* key, size_t bytes);
void await_previous_kernel();
void let_next_kernel_start();
[[noreturn]] void fault(const void* address, size_t bytes);

// Where the bytes are, if the running thread's GPU may touch them. `Count` is a member of LinkBytes.
template <auto Count>
[[gnu::always_inline]] inline void* reach(const void* address, size_t bytes, size_t alignment) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const Mapping* const mapping = find_mapping(address);
  if (mapping == nullptr || !mapping->granted[running.gpu] || begin + bytes > mapping->end ||
      begin % alignment != 0)
    fault(address, bytes);
  if (mapping->owner != running.gpu && mapping->owner != kHostMemory)
    (running.links[mapping->owner].*Count).fetch_add(bytes, std::memory_order_relaxed);
  return reinterpret_cast<void*>(begin + mapping->shift);
}

// Enqueues a kernel of one thread, for the stand-in for NCCL.
cudaError_t launch_function(std::function<void()> body, cudaStream_t stream);

}  // namespace weft::simulator
