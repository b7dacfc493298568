#include "runtime/cuda/moe_calls.h"

#include "runtime/cuda/kernels/launch.h"
#include "support/checksum.h"

namespace weft::cuda {
namespace {

using moe::Dispatch;

constexpr int kMostLocalBlocks = 256;

int local_blocks(const moe::Call& call, size_t tokens) {
  const size_t most = call.max_blocks > 0 ? std::min(call.max_blocks, kMostLocalBlocks) : kMostLocalBlocks;
  return static_cast<int>(std::clamp<size_t>(tokens, 1, most));
}

Tokens tokens_of(const moe::Routing& routing) {
  const moe::Shape& shape = routing.shape;
  return {.places = reinterpret_cast<const std::byte*>(routing.places),
          .pitch = shape.top_k * sizeof(moe::Place),
          .count = routing.tokens,
          .width = shape.width(),
          .job_ranks = shape.ranks};
}

}  // namespace

MoeCalls::MoeCalls(const DeviceContext& context, Backends& backends, CallMonitor& monitor,
                   StreamScratch& scratch)
    : context_(context),
      backends_(backends),
      monitor_(monitor),
      scratch_(scratch),
      rank_(context.health.roster().rank),
      domains_(backends.planner().job().domains) {
  if (is_one_kernel()) return;
  const int ranks = domains_.ranks();
  std::vector<int32_t> lists(size_t{2} * ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const int domain = lists[ranks + rank] = domains_.group_of(rank);
    lists[rank] = domain == domains_.group_of(rank_) ? domains_.local_rank_of(rank) : kNobody;
  }
  rank_lists_ = copy_to_device(std::as_bytes(std::span(lists)));
}

const int32_t* MoeCalls::local_ranks() const { return reinterpret_cast<const int32_t*>(rank_lists_.get()); }
const int32_t* MoeCalls::domains_of_ranks() const { return local_ranks() + domains_.ranks(); }

int32_t* MoeCalls::pinned_sizes() {
  if (!sizes_) {
    const OutsideCaptures outside;
    sizes_ = allocate_pinned((1 + size_t{2} * domains_.ranks() * domains_.groups()) * sizeof(int32_t));
  }
  return reinterpret_cast<int32_t*>(sizes_.get());
}

void MoeCalls::admit(moe::Call& call, bool captures) const {
  moe::Shape& shape = call.routing.shape;
  if (captures && shape.stated_rows() == 0 && std::holds_alternative<moe::Route>(call.step))
    fail(ErrorCode::invalid_argument,
         "a routing in a graph needs a capacity: without one, it waits for its stream");
  if (is_one_kernel()) return;
  if (domains_.groups() > moe::kMaxLocalExperts) {
    fail(ErrorCode::invalid_argument, "experts can be spread over {} NVLink domains, but this job has {}",
         moe::kMaxLocalExperts, domains_.groups());
  }
  if (shape.stated_rows() == 0 || shape.max_tokens > 0) return;
  // The ranks must then have equal numbers of tokens, or they would disagree on their messages' lengths.
  shape.max_tokens = std::max(call.routing.tokens, 1);
  Checksum options;
  options.add(call.signature.root);
  options.add(shape.max_tokens);
  call.signature.root = static_cast<int32_t>(options.top_bits(32));
}

void MoeCalls::enqueue(const moe::Call& call, const StreamCall& on) {
  scratch_.start_call();
  std::visit([&](const auto& step) { run(call, step, on); }, call.step);
}

void MoeCalls::run(const moe::Call& call, const moe::Route& route, const StreamCall& on) {
  const moe::Routing& routing = call.routing;
  const RouteArguments arguments{.team = {.host = &monitor_.relay().pinned_words(), .rank = rank_},
                                 .signature = call.signature,
                                 .routing = routing,
                                 .route = route};
  if (!is_one_kernel()) {
    route_between_domains(call, arguments, on);
  } else if (domains_.ranks() == 1) {
    launch(local_route_kernel(), 1, arguments, on.stream);
  } else {
    backends_.kernels().run(arguments, call.max_blocks, on);
  }
  if (routing.sizes == nullptr) return;
  check(cudaMemcpyAsync(pinned_sizes(), routing.offsets + routing.shape.local_experts, sizeof(int32_t),
                        cudaMemcpyDefault, on.stream),
        "cudaMemcpyAsync");
}

void MoeCalls::route_between_domains(const moe::Call& call, RouteArguments arguments, const StreamCall& on) {
  const moe::Routing& routing = call.routing;
  const int ranks = domains_.ranks();
  const int blocks = local_blocks(call, ranks);
  const size_t words = size_t{1} * ranks * moe::tally_words(routing.shape);
  arguments.has_failed = monitor_.transfer_failed();
  arguments.own_tallies = scratch_.take<int32_t>(words);
  launch(local_route_kernel(), blocks, arguments, on.stream);
  arguments.all_tallies = all_gather(std::exchange(arguments.own_tallies, nullptr), words, on);
  launch(local_route_kernel(), blocks, arguments, on.stream);
  if (routing.sizes == nullptr) return;

  const size_t domains = domains_.groups();
  auto* const counts = scratch_.take<int32_t>(2 * domains);
  for (const Item item : {tokens, entries}) {
    check(cudaMemcpyAsync(counts + item * domains, sort_by_domain(routing, item, on).counts,
                          domains * sizeof(int32_t), cudaMemcpyDefault, on.stream),
          "cudaMemcpyAsync");
  }
  check(cudaMemcpyAsync(pinned_sizes() + 1, all_gather(counts, 2 * domains, on),
                        2 * domains * ranks * sizeof(int32_t), cudaMemcpyDefault, on.stream),
        "cudaMemcpyAsync");
}

// Behind the rows, for each peer: the tokens and entries that go to it, and those that it sends.
void MoeCalls::read_sizes(int64_t* sizes) const {
  const auto* const pinned = reinterpret_cast<const int32_t*>(sizes_.get());
  const auto count = [&](size_t source, Item item, int relay) {
    const int domain = domains_.group_of(relay);
    return !is_one_kernel() && relay_of(static_cast<int>(source), domain) == relay
               ? pinned[1 + (2 * source + item) * domains_.groups() + domain]
               : 0;
  };
  *sizes++ = pinned[0];
  for (int peer = 0; peer < domains_.ranks(); ++peer) {
    for (const Item item : {tokens, entries}) *sizes++ = count(rank_, item, peer);
    for (const Item item : {tokens, entries}) *sizes++ = count(peer, item, rank_);
  }
}

void MoeCalls::run(const moe::Call& call, const Dispatch& dispatch, const StreamCall& on) {
  Tokens guests = tokens_of(call.routing);
  if (is_one_kernel()) return run_in_domain(call, guests, dispatch, on);

  const Traffic traffic = traffic_of(call.routing, tokens);
  const std::byte* const records =
      send_to_relays(call, sort_by_domain(call.routing, tokens, on), dispatch, traffic, on);
  Dispatch relayed = dispatch;
  relayed.cast = moe::Cast::none;
  for (moe::Field& field : std::span(relayed.fields, relayed.field_count)) {
    field.in = records + field.offset;
    field.in_pitch = dispatch.record_bytes;
  }
  guests.places = records;
  guests.pitch = dispatch.record_bytes;
  guests.count = traffic.relayed_count;
  guests.local_ranks = local_ranks();
  run_in_domain(call, guests, relayed, on);
}

// A relay fetches each row as a sum of one, so the token's rank adds the same values as in one domain.
void MoeCalls::run(const moe::Call& call, const moe::Combine& combine, const StreamCall& on) {
  const moe::Routing& routing = call.routing;
  Tokens own = tokens_of(routing);
  if (is_one_kernel()) return run_in_domain(call, own, combine, on);

  const Traffic traffic = traffic_of(routing, entries);
  const moe::Routing sorted = sort_by_domain(routing, entries, on);
  Dispatch requests;
  requests.add(routing.places, sizeof(moe::Place), nullptr, sizeof(moe::Place));
  const Tokens guests{.places = send_to_relays(call, sorted, requests, traffic, on),
                      .pitch = requests.record_bytes,
                      .count = traffic.relayed_count,
                      .width = 1,
                      .local_ranks = local_ranks(),
                      .job_ranks = domains_.ranks()};
  const size_t row_bytes = combine.row_bytes();
  auto* const fetched = scratch_.take<std::byte>(row_bytes * traffic.relayed_count);
  auto* const returned = scratch_.take<std::byte>(row_bytes * traffic.sent_count);
  run_in_domain(call, guests, moe::Combine{combine.rows, fetched, nullptr, combine.hidden, combine.type}, on);
  exchange(traffic.relayed, fetched, traffic.sent, returned, row_bytes, on);

  own.places = reinterpret_cast<const std::byte*>(sorted.places);
  CombineArguments arguments{.tokens = own, .combine = combine, .rows = traffic.sent_count};
  arguments.combine.rows = returned;
  launch(local_combine_kernel(combine.type), local_blocks(call, own.count), arguments, on.stream);
}

void MoeCalls::run_in_domain(const moe::Call& call, const Tokens& guests, const Dispatch& dispatch,
                             const StreamCall& on) const {
  const DispatchArguments arguments{.signature = call.signature,
                                    .tokens = guests,
                                    .dispatch = dispatch,
                                    .routing = call.routing,
                                    .rank = rank_};
  if (domains_.size(domains_.group_of(rank_)) > 1)
    return backends_.kernels().run(arguments, call.max_blocks, on);
  launch(local_dispatch_kernel(), local_blocks(call, guests.count), arguments, on.stream);
}

void MoeCalls::run_in_domain(const moe::Call& call, const Tokens& guests, const moe::Combine& combine,
                             const StreamCall& on) const {
  const CombineArguments arguments{.signature = call.signature,
                                   .tokens = guests,
                                   .combine = combine,
                                   .rows = call.routing.rows,
                                   .rank = rank_};
  if (domains_.size(domains_.group_of(rank_)) > 1)
    return backends_.kernels().run(arguments, call.max_blocks, on);
  launch(local_combine_kernel(combine.type), local_blocks(call, guests.count), arguments, on.stream);
}

// It is a routing on one rank, whose experts are the domains.
moe::Routing MoeCalls::sort_by_domain(const moe::Routing& routing, Item item, const StreamCall& on) {
  const int top_k = routing.shape.top_k;
  const moe::Shape shape{
      .top_k = item == tokens ? top_k : 1,
      .local_experts = domains_.groups(),
      .expert_capacity = routing.sizes ? 0 : static_cast<int>(most_items(routing.shape, item))};
  const moe::Routing sorted{.shape = shape,
                            .tokens = routing.tokens * (top_k / shape.top_k),
                            .places = scratch_.take<moe::Place>(size_t{1} * routing.tokens * top_k),
                            .counts = scratch_.take<int32_t>(shape.bins()),
                            .offsets = scratch_.take<int32_t>(shape.bins())};
  const RouteArguments arguments{
      .team = {.host = &monitor_.host_words(), .ranks = domains_.ranks()},
      .routing = sorted,
      .route = {reinterpret_cast<const std::byte*>(routing.places), sizeof(moe::Place)},
      .domains = domains_of_ranks(),
      .has_failed = monitor_.transfer_failed()};
  launch(local_route_kernel(), 1, arguments, on.stream);
  return sorted;
}

// Returns the records that this rank relays.
std::byte* MoeCalls::send_to_relays(const moe::Call& call, const moe::Routing& sorted, Dispatch dispatch,
                                    const Traffic& traffic, const StreamCall& on) {
  const size_t record_bytes = dispatch.record_bytes;
  auto* const packed = scratch_.take<std::byte>(record_bytes * traffic.sent_count);
  auto* const relayed = scratch_.take<std::byte>(record_bytes * traffic.relayed_count);
  // A record that is only padding has no places.
  check(cudaMemsetAsync(packed, 0xff, record_bytes * traffic.sent_count, on.stream), "cudaMemsetAsync");
  for (moe::Field& field : std::span(dispatch.fields, dispatch.field_count)) {
    field.out = packed + field.offset;
    field.out_pitch = record_bytes;
  }
  const DispatchArguments arguments{
      .tokens = tokens_of(sorted), .dispatch = dispatch, .routing = {.rows = traffic.sent_count}};
  launch(local_dispatch_kernel(), local_blocks(call, sorted.tokens), arguments, on.stream);
  exchange(traffic.sent, packed, traffic.relayed, relayed, record_bytes, on);
  return relayed;
}

void MoeCalls::exchange(std::span<const Part> sends, std::byte* from, std::span<const Part> receives,
                        std::byte* to, size_t item_bytes, const StreamCall& on) const {
  std::vector<Transfer> transfers;
  const auto add = [&](CollectiveKind kind, std::span<const Part> parts, std::byte* buffer) {
    for (const auto& [peer, count] : parts) {
      transfers.push_back({{.count = count * item_bytes, .root = peer, .kind = kind}, buffer});
      buffer += count * item_bytes;
    }
  };
  add(CollectiveKind::send, sends, from);
  add(CollectiveKind::receive, receives, to);
  context_.detector.mismatches().transfer_check(on.id.channel).add(transfers, 0, false);
  backends_.exchange(transfers, on);
}

int32_t* MoeCalls::all_gather(const int32_t* mine, size_t count, const StreamCall& on) {
  auto* const all = scratch_.take<int32_t>(count * domains_.ranks());
  const Collective collective{.count = count, .kind = CollectiveKind::all_gather, .type = DataType::int32};
  backends_.run(backends_.choose(collective),
                {collective, reinterpret_cast<const std::byte*>(mine), reinterpret_cast<std::byte*>(all)},
                on);
  return all;
}

// On the rank's own rail, where that domain has one.
int MoeCalls::relay_of(int rank, int domain) const {
  return domains_.rank_at(domain, domains_.local_rank_of(rank) % domains_.size(domain));
}

size_t MoeCalls::most_items(const moe::Shape& shape, Item item) const {
  const int places =
      shape.layout == moe::Layout::by_rank ? std::min(shape.top_k, domains_.sizes().max) : shape.top_k;
  return size_t{1} * shape.max_tokens * (item == tokens ? 1 : places);
}

// With a capacity the host does not know the counts, so each part has room for the most.
MoeCalls::Traffic MoeCalls::traffic_of(const moe::Routing& routing, Item item) const {
  const auto part = [&](int peer, bool is_relayed) {
    return Part{peer, routing.sizes ? routing.sizes[1 + 4 * peer + 2 * is_relayed + item]
                                    : most_items(routing.shape, item)};
  };
  Traffic traffic;
  for (int domain = 0; domain < domains_.groups(); ++domain)
    traffic.sent_count +=
        static_cast<int>(traffic.sent.emplace_back(part(relay_of(rank_, domain), false)).count);
  for (int peer = 0; peer < domains_.ranks(); ++peer) {
    if (relay_of(peer, domains_.group_of(rank_)) == rank_)
      traffic.relayed_count += static_cast<int>(traffic.relayed.emplace_back(part(peer, true)).count);
  }
  return traffic;
}

}  // namespace weft::cuda
