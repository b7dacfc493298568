// What runs a phase on a stream.
#pragma once

#include "collectives/transfer_plan.h"
#include "runtime/bootstrap/set_up.h"
#include "runtime/call/transfer.h"
#include "runtime/cuda/kernels/transfer_kernel.h"
#include "runtime/cuda/stream/call_monitor.h"
#include "support/fixed_text.h"

namespace weft::cuda {

// What the launches of one call share.
struct StreamCall {
  CallId id;
  cudaStream_t stream;
  bool captures;
  uint64_t timeout_ns;  // for its kernels
  std::byte* scratch;
  CallMonitor& monitor;
  const TransferPlan& transfers;
  Metering metering{};  // for a call that is one kernel

  // With no moves yet.
  TransferArguments transfer_arguments(size_t slot_bytes) const {
    return {&monitor.host_words(), monitor.transfer_failed(), timeout_ns, slot_bytes, slot_bytes};
  }
};

// One thread at a time uses it, with its device current. Only watch() is for another.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // `call` has the phase's own collective and buffers.
  virtual void run(const Phase& phase, const Call& call, const StreamCall& on) = 0;
  // Sends and receives, or the parts of the uneven collective that `on.id` names.
  virtual void exchange(std::span<const Transfer> transfers, const StreamCall& on) = 0;

  // Around every ordered call of the communicator, whichever back ends run it. `wait` says whom to ask if
  // it stands still.
  virtual void enter(const HangDetector::Wait& /*wait*/, const StreamCall& /*on*/) {}
  virtual void leave() {}
  // The watchdog's round. It must not wait for CUDA.
  virtual void watch() {}
};

struct GpuInfo {
  static GpuInfo of(int device);

  std::array<char, 16> uuid;
  FixedText<20> bus_id;
  int multiprocessors;
  int compute_capability;
  double memory_gbyte_per_s;
};

// What a back end starts from at weft_prepare. It notes in `options` what it has found to work, alike on
// every rank, and the plans then depend on that.
struct BackendStart {
  // With the options as they are now.
  JobModel job() const { return model(options); }
  // Rank 0 says it once in a process.
  void warn_once(const char* what, std::string_view reason) const;
  // The same for why a slower way is taken.
  void fall_back(const char* what, const Failure& reason) const;

  const DeviceContext& context;
  const SetUp& set_up;
  int device;
  std::span<const GpuInfo> gpus;  // by rank
  CallMonitor& monitor;
  PlannerOptions& options;
  std::function<JobModel(const PlannerOptions&)> model;
  // Collective. From now on the model takes the hosts of an NVLink domain to be joined only by their network.
  std::function<void()> leave_nvlink_fabric;
  std::vector<Failure>& setbacks;
};

// Collective. Null if no plan of this job can need that back end.
using StartBackend = std::unique_ptr<Backend>(const BackendStart& start);

}  // namespace weft::cuda
