// A block takes one destination at a time. It counts this rank's tokens for that rank's experts, learns the
// other ranks' counts, and numbers the tokens. So blocks need nothing of each other.
#include "runtime/cuda/kernels/moe/moe_kernels.h"
#include "runtime/cuda/kernels/primitives/headers.cuh"
#include "runtime/cuda/kernels/primitives/warp.cuh"

namespace weft::cuda {
namespace {

constexpr int kMostBins = moe::kMaxLocalExperts + 1;
constexpr int kCounters = 3 * kMostBins;
constexpr int kKeptIds = 8;
constexpr int kBadId = -2;

class Router {
 public:
  __device__ Router(const RouteArguments& arguments, int destination)
      : arguments_(arguments),
        routing_(arguments.routing),
        shape_(routing_.shape),
        destination_(destination),
        bins_(shape_.bins()),
        warps_(min(min(int{kCudaBlockThreads / kWarp}, kCounters / bins_), routing_.tokens / kWarp + 1)) {}

  __device__ void count() const {
    __syncthreads();
    for (int i = threadIdx.x; i < warps_ * bins_; i += blockDim.x) shared().counts[i] = shared().lanes[i] = 0;
    if (threadIdx.x == 0) shared().bad_entry = INT_MAX;
    __syncthreads();
    sweep(false);
    __syncthreads();
  }

  __device__ void write_tally(int32_t* tally) const {
    for (int word = threadIdx.x; word < moe::tally_words(shape_); word += blockDim.x)
      store_plain(tally + word, own_word(word));
  }

  // `word_of(source, word)` reads a tally. False after a fault.
  template <class WordOf>
  __device__ bool lay_out(const WordOf& word_of) const {
    Shared& all = shared();
    const int rank = arguments_.team.rank;
    const bool is_mine = destination_ == rank;
    if (threadIdx.x == 0) all.bad_source = INT_MAX;
    __syncthreads();
    for (int source = blockDim.x - 1 - threadIdx.x; source < shape_.ranks; source += blockDim.x) {
      if (word_of(source, bins_) != 0) atomicMin(&all.bad_source, source);
    }
    for (int bin = threadIdx.x; bin < bins_; bin += blockDim.x) {
      int total = 0;
      int before = 0;
#pragma unroll 8
      for (int source = 0; source < shape_.ranks; ++source) {
        const int count = word_of(source, bin);
        total += count;
        before += source < rank ? count : 0;
      }
      for (int source = 0; is_mine && routing_.source_counts != nullptr && source < shape_.ranks; ++source)
        store_plain(routing_.source_counts + source * bins_ + bin, word_of(source, bin));
      all.totals[bin] = total;
      for (int warp = 0; warp < warps_; ++warp) {
        const int count = all.counts[warp * bins_ + bin];
        all.counts[warp * bins_ + bin] = before;
        before += count;
      }
    }
    __syncthreads();
    if (threadIdx.x < kWarp) {
      const bool fits = add_up_offsets();
      if (const int source = all.bad_source; threadIdx.x == 0) {
        all.fault = source != INT_MAX ? moe::Fault::of(shape_, source,
                                                       {word_of(source, bins_), word_of(source, bins_ + 1),
                                                        word_of(source, bins_ + 2)})
                    : fits            ? moe::Fault{}
                                      : overflow(shape_, destination_);
      }
    }
    __syncthreads();
    const bool is_sound = all.fault.reason == moe::Fault::none;
    for (int bin = threadIdx.x; is_mine && bin < bins_; bin += blockDim.x) {
      store_plain(routing_.offsets + bin, is_sound ? all.offsets[bin] : 0);
      if (bin < shape_.local_experts) store_plain(routing_.counts + bin, is_sound ? all.totals[bin] : 0);
    }
    return is_sound;
  }

  __device__ void assign() const { sweep(true); }
  __device__ static const moe::Fault& fault() { return shared().fault; }

  // After count(), and until lay_out() has read it.
  __device__ int own_word(int word) const {
    if (word >= bins_) {
      const int entry = shared().bad_entry;
      if (entry == INT_MAX) return 0;
      return word == bins_ ? entry + 1 : static_cast<int>(id_at(entry) >> (word == bins_ + 1 ? 0 : 32));
    }
    int count = 0;
    for (int warp = 0; warp < warps_; ++warp) count += shared().counts[warp * bins_ + word];
    return count;
  }

 private:
  struct Shared {
    // By warp and bin.
    int counts[kCounters];
    unsigned lanes[kCounters];  // whose tokens are in that bin, of the present 32
    int totals[kMostBins];
    int offsets[kMostBins];
    int bad_entry;
    int bad_source;
    moe::Fault fault;
  };
  __device__ static Shared& shared() { return block_shared<Shared>(); }

  // moe::lay_out() by a warp, in which each lane has a run of experts. False if the rows do not fit.
  __device__ bool add_up_offsets() const {
    Shared& all = shared();
    const int lane = threadIdx.x;
    const int run = (shape_.local_experts + kWarp - 1) / kWarp;
    const int end = min(shape_.local_experts, (lane + 1) * run);
    int64_t own = 0;
    int most = 0;
#pragma unroll 1
    for (int expert = lane * run; expert < end; ++expert) {
      own += shape_.rows_for(all.totals[expert]);
      most = max(most, all.totals[expert]);
    }
    int64_t rows = own;
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int64_t below = from_lane(rows, max(lane - distance, 0));
      rows += lane >= distance ? below : 0;
    }
    int64_t offset = rows - own;
#pragma unroll 1
    for (int expert = lane * run; expert < end; offset += shape_.rows_for(all.totals[expert++]))
      all.offsets[expert] = static_cast<int>(offset);
    if (shape_.layout == moe::Layout::by_rank) rows = all.totals[shape_.local_experts];
    if (lane == kWarp - 1) all.offsets[shape_.local_experts] = static_cast<int>(rows);
    return __all_sync(kAllLanes, shape_.has_room(most, rows));
  }

  __device__ __noinline__ static moe::Fault overflow(const moe::Shape& shape, int destination) {
    return moe::lay_out(shape, destination, shared().totals, shared().offsets);
  }

  __device__ int64_t id_at(int entry) const {
    const moe::Route& route = arguments_.route;
    if (route.id_bytes == 4) return load_plain(reinterpret_cast<const int32_t*>(route.ids) + entry);
    const int64_t id = load_plain(reinterpret_cast<const int64_t*>(route.ids) + entry);
    if (arguments_.domains == nullptr) return id;
    return moe::rank_of(id) >= 0 && moe::rank_of(id) < arguments_.team.ranks
               ? load_plain(arguments_.domains + moe::rank_of(id))
               : -1;
  }

  __device__ int checked_id_at(int entry) const {
    const int64_t id = id_at(entry);
    return id >= -1 && id < shape_.experts() ? static_cast<int>(id) : kBadId;
  }
  __device__ bool is_bin(int bin) const { return bin >= 0 && bin < shape_.local_experts; }

  // Each warp has a run of tokens, and a lane one at a time.
  __device__ void sweep(bool assigns) const {
    const int warp = threadIdx.x / kWarp;
    const int lane = threadIdx.x % kWarp;
    if (warp >= warps_) return;
    int* const counts = shared().counts + warp * bins_;
    unsigned* const lanes = shared().lanes + warp * bins_;
    const int run = (routing_.tokens + warps_ * kWarp - 1) / (warps_ * kWarp) * kWarp;
    const int end = min(routing_.tokens, (warp + 1) * run);
    const int first_expert = destination_ * shape_.local_experts;
    for (int first = warp * run; first < end; first += kWarp) {
      const int entries = (first + lane) * shape_.top_k;
      const int top_k = first + lane < end ? shape_.top_k : 0;
      // Each of a lane's loads takes a line of its own, so it keeps the ids that most tokens have.
      int kept[kKeptIds];
#pragma unroll
      for (int k = 0; k < kKeptIds; ++k) kept[k] = k < top_k ? checked_id_at(entries + k) : -1;
      const auto for_each_id = [&](const auto& visit) {
#pragma unroll
        for (int k = 0; k < kKeptIds; ++k) {
          if (k < top_k) visit(k, kept[k]);
        }
#pragma unroll 1
        for (int k = kKeptIds; k < top_k; ++k) visit(k, checked_id_at(entries + k));
      };

      bool has_any = false;
      for_each_id([&](int k, int id) {
        if (id == kBadId) atomicMin(&shared().bad_entry, entries + k);
        if (!is_bin(id - first_expert)) return;
        atomicOr_block(lanes + (id - first_expert), 1U << lane);
        has_any = true;
      });
      if (has_any) atomicOr_block(lanes + shape_.local_experts, 1U << lane);
      __syncwarp();
      if (assigns && top_k > 0) {
        place(routing_.places + entries, has_any, for_each_id,
              [&](int bin) { return counts[bin] + __popc(lanes[bin] & ((1U << lane) - 1)); });
      }
      __syncwarp();
      for (int bin = lane; bin < bins_; bin += kWarp) {
        counts[bin] += __popc(lanes[bin]);
        lanes[bin] = 0;
      }
      __syncwarp();
    }
  }

  // Destination 0 also writes the places that are empty.
  template <class ForEachId, class TurnIn>
  __device__ __forceinline__ void place(moe::Place* places, bool has_any, const ForEachId& for_each_id,
                                        const TurnIn& turn_in) const {
    if (shape_.layout == moe::Layout::by_expert) {
      return for_each_id([&](int k, int id) {
        const int bin = id - destination_ * shape_.local_experts;
        if (is_bin(bin))
          store_plain(places + k, moe::place_at(destination_, shared().offsets[bin] + turn_in(bin)));
        if (id < 0 && destination_ == 0) store_plain(places + k, moe::kNowhere);
      });
    }
    // It has no ranks below it, and so counts all.
    const int index = moe::ranks_below(shape_, destination_ == 0 ? shape_.ranks : destination_, for_each_id);
    if (has_any)
      store_plain(places + (destination_ == 0 ? 0 : index),
                  moe::place_at(destination_, turn_in(shape_.local_experts)));
    for (int k = index; destination_ == 0 && k < shape_.top_k; ++k) store_plain(places + k, moe::kNowhere);
  }

  const RouteArguments& arguments_;
  const moe::Routing& routing_;
  const moe::Shape& shape_;
  int destination_;
  int bins_;
  int warps_;
};

struct SpoilPlaces {
  __device__ void operator()(size_t thread, size_t threads) const {
    for (size_t i = thread; i < size_t(routing.tokens) * routing.shape.top_k; i += threads)
      store_plain(routing.places + i, moe::kSpoiled);
    for (size_t bin = thread; with_counts && bin < size_t(routing.shape.bins()); bin += threads) {
      store_plain(routing.offsets + bin, 0);
      if (bin < size_t(routing.shape.local_experts)) store_plain(routing.counts + bin, 0);
    }
  }

  const moe::Routing& routing;
  bool with_counts;
};

__device__ int load_word(const int32_t* word) {
  return load_data<int>(reinterpret_cast<const std::byte*>(word), evict_normal());
}

// All ranks' tallies for one destination. If there is a thread for each two words, they are pushed as
// packets, which need no fence and no round trip. Longer ones are read from their ranks' staging.
class Tallies {
 public:
  __device__ Tallies(const CallBlock& block, const moe::Shape& shape, int destination)
      : team_(block.team()),
        words_(moe::tally_words(shape)),
        packets_((words_ + 1) / 2),
        destination_(destination),
        peer_(threadIdx.x / packets_) {}

  // This may come before the headers have met.
  __device__ void push(const CallBlock& block, const Router& router) const {
    if (!are_pushed() || peer_ >= team_.ranks) return;
    const int word = 2 * (threadIdx.x - peer_ * packets_);
    const Lanes<int, 2> pair{router.own_word(word), word + 1 < words_ ? router.own_word(word + 1) : 0};
    send_packet(inbox(block, peer_) + team_.rank * packets_ + word / 2, bits_as<uint64_t>(pair),
                block.flag());
  }

  __device__ bool gather(CallBlock& block, const Router& router, int planned, int step) const {
    if (!are_pushed()) {
      router.write_tally(staged(team_.rank));
      __syncthreads();
      if (threadIdx.x < kWarp) block.barrier(planned).arrive(step), block.await_peers(planned, step);
    } else if (peer_ < team_.ranks) {
      const Packet* const slot = inbox(block, team_.rank) + threadIdx.x;
      pushed()[threadIdx.x] = bits_as<Lanes<int, 2>>(block.receive(slot, load_packet(slot), peer_));
    }
    return block.sync();
  }

  __device__ int operator()(int source, int word) const {
    return are_pushed() ? pushed()[source * packets_ + word / 2].at[word % 2]
                        : load_word(staged(source) + word);
  }

 private:
  static_assert(kMaxCudaRanks * kCudaBlockThreads <= 2 * kPacketsPerShot);

  __device__ static Lanes<int, 2>* pushed() {
    return block_shared<Lanes<Lanes<int, 2>, kCudaBlockThreads>>().at;
  }
  __device__ bool are_pushed() const { return team_.ranks * packets_ <= kCudaBlockThreads; }
  __device__ Packet* inbox(const CallBlock& block, int receiver) const {
    return team_.workspace(receiver).packets[block.parity()][0] + destination_ * kCudaBlockThreads;
  }
  __device__ int32_t* staged(int source) const {
    return reinterpret_cast<int32_t*>(team_.workspace(source).staging) + destination_ * words_;
  }

  const TeamView& team_;
  int words_;
  int packets_;
  int destination_;
  int peer_;
};

__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    route(const RouteArguments __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  const int blocks = min(team.ranks, team.most_blocks);
  CallBlock block(team, arguments.signature);
  const HeaderExchange headers(block, {.signature = arguments.signature});
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    bool has_met = false;
    for (int planned = blockIdx.x; planned < blocks && !block.failed(); planned += gridDim.x) {
      for (int destination = planned, step = 1; destination < team.ranks; destination += blocks, ++step) {
        const Router router(arguments, destination);
        const Tallies tallies(block, arguments.routing.shape, destination);
        router.count();
        tallies.push(block, router);
        if (!has_met && !(has_met = headers.meet(block, [] { return true; }))) break;
        if (!tallies.gather(block, router, planned, step)) break;
        if (gridDim.x == blocks && destination + blocks >= team.ranks) let_next_kernel_start();
        if (!router.lay_out(tallies)) {
          if (threadIdx.x == 0 && block.stop({StopReason::routing}))
            publish(team.host->routing_fault, Router::fault());
          block.note_failure();
          break;
        }
        router.assign();
      }
    }
  }
  block.leave(SpoilPlaces{arguments.routing, true});
}

__global__ void __launch_bounds__(kCudaBlockThreads)
    local_route(const RouteArguments __grid_constant__ arguments) {
  const moe::Shape& shape = arguments.routing.shape;
  const size_t words = moe::tally_words(shape);
  for (int destination = blockIdx.x; destination < shape.ranks; destination += gridDim.x) {
    const Router router(arguments, destination);
    router.count();
    if (arguments.own_tallies != nullptr) {
      router.write_tally(arguments.own_tallies + destination * words);
      continue;
    }
    const auto word_of = [&](size_t source, int word) {
      return arguments.all_tallies != nullptr
                 ? load_word(arguments.all_tallies + (source * shape.ranks + destination) * words + word)
                 : router.own_word(word);
    };
    if (router.lay_out(word_of)) {
      router.assign();
      continue;
    }
    SpoilPlaces{arguments.routing, false}(threadIdx.x, blockDim.x);
    if (threadIdx.x != 0 || (arguments.has_failed != nullptr && atomicExch(arguments.has_failed, 1) != 0))
      continue;
    publish(arguments.team.host->routing_fault, Router::fault());
    hold_stream(*arguments.team.host);
  }
}

}  // namespace

EntryPoint<RouteArguments> route_kernel() { return {kListed<route>}; }
EntryPoint<RouteArguments> local_route_kernel() { return {kListed<local_route>}; }

}  // namespace weft::cuda
