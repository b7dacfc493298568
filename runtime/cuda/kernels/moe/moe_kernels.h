// The kernels of expert parallelism. Each comes as a call of the domain, and as a local step for what lies
// between domains.
#pragma once

#include "collectives/moe/plan.h"
#include "runtime/call/moe_call.h"
#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// A dispatch needs the registers that fewer threads leave it. A combine gains more from having many warps.
inline constexpr int kDispatchThreads = 384;
inline constexpr int kCombineThreads = 512;

struct RouteArguments {
  TeamView team;  // a local step has only `rank`, in the job, and `host`
  Collective signature;
  moe::Routing routing;
  moe::Route route;
  // If set, the ids are places, and each stands for its rank's entry in this list.
  const int32_t* domains;

  // A local step either writes this rank's tallies, or lays the rows out by all ranks'. With neither it has
  // no peers.
  int32_t* own_tallies;
  const int32_t* all_tallies;
  uint32_t* has_failed;  // lets only one block report
};

// A rank's tokens, or those that it relays.
struct Tokens {
  const std::byte* places;
  size_t pitch;
  int count;
  int width;
  // Of each rank of the job; negative outside the domain. Null if the job is one domain.
  const int32_t* local_ranks;
  int job_ranks;
};

// A block keeps every peer's addresses in shared memory.
inline constexpr int kMaxPushedRanks = 96;

struct DispatchArguments {
  TeamView team;
  Collective signature;
  Tokens tokens;
  moe::Dispatch dispatch;
  moe::Routing routing;  // for the rows and their gaps
  int rank;              // that the places of those rows name
  // Of each field's rows, if peers can write them all. Otherwise `shared_buffers` is 0.
  BufferPlacement shared[moe::Dispatch::kMaxFields];
  uint32_t shared_buffers;  // a checksum of their numbers
  moe::StagingPlan plan;
};

struct CombineArguments {
  TeamView team;
  Collective signature;
  Tokens tokens;
  moe::Combine combine;  // its weights lie as the places do
  int rows;
  int rank;
  BufferPlacement shared;  // of the rows, if peers can read them
  moe::StagingPlan plan;
};

// Of a token in a combine's staging: its places, and then a cell for each.
WEFT_HOST_DEVICE size_t cell_offset(int width, uint32_t row_bytes, int index) {
  constexpr size_t kLine = 128;
  const auto in_lines = [](size_t bytes) { return (bytes + kLine - 1) / kLine * kLine; };
  return in_lines(width * sizeof(moe::Place)) + index * in_lines(row_bytes);
}

EntryPoint<RouteArguments> route_kernel();
EntryPoint<RouteArguments> local_route_kernel();
EntryPoint<DispatchArguments> dispatch_kernel();
EntryPoint<DispatchArguments> local_dispatch_kernel();
EntryPoint<CombineArguments> combine_kernel(DataType type);
EntryPoint<CombineArguments> local_combine_kernel(DataType type);

}  // namespace weft::cuda
