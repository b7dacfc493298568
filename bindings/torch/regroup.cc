// Groups made from a group: split, shrink and reconfigure. Only their members take part, through the store.
#include <c10/util/hash.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <algorithm>

#include "backend.h"
#include "without_gil.h"

namespace weft::pytorch {
namespace {

// Frameworks pass NCCL's options whatever the backend.
Options own_or(const c10::intrusive_ptr<c10d::Backend::Options>& given, const Options& inherited) {
  const auto* const own = dynamic_cast<const Options*>(given.get());
  Options options = own != nullptr ? *own : inherited;
  options.role = inherited.role;
  options.timeout = given ? given->timeout : inherited.timeout;
  return options;
}

std::string with_description(const std::string& name) {
  const pybind11::gil_scoped_acquire locked;
  return pybind11::module_::import("weft.torch._backend").attr("with_description")(name).cast<std::string>();
}

}  // namespace

// The part's name in PyTorch may differ from rank to rank, so it is not used, nor a store whose prefix it is.
c10::intrusive_ptr<c10d::Backend> Backend::part_of(const std::vector<int>& ranks,
                                                   const pytorch::Options& options, const std::string& name) {
  const auto store = c10::make_intrusive<c10d::PrefixStore>(c10::str("part ", c10::get_hash(ranks)), store_);
  const auto rank = static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin());
  const auto size = static_cast<int>(ranks.size());
  auto part = c10::make_intrusive<Backend>(store, rank, size, options,
                                           std::make_shared<Group>(store.get(), rank, size, options, name));
  if (cuda_device_ != kUnprepared) part->eagerConnectSingleDevice({c10::kCUDA, cuda_device_});
  return part;
}

// PyTorch gives the ranks that stay out no way to name their color.
c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& given) {
  if (std::ranges::count(ranks, rank_) == 0) return nullptr;
  if (last_split_store_.lock() == store) {
    if (auto made = last_split_.lock()) return made;
  }
  pytorch::Options options = own_or(given, options_);
  options.group_name = given->group_name;
  options.global_ranks_in_group.clear();
  const std::vector<uint64_t>& global = options_.global_ranks_in_group;
  for (const int rank : ranks) {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "a group of ", size_, " has no rank ", rank);
    options.global_ranks_in_group.push_back(global.empty() ? rank : global[rank]);
  }
  const c10::intrusive_ptr<c10d::Backend> part =
      part_of(ranks, options,
              with_description(c10::str("split group of ", ranks.size(), " from global rank ",
                                        options.global_ranks_in_group.front())));
  last_split_store_ = store;
  last_split_ = part;
  return part;
}

// The excluded ranks may be alive, so this is not weft_shrink. PyTorch destroys this group afterwards.
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<int64_t>& excluded, int flags,
                                                  const c10::intrusive_ptr<Options>& given) {
  constexpr int kShrinkAbort = 1;
  const WithoutGil unlocked;
  pytorch::Options options = own_or(given, options_);
  options.global_ranks_in_group.clear();  // a default group's ranks are numbered afresh
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(excluded, rank) > 0) continue;
    ranks.push_back(rank);
    if (!options_.global_ranks_in_group.empty())
      options.global_ranks_in_group.push_back(options_.global_ranks_in_group[rank]);
  }
  TORCH_CHECK_VALUE(std::ranges::count(ranks, rank_) == 1,
                    "a rank that is excluded takes no part in a shrink");
  if ((flags & kShrinkAbort) != 0) group_->abort();
  return part_of(ranks, options,
                 c10::str("process group ", options_.group_name, ", shrunk to ", ranks.size()));
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
Backend::Result Backend::reconfigure(const c10d::ReconfigureOptions& given) {
  const WithoutGil unlocked;
  std::vector<std::string> handles;
  std::visit([&](const auto& all) { handles.assign(all.begin(), all.end()); }, given.handles);
  if (!std::holds_alternative<std::vector<std::string>>(given.handles)) std::ranges::sort(handles);
  TORCH_CHECK_VALUE(std::ranges::count(handles, handle_) == 1, "the handles must hold this rank's own, once");
  const auto rank = static_cast<int>(std::ranges::find(handles, handle_) - handles.begin());
  const auto size = static_cast<int>(handles.size());

  if (!host_queue_->has_only_idle_receives() || group_->failure()) group_->abort();
  end_calls();
  pools_->close();
  options_.global_ranks_in_group.clear();
  pytorch::Options options = options_;
  options.timeout = given.timeout.value_or(options_.timeout);
  const auto store = c10::make_intrusive<c10d::PrefixStore>(c10::str("configuration ", given.uuid), store_);
  group_ = std::make_shared<Group>(store.get(), rank, size, options, "process group " + options_.group_name);
  if (given.timeout) group_->set_timeout(options_.timeout);
  rank_ = rank;
  size_ = size;
  collectives_ = 0;
  pools_ = std::make_unique<SharedPools>(group_, store, size);
  host_queue_ = std::make_shared<HostQueue>();
  matcher_ = std::make_shared<TagMatcher>(group_, rank, size);
  cuda_device_ = kUnprepared;
  if (bound_device_id_) eagerConnectSingleDevice(*bound_device_id_);

  const auto done = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  done->markCompleted(Tensors());
  return c10d::Work::create_from_future(done);
}
#endif

}  // namespace weft::pytorch
