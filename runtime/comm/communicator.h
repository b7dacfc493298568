// The ranks, their links and the executors. Arguments have been checked by the time they come here.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "runtime/bootstrap/planning.h"
#include "runtime/comm/join.h"
#include "runtime/comm/shrink.h"
#include "runtime/cuda/executor.h"
#include "runtime/host/executor.h"
#include "runtime/monitor/watchdog.h"

namespace weft::runtime {

class Communicator {
 public:
  struct Options {
    std::string name;
    Settings settings;
    void (*progress)(void*) = nullptr;
    void* progress_context = nullptr;
    FailureHandler failure_handler;
    AgentLink* agent = nullptr;
    std::vector<int> global_ranks;
    TimeoutOrigin timeout;
  };

  // Collective.
  Communicator(Bootstrap& bootstrap, Options options);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // With the present timeout, for a communicator that is made from this one.
  Options options() const;
  // For the calls that are made from now on. Unset: the one that it was made with.
  void set_timeout(std::optional<Seconds> timeout);

  int rank() const { return job_.roster.rank; }
  int size() const { return job_.roster.size(); }
  int local_rank() const { return job_.host.local_rank(); }
  // In the child of a fork, which must neither use the communicator nor tell its peers anything.
  bool is_inherited() const { return inherited_; }

  Engine& engine() { return engine_; }
  host::Executor& on_host() { return host_; }
  // Prepares the current device, if none is yet.
  DeviceExecutor& on_device(void* stream);
  // For what not every rank takes part in.
  DeviceExecutor& on_prepared_device() const;

  const Planner& planner(MemoryKind memory) const;
  // Between calls, and alike on every rank.
  void pin(MemoryKind memory, const TunedChoice& choice);

  void prepare(int device, bool caller_runs_nccl = false);
  std::byte* allocate(size_t bytes, MemoryKind memory);
  void register_buffer(std::byte* buffer, size_t bytes);
  void deregister_buffer(std::byte* buffer);
  const SharedBuffers& buffers() const { return buffers_; }
  // Collective the first time.
  const weft_device_team& device_team();
  // As split_ranks.
  void split(int color, int key, const std::function<void(Bootstrap&)>& start);

  // As regroup. It fails this communicator, if nothing has yet.
  Shrinkage shrink(bool restores, const std::function<void(Bootstrap&)>& start);

  // For a call that has thrown. If it lacked a thread or memory to start, its peers must not wait for it.
  Failure give_up(const Failure& failure);
  void throw_if_failed();
  // Throws what a pending call would if its time were up, unless no rank is known to be missing.
  void explain_wait();
  void abort();
  // A single rank needs the watchdog only for a kernel that can fail without peers.
  void start_watching();

 private:
  // Makes a member. If that throws, the peers hear why.
  template <class Make>
  auto or_give_up(const Make& make);
  void run_set_up(CollectiveKind kind, const std::function<void(SetUp&)>& steps);
  void watch();
  void exiting();

  std::optional<SuspensionWatch> suspensions_;
  Options options_;
  Bootstrap::AbortFlag start_aborted_;  // of the shrink that makes this communicator
  std::atomic<bool> is_starting_ = true;
  std::shared_ptr<std::atomic<bool>> shrink_aborted_ = std::make_shared<std::atomic<bool>>();
  Membership job_;
  Recorder recorder_;
  Health health_;
  PeerLinks links_;
  HangDetector detector_;
  Engine engine_;
  SharedBuffers buffers_;
  host::Executor host_;
  std::optional<Planning> planning_;
  std::unique_ptr<DeviceExecutor> owned_device_;
  std::atomic<DeviceExecutor*> device_ = nullptr;  // the same, for other threads
  std::optional<weft_device_team> device_team_;
  bool inherited_ = false;
  std::once_flag is_watched_;
  std::optional<Watchdog::Watch> watch_;
};

}  // namespace weft::runtime
