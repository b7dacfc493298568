// Runs a process's work on its GPUs, each piece as soon as those that it follows are done.
#pragma once

#include <condition_variable>
#include <mutex>
#include <span>

#include "tests/simulator/threads.h"

namespace weft::simulator {

struct Work {
  enum class Kind { nothing, copy, host_function, kernel };

  Kind kind = Kind::nothing;
  std::function<void()> body;  // of a kernel: what each thread runs
  int blocks = 1;
  int threads = 1;
  size_t shared_bytes = 0;
  bool starts_early = false;
};

struct Task;
using TaskPointer = std::shared_ptr<Task>;

struct Task {
  Work work;
  int gpu = 0;
  bool is_done = false;
  int waits_for = 0;
  std::vector<TaskPointer> followers;
  // Of a kernel, for programmatic dependent launch:
  TaskPointer overlap;   // done once the next kernel may start
  TaskPointer previous;  // that this one may have started beside
  int blocks_started = 0;
  int blocks_overlapping = 0;
  int blocks_ended = 0;
};

// It guards all tasks, streams, events and graphs. The next functions need it held.
std::mutex& task_mutex();

// `after` may hold nulls. The result may be one of them, if there is no work.
TaskPointer submit(Work work, int gpu, std::span<const TaskPointer> after);
void await(std::unique_lock<std::mutex>& lock, const TaskPointer& task);
void await_all(std::unique_lock<std::mutex>& lock, int gpu);

}  // namespace weft::simulator
