// Routings, dispatches and combines on GPU memory.
//
// In one domain each is one kernel. Between domains, a rank has a relay in each, which takes its place in
// that domain's kernel. Local kernels pack and unpack what the two exchange.
#pragma once

#include "runtime/cuda/backends.h"
#include "runtime/cuda/kernels/moe/moe_kernels.h"
#include "runtime/cuda/stream/stream_scratch.h"

namespace weft::cuda {

// One thread at a time uses it, with its device current.
class MoeCalls {
 public:
  MoeCalls(const DeviceContext& context, Backends& backends, CallMonitor& monitor, StreamScratch& scratch);

  bool is_one_kernel() const { return domains_.groups() == 1; }
  // Comes before the call has a number. It throws for what this job cannot do, and completes the signature.
  void admit(moe::Call& call, bool captures) const;
  void enqueue(const moe::Call& call, const StreamCall& on);
  // Once a routing without a capacity has ended.
  void read_sizes(int64_t* sizes) const;

 private:
  enum Item { tokens, entries };  // an entry is one of a token's places

  // The items that this rank sends to its relays, or that it relays, in the order in which they lie.
  struct Part {
    int peer;
    size_t count;
  };
  struct Traffic {
    std::vector<Part> sent;
    std::vector<Part> relayed;
    int sent_count = 0;
    int relayed_count = 0;
  };

  void run(const moe::Call& call, const moe::Route& route, const StreamCall& on);
  void run(const moe::Call& call, const moe::Dispatch& dispatch, const StreamCall& on);
  void run(const moe::Call& call, const moe::Combine& combine, const StreamCall& on);

  void route_between_domains(const moe::Call& call, RouteArguments arguments, const StreamCall& on);
  void run_in_domain(const moe::Call& call, const Tokens& guests, const moe::Dispatch& dispatch,
                     const StreamCall& on) const;
  void run_in_domain(const moe::Call& call, const Tokens& guests, const moe::Combine& combine,
                     const StreamCall& on) const;

  moe::Routing sort_by_domain(const moe::Routing& routing, Item item, const StreamCall& on);
  std::byte* send_to_relays(const moe::Call& call, const moe::Routing& sorted, moe::Dispatch dispatch,
                            const Traffic& traffic, const StreamCall& on);
  void exchange(std::span<const Part> sends, std::byte* from, std::span<const Part> receives, std::byte* to,
                size_t item_bytes, const StreamCall& on) const;
  int32_t* all_gather(const int32_t* mine, size_t count, const StreamCall& on);

  int relay_of(int rank, int domain) const;
  size_t most_items(const moe::Shape& shape, Item item) const;
  Traffic traffic_of(const moe::Routing& routing, Item item) const;
  const int32_t* local_ranks() const;
  const int32_t* domains_of_ranks() const;
  int32_t* pinned_sizes();

  DeviceContext context_;
  Backends& backends_;
  CallMonitor& monitor_;
  StreamScratch& scratch_;
  int rank_;
  Grouping domains_;
  DeviceMemory rank_lists_;
  PinnedMemory sizes_;  // the rows, and then for each rank its tokens and its entries by domain
};

}  // namespace weft::cuda
