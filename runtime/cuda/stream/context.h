// The parts of a communicator that its GPU's calls work with.
#pragma once

#include "control/settings.h"
#include "runtime/call/shared_buffers.h"
#include "runtime/progress/engine.h"

namespace weft {

// As in weft_options. With one, nothing behind a failed call runs on its stream until this rank aborts.
struct FailureHandler {
  void (*call)(void* context, const char* verdict) = nullptr;
  void* context = nullptr;
};

struct DeviceContext {
  Health& health;
  Recorder& recorder;
  PeerLinks& links;
  HangDetector& detector;
  Engine& engine;
  const SharedBuffers& buffers;
  const Settings& settings;
  FailureHandler failure_handler;
  bool caller_runs_nccl;  // as in weft_private_prepare_beside_nccl
};

}  // namespace weft
