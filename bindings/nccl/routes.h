#pragma once

#include <array>

#include "bindings/preload/tally.h"

namespace weft::nccl_front {

enum class Function {
  all_reduce,
  reduce_scatter,
  reduce,
  all_gather,
  broadcast,
  all_to_all,
  gather,
  scatter,
  send,
  receive
};

inline constexpr std::array kFunctionNames{
    "ncclAllReduce", "ncclReduceScatter", "ncclReduce",  "ncclAllGather", "ncclBroadcast",
    "ncclAlltoAll",  "ncclGather",        "ncclScatter", "ncclSend",      "ncclRecv"};

// To Weft, or why not. Each reason holds on all the ranks of a call or on none.
enum class Route {
  weft,
  planner,
  symmetric,
  point_to_point,
  one_rank,
  empty,
  not_started,
  stopped,
  foreign,
  scalar_on_device,
  wide_scalar,
  configured,
  invalid
};

inline constexpr std::array kRouteNames{"",
                                        "the planner prefers NCCL",
                                        "a window for NCCL's symmetric kernels",
                                        "point to point",
                                        "one rank",
                                        "no data",
                                        "Weft has not started",
                                        "a revoked communicator",
                                        "a type or operator that Weft lacks",
                                        "a scalar in device memory",
                                        "a 64-bit integer scalar",
                                        "a configuration of its own",
                                        "invalid arguments"};

// Never destroyed: the application's static destructors may call NCCL.
inline preload::Tally& tally() {
  static auto* const counts = new preload::Tally("NCCL", kFunctionNames, kRouteNames);
  return *counts;
}

}  // namespace weft::nccl_front
