#include "collectives/collective.h"

#include <fmt/format.h>

namespace weft {

std::string_view name_of(DataType type) {
  constexpr std::array<std::string_view, kDataTypeCount> kNames{
      "int8",    "uint8",   "int32",   "uint32",   "int64",       "uint64",
      "float16", "float32", "float64", "bfloat16", "float8_e4m3", "float8_e5m2"};
  return kNames.at(static_cast<size_t>(type));
}

std::string_view name_of(ReduceOp op) {
  constexpr std::array<std::string_view, kReduceOpCount> kNames{"sum",  "prod", "max",  "min",       "avg",
                                                                "band", "bor",  "bxor", "scaled_sum"};
  return kNames.at(static_cast<size_t>(op));
}

std::string_view name_of(CollectiveKind kind) {
  switch (kind) {
    case CollectiveKind::all_reduce: return "all_reduce";
    case CollectiveKind::all_gather: return "all_gather";
    case CollectiveKind::reduce_scatter: return "reduce_scatter";
    case CollectiveKind::broadcast: return "broadcast";
    case CollectiveKind::barrier: return "barrier";
    case CollectiveKind::reduce: return "reduce";
    case CollectiveKind::gather: return "gather";
    case CollectiveKind::scatter: return "scatter";
    case CollectiveKind::all_to_all: return "all_to_all";
    case CollectiveKind::all_to_all_v: return "all_to_all_v";
    case CollectiveKind::all_gather_v: return "all_gather_v";
    case CollectiveKind::send: return "send";
    case CollectiveKind::receive: return "recv";
    case CollectiveKind::moe_route: return "moe_route";
    case CollectiveKind::moe_dispatch: return "moe_dispatch";
    case CollectiveKind::moe_combine: return "moe_combine";
    case CollectiveKind::signal: return "signal";
    case CollectiveKind::init: return "init";
    case CollectiveKind::split: return "split";
    case CollectiveKind::prepare: return "prepare";
    case CollectiveKind::alloc_host: return "alloc(host)";
    case CollectiveKind::alloc_cuda: return "alloc(cuda)";
    case CollectiveKind::register_buffer: return "register";
    case CollectiveKind::deregister_buffer: return "deregister";
    case CollectiveKind::device_team: return "get_device_team";
  }
  return "an unknown call";
}

std::string_view name_of(Wire wire) {
  return wire == Wire::int8 ? "int8" : wire == Wire::bfloat16 ? "bfloat16" : "plain";
}

std::string describe(const Collective& collective) {
  std::string text(name_of(collective.kind));
  if (collective.kind == CollectiveKind::barrier || is_set_up(collective.kind)) return text;
  if (collective.kind == CollectiveKind::all_to_all_v)
    return fmt::format("{}({})", text, name_of(collective.type));
  if (is_moe(collective.kind)) {
    text += collective.kind == CollectiveKind::moe_route
                ? fmt::format("(experts={}", collective.count)
                : fmt::format("(hidden={}, {}", collective.count, name_of(collective.type));
    return fmt::format("{}, checksum of top-k, capacity and the other options={:08x})", text,
                       static_cast<uint32_t>(collective.root));
  }
  if (collective.kind == CollectiveKind::signal)
    return fmt::format("the {} of the program's own kernel on slot {}", text, collective.count);
  if (const int hidden = collective.norm_hidden(); hidden > 0) {
    return fmt::format("all_reduce_rms_norm(tokens={}, hidden={}, {})", collective.count / hidden, hidden,
                       name_of(collective.type));
  }
  text += fmt::format("(count={}, {}", collective.count, name_of(collective.type));
  if (reduces(collective.kind)) text += fmt::format(", {}", name_of(collective.op));
  if (collective.precision.widens) text += ", into float32";
  if (collective.precision.wire != Wire::plain)
    text += fmt::format(", wire={}", name_of(collective.precision.wire));
  if (has_root(collective.kind)) text += fmt::format(", root={}", collective.root);
  if (collective.kind == CollectiveKind::all_gather_v)
    text += fmt::format(", checksum of counts={:08x}", static_cast<uint32_t>(collective.root));
  if (collective.kind == CollectiveKind::send || collective.kind == CollectiveKind::receive)
    text += fmt::format(", peer={}", collective.root);
  return text + ")";
}

}  // namespace weft
