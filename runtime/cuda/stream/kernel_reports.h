// Turns what failed or waiting kernels have written to the host into verdicts.
#pragma once

#include <atomic>
#include <span>

#include "runtime/cuda/kernels/primitives/workspace.h"
#include "runtime/monitor/liveness_check.h"
#include "runtime/monitor/verdict.h"

namespace weft::cuda {

// A kernel writes the reason last.
StopReason reason_of(auto& report) {
  return static_cast<StopReason>(std::atomic_ref(report.reason).load(std::memory_order_acquire));
}

// A view, which is made for each use. A `peer` is a local rank of the domain.
struct KernelReports {
  bool has_failure() const;
  Failure verdict() const;
  Failure verdict_on_late_peer(const HostWords::Report& report) const;
  std::optional<ControlChannel::Departure> departure_of(int peer) const;

  const Health& health;
  const LivenessCheck& liveness;
  HostWords& words;
  HostWords& pinned;  // the same, unless the rank is alone
  std::span<const int> domain;
  Seconds margin;  // by which a kernel's timeout exceeds its call's

 private:
  Seconds timeout_of(uint64_t kernel_timeout_ns) const;
  Failure verdict_on(const HostWords::Report& report) const;
  Failure verdict_on(const HostWords::TransferReport& report) const;
  Failure verdict_on(const Watch::SignalReport& report) const;
  Failure stall_verdict_on(const CallId& call, int peer, bool has_entered, Seconds waited) const;
  Failure departure_verdict_on(int peer, const CallId& call) const;
};

}  // namespace weft::cuda
