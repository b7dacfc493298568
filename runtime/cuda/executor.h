// The communicator's way to its GPU.
#pragma once

#include <weft/device.h>

#include <memory>

#include "runtime/bootstrap/planning.h"
#include "runtime/call/moe_call.h"
#include "runtime/call/norm_call.h"
#include "runtime/call/transfer.h"
#include "runtime/cuda/stream/context.h"

namespace weft {

// Enqueues a communicator's calls on one GPU. This interface keeps CUDA's headers out of the rest.
class DeviceExecutor {
 public:
  DeviceExecutor() = default;
  DeviceExecutor(const DeviceExecutor&) = delete;
  DeviceExecutor& operator=(const DeviceExecutor&) = delete;
  virtual ~DeviceExecutor() = default;

  virtual int device() const = 0;
  virtual const Planner& planner() const = 0;
  virtual void set_planner(Planner planner) = 0;

  // `parts` are the transfers of an uneven collective.
  virtual void enqueue(const Call& call, std::span<const Transfer> parts, void* stream) = 0;
  virtual void enqueue(NormCall call, void* stream) = 0;
  // A routing without a capacity also waits for its stream.
  virtual void enqueue(moe::Call call, void* stream) = 0;
  virtual void enqueue_exchange(std::span<const Transfer> transfers, void* stream) = 0;
  // Waits for everything enqueued. Every kernel ends by its deadline or, if it holds its stream, at an abort.
  virtual void drain() = 0;

  // Collective.
  virtual std::shared_ptr<Window> allocate(const SetUp& set_up, size_t bytes) = 0;
  virtual std::shared_ptr<Window> share(const SetUp& set_up, std::byte* buffer, size_t bytes) = 0;
  virtual weft_device_team make_device_team(const SetUp& set_up) = 0;

  // The watchdog's round. It relays failures, moves the kernels' clock, and calls the failure handler.
  virtual void watch() = 0;
  // Passes failures between the kernels and Health, in both directions. It neither waits nor makes a CUDA
  // call.
  virtual void relay_failures() = 0;
  // From now on a failed call holds no stream, as after this rank's abort.
  virtual void let_streams_go_on() = 0;
  // Makes sure that Health knows of every failure so far, a fatal one of the CUDA context included.
  virtual void collect_failures() = 0;
};

// Collective.
std::unique_ptr<DeviceExecutor> make_cuda_executor(const DeviceContext& context, const SetUp& set_up,
                                                   const Planning& planning, int device);

// On the current device, for any communicator to register.
std::shared_ptr<Window> allocate_cuda_memory(size_t bytes);

// The device that a call without weft_prepare uses. Throws if there is none, or if `stream` is capturing.
int cuda_device_to_prepare(void* stream);

}  // namespace weft
