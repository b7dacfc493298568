#pragma once

#include "collectives/plan_cache.h"
#include "runtime/cuda/block_budget.h"
#include "runtime/cuda/call_tracker.h"
#include "runtime/cuda/device_team.h"
#include "runtime/cuda/direct_rail.h"
#include "runtime/cuda/failure_relay.h"
#include "runtime/cuda/nccl_backend.h"
#include "runtime/cuda/nccl_watchdog.h"
#include "runtime/cuda/staging.h"

namespace weft::cuda {

// What weft_prepare builds: only what this job's plans can need. A single rank needs none of it.
struct Backends {
  // Collective, with `device` current. It falls back on slower ways where it must, and rank 0 says why.
  Backends(const DeviceExecutor::Context& context, const SetUp& set_up, const Planning& planning, int device);

  // Whether Weft's own kernels serve every call, and so compare its signature themselves.
  bool are_all_kernels() const { return !nccl && !staging; }

  StreamOrder order;
  std::optional<PlanCache> plans;
  std::optional<BlockBudget> budget;
  PinnedMemory host_words;
  DeviceMemory device_words;
  DeviceMemory scratch;
  TransferArguments common{};  // what all the launches of the present call share
  std::unique_ptr<FailureRelay> relay;
  std::unique_ptr<ReplayMarks> replays;
  std::unique_ptr<DeviceTeam> team;
  std::unique_ptr<Staging> staging;
  std::unique_ptr<DirectRail> direct;
  std::unique_ptr<NcclBackend> nccl;
  std::unique_ptr<NcclWatchdog> nccl_watchdog;
  // For a rail's phase, beside the kernels of other slices.
  Stream side_stream;
  std::array<Event, 3> side_events;
  std::unique_ptr<CallTracker> tracker;  // only with an agent
};

}  // namespace weft::cuda
