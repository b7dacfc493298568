// Collectives, types and operators as the command line spells them. nccl-tests' spellings work too, case does
// not matter, and an unknown name throws ErrorCode::invalid_argument with the known ones.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "collectives/collective.h"

namespace weft::tools {

inline constexpr const char* kCollectiveChoices =
    "all-reduce, all-gather, reduce-scatter, broadcast, reduce, gather, scatter, all-to-all or barrier";

inline constexpr const char* kBenchmarkChoices =
    "all-reduce, all-gather, reduce-scatter, broadcast, reduce, gather, scatter, all-to-all, all-to-all-v, "
    "send-recv, barrier, moe or all-reduce-norm";

// "all-reduce"
std::string command_name(CollectiveKind kind);

CollectiveKind parse_collective(std::string_view name);
// Also send-recv.
CollectiveKind parse_step_collective(std::string_view name);
// Also all-to-all-v and send-recv.
CollectiveKind parse_benchmark(std::string_view name);
DataType parse_type(std::string_view name);
// "all" gives every one.
std::vector<DataType> parse_types(std::string_view name);
std::vector<ReduceOp> parse_operators(std::string_view name);
// Throws if the call cannot have that wire format.
Collective with_wire(Collective call, std::string_view name);

}  // namespace weft::tools
