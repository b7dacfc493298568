#include "tools/collective_names.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "collectives/wire.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/bench/traffic.h"

namespace weft::tools {
namespace {

// "All-Reduce", "all_reduce", "all reduce" and "allreduce" are one name.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '-' && letter != '_' && letter != ' ') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

template <class Enum>
std::vector<Enum> parse(std::string_view name, const char* what, int count,
                        const std::map<std::string, Enum>& aliases, std::string_view listed = {}) {
  const std::string wanted = letters_of(name);
  if (const auto alias = aliases.find(wanted); alias != aliases.end()) return {alias->second};
  std::vector<Enum> all;
  std::string known;
  for (int index = 0; index < count; ++index) {
    const auto value = static_cast<Enum>(index);
    if (letters_of(name_of(value)) == wanted) return {value};
    all.push_back(value);
    known += fmt::format("{}{}", index > 0 ? ", " : "", name_of(value));
  }
  if (wanted == "all" && !std::is_same_v<Enum, CollectiveKind>) return all;
  fail(ErrorCode::invalid_argument, "'{}' is not {}; there are {}", name, what,
       listed.empty() ? known : listed);
}

}  // namespace

std::string command_name(CollectiveKind kind) {
  if (kind == bench::kSendRecv) return "send-recv";
  std::string name(name_of(kind));
  std::ranges::replace(name, '_', '-');
  return name;
}

CollectiveKind parse_collective(std::string_view name) {
  return parse<CollectiveKind>(name, "a collective", kCollectiveKindCount, {}).front();
}

CollectiveKind parse_step_collective(std::string_view name) {
  return parse<CollectiveKind>(name, "a collective", kCollectiveKindCount, {{"sendrecv", bench::kSendRecv}},
                               std::string("send-recv, ") + kCollectiveChoices)
      .front();
}

CollectiveKind parse_benchmark(std::string_view name) {
  return parse<CollectiveKind>(name, "a collective", kCollectiveKindCount,
                               {{"alltoallv", CollectiveKind::all_to_all_v}, {"sendrecv", bench::kSendRecv}},
                               kBenchmarkChoices)
      .front();
}

std::vector<DataType> parse_types(std::string_view name) {
  using enum DataType;
  return parse<DataType>(name, "a type", kDataTypeCount,
                         {{"half", float16},
                          {"float", float32},
                          {"double", float64},
                          {"fp16", float16},
                          {"fp32", float32},
                          {"fp64", float64},
                          {"bf16", bfloat16},
                          {"f8e4m3", float8_e4m3},
                          {"f8e5m2", float8_e5m2}});
}

DataType parse_type(std::string_view name) {
  const std::vector<DataType> types = parse_types(name);
  if (types.size() > 1) fail(ErrorCode::invalid_argument, "name one type, not all");
  return types.front();
}

std::vector<ReduceOp> parse_operators(std::string_view name) {
  return parse<ReduceOp>(name, "an operator", kReduceOpCount, {{"mulsum", ReduceOp::scaled_sum}});
}

Collective with_wire(Collective call, std::string_view name) {
  for (const Wire wire : {Wire::plain, Wire::bfloat16, Wire::int8}) {
    if (to_lower(name) != name_of(wire)) continue;
    if (wire != Wire::plain && !can_convert(call))
      fail(ErrorCode::invalid_argument,
           "--wire is for all-reduce and reduce-scatter, with sums or averages of float32 or a narrower "
           "float");
    call.precision.wire = wire;
    return call;
  }
  fail(ErrorCode::invalid_argument, "--wire takes plain, bfloat16 or int8, and not '{}'", printable(name));
}

}  // namespace weft::tools
