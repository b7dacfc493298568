#include "tools/check/probe/worker.h"

#include <future>
#include <thread>

namespace weft::checking {
namespace {

constexpr Seconds kProbeLimit{45};
constexpr Seconds kLimitForEachPlace{0.05};  // NCCL's start-up grows with the job

Outcome failure_of(std::string error) { return {{}, {}, std::move(error)}; }

Seconds limit_of(const Task& task) { return kProbeLimit + task.places * kLimitForEachPlace; }

// On a thread that can be left behind, because a call into a driver or NCCL's start-up may never return.
std::future<Outcome> start(const Task& task, const std::shared_ptr<HealthMonitor>& monitor) {
  std::packaged_task<Outcome()> work([task, monitor]() -> Outcome {
    try {
      switch (task.probe) {
        case Probe::shared_memory: return probe_shared_memory();
        case Probe::step: return probe_step();
        case Probe::health: return {{}, encoded(monitor->read(task.with_gpus))};
        default: return probe_gpu(task, 0.8 * limit_of(task));
      }
    } catch (...) {
      return failure_of(current_failure().what());
    }
  });
  std::future<Outcome> outcome = work.get_future();
  std::thread(std::move(work)).detach();
  return outcome;
}

void add_stream(Outcome& all, const Outcome& one) {
  all.gbyte_per_s += one.gbyte_per_s;
  if (one.time_us < all.time_us)
    std::tie(all.time_us, all.cpu_delay_us) = std::pair(one.time_us, one.cpu_delay_us);
  all.cpu_share = std::max(all.cpu_share, one.cpu_share);
  all.work_share = std::max(all.work_share, one.work_share);
  all.drops_large &= one.drops_large;
  all.wrong_bytes += one.wrong_bytes;
  if (all.error.empty()) all.error = one.error;
}

}  // namespace

std::vector<Outcome> Worker::run_on_rail(uint32_t round, const std::vector<Task>& tasks) {
  std::vector<Wire>& wires = wires_.at(tasks.front().rail);
  try {
    std::vector<std::future<std::vector<Outcome>>> others;
    for (size_t stream = 1; stream < wires.size() && tasks.front().probe != Probe::echo; ++stream)
      others.push_back(std::async(std::launch::async, &Wire::run, &wires[stream], round, std::span(tasks)));
    std::vector<Outcome> outcomes = wires.front().run(round, tasks);
    for (auto& other : others) {
      const std::vector<Outcome> more = other.get();
      for (size_t index = 0; index < tasks.size(); ++index) add_stream(outcomes[index], more[index]);
    }
    return outcomes;
  } catch (...) {
    return {tasks.size(), failure_of(current_failure().what())};
  }
}

std::vector<Outcome> Worker::run(uint32_t round, const std::vector<Task>& tasks) {
  const std::scoped_lock lock(busy_);
  const Clock::time_point begin = Clock::now();
  std::vector<Outcome> outcomes(tasks.size());
  std::map<int, std::vector<Task>> by_rail;
  std::map<size_t, std::future<Outcome>> others;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    if (task.probe <= Probe::echo) {
      by_rail[task.rail].push_back(task);
    } else if (task.probe >= Probe::gpu_memory && hung_gpus_.contains(task.gpu)) {
      outcomes[index] = failure_of("an earlier copy on this GPU still hangs");
    } else if (task.probe == Probe::health && has_hung_monitor_) {
      outcomes[index] = failure_of("an earlier reading still hangs");
    } else {
      others[index] = start(task, monitor_);
    }
  }
  std::map<int, std::future<std::vector<Outcome>>> rails;
  for (const auto& [rail, its] : by_rail)
    rails[rail] = std::async(std::launch::async, &Worker::run_on_rail, this, round, std::cref(its));

  for (auto& [rail, future] : rails) {
    const std::vector<Outcome> results = future.get();
    for (size_t index = 0, next = 0; index < tasks.size(); ++index) {
      if (tasks[index].probe <= Probe::echo && tasks[index].rail == rail) outcomes[index] = results[next++];
    }
  }
  for (auto& [index, future] : others) {
    const Task& task = tasks[index];
    const bool is_done = future.wait_until(begin + limit_of(task)) == std::future_status::ready;
    outcomes[index] =
        is_done ? future.get() : failure_of(fmt::format("it hung for {:.0f} s", limit_of(task).count()));
    if (!is_done && task.probe >= Probe::gpu_memory && task.probe <= Probe::from_gpu)
      hung_gpus_.insert(task.gpu);
    has_hung_monitor_ |= !is_done && task.probe == Probe::health;
  }
  return outcomes;
}

void Worker::tend_links() {
  const std::unique_lock lock(busy_, std::try_to_lock);
  if (!lock) return;
  for (auto& [rail, wires] : wires_) {
    for (Wire& wire : wires) wire.tend();
  }
}

}  // namespace weft::checking
