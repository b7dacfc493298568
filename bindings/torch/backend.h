#pragma once

#include <sys/types.h>

#include "cuda_work.h"
#include "host_work.h"
#include "shared_pools.h"

namespace weft::pytorch {

// One communicator serves a process group's CPU and CUDA tensors. The operations are in operations.cc and
// monitored_barrier.cc, and regroup.cc makes groups from groups.
class Backend final : public c10d::Backend {
 public:
  using Result = c10::intrusive_ptr<c10d::Work>;
  using Lists = std::vector<Tensors>;
  using Splits = std::vector<int64_t>;

  Backend(c10::intrusive_ptr<c10d::Store> store, int rank, int size, const pytorch::Options& options,
          std::shared_ptr<Group> group);
  ~Backend() override;

  const std::string getBackendName() const override { return kBackendName; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_.clone(); }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  c10d::ErrorType getError() override { return group_->error_type(); }
  void eagerConnectSingleDevice(at::Device device) override;
  void prepare(c10::Device device);
  void abort() override { group_->abort(); }
  void shutdown() override;
  void setTimeout(std::chrono::milliseconds timeout) override;

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& given) override;

  bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& given) override;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override { return handle_; }
  Result reconfigure(const c10d::ReconfigureOptions& given) override;
#endif

  // DDP and FSDP2 ask. A CPU tensor's device has no index.
  bool supportsTensorAlloc(c10::DeviceIndex device) override { return device >= 0 && at::hasCUDA(); }
  at::Tensor allocateTensor(long size, at::TensorOptions options) override {
    return pools_->allocate(size, options);
  }
  // As ProcessGroupNCCL's: with `symmetric` it is collective, and otherwise it need not be.
  void register_mem_pool(PoolId pool, bool symmetric);
  void deregister_mem_pool(PoolId pool) { pools_->remove(pool); }
  size_t count_shared_segments() { return pools_->count_shared(); }
  const std::shared_ptr<Group>& group() { return group_; }

  // Gloo's programs may count on a work for each part of a batch_isend_irecv.
  bool supportsCoalescing() const override { return options_.role != Role::gloo; }
  void startCoalescing() override;
  Result endCoalescing() override;

  Result allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Result allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return allreduce(tensors, options);
  }
  Result allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override;
  Result reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Result broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Result allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  Result _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override;
  Result allgather_coalesced(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  Result allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override;
  Result reduce_scatter(Tensors& outputs, Lists& inputs, const c10d::ReduceScatterOptions& options) override;
  Result _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& options) override;
  Result reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override;
  Result gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
  // NOLINTNEXTLINE(modernize-use-override): virtual only in later versions of PyTorch
  virtual Result gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& options);
  Result scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
  Result alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits, Splits& input_splits,
                       const c10d::AllToAllOptions& options) override;
  Result alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  Result send(Tensors& tensors, int peer, int tag) override;
  Result recv(Tensors& tensors, int peer, int tag) override;
  Result recvAnysource(Tensors& tensors, int tag) override;
  Result barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) override;

  // A call of Weft's own, which PyTorch has no name for.
  Result run_own(const char* title, bool async, c10::function_ref<void(Call&)> describe) {
    TORCH_CHECK_VALUE(!batch_, title, " cannot be coalesced");
    return run(c10d::OpType::UNKNOWN, title, {async, {}}, describe);
  }

 private:
  // What the options of all operations have in common.
  struct Manner {
    bool async;
    std::chrono::milliseconds timeout;
  };
  static Manner manner_of(const auto& options) { return {options.asyncOp, options.timeout}; }

  // While coalescing, an operation joins the batch and has no work of its own.
  Result run(c10d::OpType type, const char* title, Manner manner, c10::function_ref<void(Call&)> describe);
  c10::intrusive_ptr<c10d::Backend> part_of(const std::vector<int>& ranks, const pytorch::Options& options,
                                            const std::string& name);
  c10::DeviceIndex device_for_barrier(const c10d::BarrierOptions& options) const;
  void end_calls();
  void close_group();
  Result launch(Call call, bool async);
  Result launch_on_cuda(Call call, bool async);

  static constexpr c10::DeviceIndex kUnprepared = -1;

  pytorch::Options options_;
  c10::intrusive_ptr<c10d::Store> store_;
  std::shared_ptr<Group> group_;
  std::unique_ptr<SharedPools> pools_ = std::make_unique<SharedPools>(group_, store_, size_);
  std::shared_ptr<HostQueue> host_queue_ = std::make_shared<HostQueue>();
  std::shared_ptr<TagMatcher> matcher_ = std::make_shared<TagMatcher>(group_, rank_, size_);
  SideStreams side_streams_;
  std::atomic<c10::DeviceIndex> cuda_device_ = kUnprepared;
  std::atomic<uint64_t> collectives_ = 0;
  std::optional<Call> batch_;
  pid_t owner_;
  std::string handle_;

  // PyTorch splits once for each device type, with one store, and keeps only the first result.
  c10::weak_intrusive_ptr<c10d::Store> last_split_store_{c10::intrusive_ptr<c10d::Store>()};
  c10::weak_intrusive_ptr<c10d::Backend> last_split_{c10::intrusive_ptr<c10d::Backend>()};
};

}  // namespace weft::pytorch
