#include "runtime/cuda/backends.h"

#include <set>

#include "support/log.h"

namespace weft::cuda {
namespace {

constexpr size_t kLeastScratchBytes = 256;

// CUDA otherwise loads a kernel at its first launch, which can wait for ever behind one that is spinning.
void load_kernels(bool has_team, bool has_peers) {
  const auto load = [](const void* kernel) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading Weft's kernels");
  };
  if (has_peers) load(transfer_kernel());
  if (has_peers) load(mark_kernel());
  for (int index = 0; index < kDataTypeCount; ++index) {
    const auto type = static_cast<DataType>(index);
    load(fold_kernel_for(type));
    if (!has_team) continue;
    load(packet_kernel_for(type));
    load(pipeline_kernel_for(type));
  }
}

void tell_once(const Roster& roster, const char* what, const Failure& reason) {
  static std::mutex mutex;
  static auto* const told = new std::set<const char*>;
  const std::scoped_lock lock(mutex);
  if (roster.rank == 0 && told->insert(what).second) warn("{}: {}", what, reason.what());
}

class Builder {
 public:
  Builder(Backends& backends, const DeviceExecutor::Context& context, const SetUp& set_up, int device)
      : built_(backends), context_(context), set_up_(set_up), roster_(set_up.roster()), device_(device) {}

  void build(const Planning& planning) {
    GpuCard card{};
    set_up_.agree([&] {
      load_kernels(set_up_.group().size() > 1, roster_.size() > 1);
      card = GpuCard::of(device_);
    });
    cards_ = set_up_.all_gather(card);
    const Tiers tiers = survey_gpus(set_up_, cards_);
    if (roster_.size() == 1) {
      built_.plans.emplace(planning.make_planner(tiers, {}));
      return;
    }
    PlannerOptions options{.max_blocks = agree_on_blocks(), .nccl = every_rank_wants_nccl()};
    allocate_words();
    options.peer_access = connect_team();
    const bool leaves_kernels = !roster_.is_one_host() || !options.peer_access;
    allocate_scratch(leaves_kernels ? options.gpu_scratch_bytes : 0);

    const NcclNeeds needs = planning.make_planner(tiers, options).nccl_needs();
    const std::shared_ptr<NcclComms> nccl = needs.job ? start_nccl(needs, leaves_kernels) : nullptr;
    if (needs.job) options.nccl = nccl != nullptr;
    if (!roster_.is_one_host())
      options.gpu_direct = start_direct(planning.make_planner(tiers, options).job());
    const JobModel& job = built_.plans.emplace(planning.make_planner(tiers, options)).planner().job();
    set_up_.agree([&] {
      watch_calls(nccl || leaves_kernels);
      if (nccl) {
        built_.nccl = std::make_unique<NcclBackend>(nccl, roster_, job.domains, built_.scratch.get());
        built_.nccl_watchdog = std::make_unique<NcclWatchdog>(nccl, context_, built_.order, *built_.replays,
                                                              *built_.relay, device_);
      }
      if (!leaves_kernels) return;
      built_.staging = std::make_unique<Staging>(context_, job, built_.common, !built_.nccl);
      built_.side_stream = make_stream();
      for (Event& event : built_.side_events) event = make_event();
    });
  }

 private:
  bool every_rank_wants_nccl() const {
    return std::ranges::min(set_up_.all_gather(int{context_.settings.nccl})) != 0;
  }

  int agree_on_blocks() {
    const GpuCard& mine = cards_[roster_.rank];
    const auto sharers = static_cast<int>(std::ranges::count(cards_, mine.uuid, &GpuCard::uuid));
    const BlockBudget& budget =
        built_.budget.emplace(device_, mine.multiprocessors, sharers, context_.settings.max_blocks);
    return std::ranges::min(set_up_.all_gather(budget.blocks()));
  }

  void allocate_words() {
    set_up_.agree([&] {
      built_.host_words = allocate_pinned(sizeof(HostWords));
      built_.device_words = allocate_on_device(sizeof(DeviceWords));
      const Stream stream = make_stream();
      check(cudaMemsetAsync(built_.device_words.get(), 0, sizeof(DeviceWords), stream.get()), "cudaMemset");
      check(cudaStreamSynchronize(stream.get()), "cudaMemset");
    });
    auto* const on_device = reinterpret_cast<DeviceWords*>(built_.device_words.get());
    built_.common.host = new (built_.host_words.get()) HostWords{};
    built_.common.failed = &on_device->transfer_failed;
    built_.replays = std::make_unique<ReplayMarks>(*built_.common.host, on_device);
  }

  // `has_phases` unless one of Weft's kernels is the whole of every call.
  void watch_calls(bool has_phases) {
    if (has_phases) built_.order.keep_starts();
    built_.relay = std::make_unique<FailureRelay>(context_.health, *built_.common.host,
                                                  context_.failure_handler, has_phases);
    if (!context_.health.recorder().agent()) return;
    built_.tracker =
        std::make_unique<CallTracker>(context_.health, built_.order, *built_.relay, *built_.replays, device_);
  }

  void allocate_scratch(size_t bytes) {
    set_up_.agree([&] { built_.scratch = allocate_on_device(std::max(bytes, kLeastScratchBytes)); });
  }

  bool connect_team() {
    try {
      set_up_.together([&] {
        if (set_up_.group().size() > 1)
          built_.team = std::make_unique<DeviceTeam>(set_up_.group(), device_, cards_, built_.common);
      });
      return true;
    } catch (const AgreedFailure& failure) {
      if (failure.code() != ErrorCode::cuda) throw;
      tell_once(roster_, "Weft's own kernels cannot reach the peers' GPUs, so slower ways are used", failure);
      built_.team.reset();
      return false;
    }
  }

  std::shared_ptr<NcclComms> start_nccl(const NcclNeeds& needs, bool leaves_kernels) {
    try {
      return NcclComms::start(set_up_,
                              {device_, needs, context_.settings.max_blocks, context_.health.timeout()});
    } catch (const AgreedFailure& failure) {
      tell_once(roster_,
                leaves_kernels ? "without NCCL, GPU data takes slower ways"
                               : "without NCCL, Weft's own kernels take every call",
                failure);
      return nullptr;
    }
  }

  bool start_direct(const JobModel& job) {
    const bool has_rdma = std::ranges::min(set_up_.all_gather(int{context_.mesh.network()->has_rdma()})) != 0;
    if (!can_use_gpu_direct(job, has_rdma)) return false;
    try {
      std::string address;
      set_up_.agree([&] {
        built_.direct = std::make_unique<DirectRail>(context_, job, built_.common, device_);
        address = built_.direct->address();
      });
      std::vector<std::string> addresses = set_up_.all_gather_texts(std::move(address));
      set_up_.agree([&] { built_.direct->connect(std::move(addresses), context_.health.timeout()); });
      return true;
    } catch (const AgreedFailure& failure) {
      tell_once(roster_, "GPU data passes through host memory, which is slower", failure);
      built_.direct.reset();
      return false;
    }
  }

  Backends& built_;
  const DeviceExecutor::Context& context_;
  const SetUp& set_up_;
  const Roster& roster_;
  int device_;
  std::vector<GpuCard> cards_;
};

}  // namespace

Backends::Backends(const DeviceExecutor::Context& context, const SetUp& set_up, const Planning& planning,
                   int device)
    : order(context.health.roster().size() > 1 ? StreamOrder::kCallsInFlight : 1) {
  Builder(*this, context, set_up, device).build(planning);
}

}  // namespace weft::cuda
