// Everything that runs for a call: its phases, their slices, and what overlaps. Executors decide nothing.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "collectives/kernel_plan.h"
#include "collectives/schedule/schedule.h"
#include "collectives/schedule/step.h"

namespace weft {

// What carries out a phase.
enum class BackendKind : uint8_t {
  kernels,  // Weft's own, inside a domain
  nccl,
  links,  // Weft's links, which a proxy on the host drives for GPU memory
};

// The ranks that run a phase together, in the order of their ranks. Every rank is in one such team.
enum class Scope : uint8_t {
  job,
  domain,
  rail,  // those with the same local rank in each domain, in the order of the domains
};

// Where a phase's input or output starts: in the call's input or output, or in the GPU's scratch.
struct Location {
  Place place = Place::input;
  size_t offset = 0;
  size_t rank_stride = 0;    // more, for each step of the local rank
  size_t repeat_stride = 0;  // and for each repeat

  size_t offset_for(int local_rank, int repeat) const {
    return offset + local_rank * rank_stride + repeat * repeat_stride;
  }
};

// GPU data passes through pinned memory in chunks, each of which is a collective of its own on the host.
struct Chunks {
  size_t piece_bytes = 0;  // that a chunk has of each rank's part; 0 if not even one element of each fits
  size_t count = 1;
  Schedule last;  // the phase's own schedule is for the others
};

// A collective of its own. Only a phase that reads the call's input has a scaled sum as its operator.
struct Phase {
  // What `schedule` is for.
  Collective scheduled() const {
    Collective part = collective;
    if (chunks && chunks->count > 1) part.count = chunks->piece_bytes / size_of(part.type);
    return part;
  }

  BackendKind backend = BackendKind::kernels;
  Scope scope = Scope::job;
  Collective collective;
  Location from{Place::input};
  Location to{Place::output};
  int repeats = 1;
  // Without it, the kernels' phase is a single rank's copy.
  std::optional<KernelPlan> kernel;
  // On a GPU, a schedule that has no chunks is made of rounds: NCCL, GPUDirect or the proxy moves the bytes,
  // and Weft's kernel folds them. Without a schedule, NCCL runs its own collective, and GPUDirect deals out
  // the parts.
  std::optional<Schedule> schedule;
  std::optional<Chunks> chunks;
  double predicted_us = 0;  // of all repeats
};

// One repeat of a phase, on the caller's stream or on one beside it.
struct Launch {
  static constexpr int kEvents = 3;
  static constexpr int kNoEvent = -1;

  const Phase& phase;
  int repeat = 0;
  bool is_beside = false;
  int awaits = kNoEvent;  // the latest record of that event
  int records = kNoEvent;
};

enum class Reason : uint8_t { predicted, tuned, forced };

// Equal on every rank. On host memory it has just one phase.
struct Plan {
  std::span<const Phase> phases() const { return {storage.data(), size}; }
  const Phase& front() const { return storage[0]; }
  void add(const Phase& phase) {
    storage.at(size++) = phase;
    predicted_us += phase.predicted_us;
  }

  // In the order in which they are enqueued. The executor, the cost model and the tests all follow this.
  void for_each_launch(const auto& visit) const {
    constexpr int kReduced = 2;
    const int slices = overlaps ? front().repeats : 0;
    for (int slice = 0; overlaps && slice <= slices; ++slice) {
      if (slice < slices) {
        visit(Launch{.phase = storage[0], .repeat = slice, .records = kReduced});
        visit(Launch{storage[1], slice, true, kReduced, slice % 2});
      }
      if (slice > 0) visit(Launch{.phase = storage[2], .repeat = slice - 1, .awaits = (slice - 1) % 2});
    }
    for (const Phase& phase : phases().subspan(overlaps ? 3 : 0)) {
      for (int repeat = 0; repeat < phase.repeats; ++repeat) visit(Launch{phase, repeat});
    }
  }

  std::string_view name;
  Reason reason = Reason::predicted;
  // Its predicted time does not get it chosen over one that is not on standby: it must be forced or tuned.
  bool on_standby = false;
  // The repeats of the first three phases are slices. While one crosses the network in the second phase, the
  // kernels reduce the next slice and gather the last.
  bool overlaps = false;
  double predicted_us = 0;
  size_t size = 0;
  std::array<Phase, 4> storage;
};

}  // namespace weft
