#include "backend.h"

#include <c10/core/impl/VirtualGuardImpl.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <tuple>

#include "polling.h"
#include "without_gil.h"

namespace weft::pytorch {
namespace {

// For calls that are still pending when a group is dropped without a shutdown: their peers may never come.
constexpr std::chrono::seconds kLastChance{5};

}  // namespace

Backend::Backend(c10::intrusive_ptr<c10d::Store> store, int rank, int size, const pytorch::Options& options,
                 std::shared_ptr<Group> group)
    : c10d::Backend(rank, size),
      options_(options),
      store_(std::move(store)),
      group_(std::move(group)),
      owner_(::getpid()),
      handle_(c10::str("weft ", owner_, " ", std::random_device()(), " ", std::random_device()())) {
  init();
}

Backend::~Backend() {
  if (::getpid() != owner_) {
    new (std::nothrow) auto(std::move(host_queue_));  // a forked child has neither its threads nor its calls
    new (std::nothrow) auto(std::move(matcher_));
    std::ignore = pools_.release();  // nor CUDA
    return;
  }
  try {
    const WithoutGil unlocked;
    if (!comes_true([&] { return host_queue_->has_only_idle_receives(); }, kLastChance)) group_->abort();
    end_calls();
  } catch (const std::exception& error) {
    LOG(WARNING) << "could not close a Weft process group: " << error.what();
  }
}

void Backend::end_calls() {
  host_queue_->complete_all_but_receives();
  close_group();
}

void Backend::close_group() {
  matcher_->flush();
  group_->close();
  matcher_->close();
  host_queue_->drain();
}

void Backend::shutdown() {
  if (::getpid() != owner_) return;
  const WithoutGil unlocked;
  host_queue_->complete_all_but_receives();
  // Nothing else would tell of a failure in the last CUDA calls, whose outputs are then NaN.
  std::exception_ptr unreported;
  if (cuda_device_ != kUnprepared && !group_->has_reported()) {
    c10::impl::VirtualGuardImpl(c10::kCUDA).synchronizeDevice(cuda_device_);
    unreported = group_->failure();
  }
  close_group();
  pools_->close();
  if (unreported) std::rethrow_exception(unreported);
}

void Backend::setTimeout(std::chrono::milliseconds timeout) {
  group_->set_timeout(timeout);
  options_.timeout = timeout;
}

// A subgroup inherits the default group's device_id, though one of Gloo's is seldom meant for the GPU.
void Backend::eagerConnectSingleDevice(at::Device device) {
  if (options_.role != Role::gloo) prepare(device);
}

void Backend::prepare(c10::Device device) {
  if (!device.is_cuda() || !group_->has_ranks()) return;
  group_->check(weft_prepare(group_->comm().get(), device.index()));
  cuda_device_ = device.index();
}

// A group without a GPU shares the pool at its first CUDA collective.
void Backend::register_mem_pool(PoolId pool, bool symmetric) {
  pools_->add(pool);
  if (cuda_device_ != kUnprepared) pools_->share_added({c10::kCUDA, cuda_device_}, collectives_, symmetric);
}

void Backend::startCoalescing() {
  // PyTorch does not end a batch that an exception has left, so that one is dropped here.
  batch_.emplace(c10d::OpType::COALESCED, "weft:coalesced");
}

Backend::Result Backend::endCoalescing() {
  TORCH_CHECK(batch_, "coalescing has not been started");
  Call batch = std::move(*batch_);
  batch_.reset();
  return launch(std::move(batch), true);
}

Backend::Result Backend::run(c10d::OpType type, const char* title, Manner manner,
                             c10::function_ref<void(Call&)> describe) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (!batch_) {
    Call call(type, title);
    call.use_timeout(manner.timeout);
    describe(call);
    return launch(std::move(call), manner.async);
  }
  try {
    batch_->use_timeout(manner.timeout);
    describe(*batch_);
  } catch (...) {
    batch_.reset();
    throw;
  }
  return nullptr;
}

Backend::Result Backend::launch(Call call, bool async) {
  call.note_origin();
  if (call.has_collectives()) ++collectives_;
  const bool has_timeout = call.has_timeout();
  if (call.device().is_cuda()) {
    if (call.has_collectives()) pools_->share_if_due(call.device(), collectives_);
    if (!has_timeout) return launch_on_cuda(std::move(call), async);
    Result work;
    group_->with_timeout(call.timeout(), [&] { work = launch_on_cuda(std::move(call), async); });
    return work;
  }
  const auto work = c10::make_intrusive<HostWork>(rank_, group_, std::move(call));
  // A blocking call would keep its timeout in force, for other threads too, until it returns.
  async || has_timeout ? work->start(host_queue_, matcher_) : work->run();
  if (!async && has_timeout) work->wait(kNoTimeout);
  host_queue_->sweep();
  return work;
}

Backend::Result Backend::launch_on_cuda(Call call, bool async) {
  const c10::Device device = call.device();
  const c10::DeviceIndex prepared = cuda_device_;
  TORCH_CHECK_VALUE(prepared == kUnprepared || prepared == device.index(),
                    "this process group works on cuda:", static_cast<int>(prepared),
                    ", so it cannot take a tensor on ", device);
  // A first collective prepares the device itself, and refuses clearly if a graph is being captured.
  if (prepared == kUnprepared && !call.has_collectives()) {
    try {
      prepare(device);
    } catch (c10::Error& error) {
      TORCH_RETHROW(
          error, "A group's first CUDA call needs all its ranks, unless init_process_group has a device_id");
    }
  }
  const std::optional<c10::Stream> side =
      async ? std::optional(side_streams_.stream_for(call)) : std::nullopt;
  Result work = c10::make_intrusive<CudaWork>(rank_, group_, std::move(call), side);
  cuda_device_ = device.index();
  return work;
}

}  // namespace weft::pytorch
