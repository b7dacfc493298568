#include "tests/simulator/block.h"

#include <boost/context/fiber.hpp>
#include <sys/mman.h>

#include <algorithm>

#include "support/error.h"
#include "support/units.h"

namespace weft::simulator {

Running running;

// It serves one thread after another.
struct Fiber {
  boost::context::fiber context;  // the thread's while it is suspended, and the scheduler's while it runs
  unsigned thread = 0;
  int votes = 0;  // at its last barrier
};

namespace {

constexpr int kWarp = 32;
constexpr std::byte kUninitialised{0xa5};

Block* running_block = nullptr;
Fiber* fiber = nullptr;
auto* const idle_fibers = new std::vector<Fiber*>;
enum class Pause { yields, waits } pause;

// Only the pages that are touched take memory. The odd size spreads the stacks' tops over the cache's sets.
struct Stacks {
  static constexpr size_t kBytes = 64 * kKiB + 320;
  static constexpr size_t kAtOnce = 512;

  static boost::context::stack_context allocate() {
    static std::byte* next = nullptr;
    static size_t given = 0;
    if (given++ % kAtOnce == 0) {
      next = static_cast<std::byte*>(::mmap(nullptr, kAtOnce * kBytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
      ::madvise(next, kAtOnce * kBytes, MADV_NOHUGEPAGE);
    }
    boost::context::stack_context stack;
    stack.size = kBytes;
    stack.sp = next += kBytes;
    return stack;
  }
  static void deallocate(boost::context::stack_context& /*stack*/) {}
};

void suspend(Pause why) {
  pause = why;
  Fiber& self = *fiber;
  self.context = std::move(self.context).resume();
}

Fiber* take_fiber() {
  if (!idle_fibers->empty()) {
    Fiber* const idle = idle_fibers->back();
    idle_fibers->pop_back();
    return idle;
  }
  return new Fiber{
      {std::allocator_arg, Stacks(), [](boost::context::fiber&& scheduler) -> boost::context::fiber {
         for (fiber->context = std::move(scheduler);; suspend(Pause::waits)) {
           running_block->kernel().work.body();
           running_block->leave();
         }
       }}};
}

}  // namespace

Block::Block(Task& kernel, int index)
    : kernel_(kernel),
      index_(index),
      all_{kernel.work.threads},
      warps_(divide_up(kernel.work.threads, kWarp)),
      dynamic_shared_(kernel.work.shared_bytes, kUninitialised) {
  for (int thread = 0; thread < kernel.work.threads; ++thread) {
    runnable_.emplace_back(take_fiber())->thread = thread;
    ++warps_[thread / kWarp].members;
  }
}

void Block::run(std::minstd_rand& random) {
  running_block = this;
  running.block = {index_, 0, 0};
  running.block_size = {static_cast<unsigned>(kernel_.work.threads), 1, 1};
  running.grid_size = {static_cast<unsigned>(kernel_.work.blocks), 1, 1};
  running.gpu = kernel_.gpu;
  running.links = links_of(kernel_.gpu);
  running.dynamic_shared = dynamic_shared_.data();

  std::vector<Fiber*> turns = std::exchange(runnable_, {});
  if (turns.empty()) return;
  std::ranges::rotate(turns, turns.begin() + static_cast<ptrdiff_t>(random() % turns.size()));
  if (random() % 2 == 0) std::ranges::reverse(turns);
  for (Fiber* const next : turns) {
    if (fatal_error != cudaSuccess) return;
    fiber = next;
    running.thread.x = next->thread;
    running.accesses_left = static_cast<int>(random() % 1024);
    boost::context::fiber suspended = std::move(next->context).resume();
    next->context = std::move(suspended);
    if (pause == Pause::yields) runnable_.push_back(next);
  }
}

void Block::release_if_complete(Barrier& barrier) {
  if (std::ssize(barrier.waiting) < barrier.members) return;
  for (Fiber* const waiting : barrier.waiting) waiting->votes = barrier.votes;
  runnable_.insert(runnable_.end(), barrier.waiting.begin(), barrier.waiting.end());
  barrier.waiting.clear();
  barrier.votes = 0;
  ++barrier.releases;
}

int Block::sync(bool is_warp, bool vote) {
  Barrier& barrier = is_warp ? warps_[fiber->thread / kWarp] : all_;
  barrier.votes += vote;
  barrier.waiting.push_back(fiber);
  release_if_complete(barrier);
  suspend(Pause::waits);
  return fiber->votes;
}

std::span<const uint32_t> Block::share_in_warp(uint32_t word) {
  const size_t warp = fiber->thread / kWarp;
  std::vector<uint32_t>& words = words_[warps_[warp].releases % 2];
  words.resize(warps_.size() * kWarp);
  words[fiber->thread] = word;
  sync(true, false);
  return std::span(words).subspan(warp * kWarp, kWarp);
}

std::byte* Block::shared_variable(const void* key, size_t bytes) {
  return variables_.try_emplace(key, bytes, kUninitialised).first->second.data();
}

void Block::overlap() { kernel_.blocks_overlapping += !std::exchange(overlaps_, true); }

void Block::leave() {
  for (Barrier* const barrier : {&all_, &warps_[fiber->thread / kWarp]}) {
    --barrier->members;
    release_if_complete(*barrier);
  }
  if (has_ended()) overlap();
  idle_fibers->push_back(fiber);
  running.has_worked = true;
}

void yield() { suspend(Pause::yields); }
int sync_block(bool vote) { return running_block->sync(false, vote); }
int sync_warp(bool vote) { return running_block->sync(true, vote); }
std::span<const uint32_t> share_in_warp(uint32_t word) { return running_block->share_in_warp(word); }
std::byte* shared_variable(const void* key, size_t bytes) {
  return running_block->shared_variable(key, bytes);
}
void let_next_kernel_start() { running_block->overlap(); }

void await_previous_kernel() {
  while (running_block->kernel().previous) yield();
}

void fault(const void* address, size_t bytes) {
  const Mapping* const mapping = find_mapping(address);
  fmt::print(stderr, "simulated GPU {}: thread {} of block {} touched {} bytes at {}, {}\n", running.gpu,
             running.thread.x, running.block.x, bytes, address,
             mapping == nullptr ? "where nothing is mapped"
             : !mapping->granted[running.gpu]
                 ? fmt::format("which is GPU {}'s and was not granted to it", mapping->owner)
                 : "out of bounds or misaligned");
  fatal_error = cudaErrorIllegalAddress;
  for (;;) suspend(Pause::waits);
}

}  // namespace weft::simulator
