#include "tools/plan/call.h"

#include "support/error.h"
#include "support/log.h"
#include "support/units.h"
#include "tools/collective_names.h"

namespace weft::tools {

Collective make_call(CollectiveKind kind, const CallOptions& options) {
  const std::vector<DataType> types = parse_types(options.type);
  const std::vector<ReduceOp> ops = parse_operators(options.op);
  if (types.size() > 1 || ops.size() > 1)
    fail(ErrorCode::invalid_argument, "a plan is for one type and one operator, not all");
  if (kind == CollectiveKind::barrier) return {};
  const Collective call{.kind = kind, .type = types[0], .op = reduces(kind) ? ops[0] : ReduceOp::sum};
  if (is_bitwise(call.op) && is_floating(call.type))
    fail(ErrorCode::invalid_argument, "the operator {} needs an integer type, such as int32", options.op);
  return with_wire(call, options.wire);
}

Collective with_bytes(Collective call, size_t bytes, int ranks) {
  constexpr size_t kMaxPlannedBytes = size_t{1} << 50;
  if (bytes > kMaxPlannedBytes)
    fail(ErrorCode::invalid_argument, "a call's bytes may be at most {}", format_bytes(kMaxPlannedBytes));
  if (call.kind == CollectiveKind::barrier) return call;
  call.count = 1;
  const size_t least = call.whole_bytes(ranks);
  if (bytes == 0 || bytes >= least) {
    call.count = bytes / least;
  } else {
    warn("{} is the size of the whole buffer, and this {}'s least is {}: planning for that",
         format_bytes(bytes), command_name(call.kind), format_bytes(least));
  }
  return call;
}

}  // namespace weft::tools
