// Turns the C API's arguments into requests, or throws ErrorCode::invalid_argument.
#pragma once

#include <weft/weft.h>

#include <span>

#include "control/settings.h"
#include "runtime/call/call.h"
#include "support/error.h"
#include "topology/model/placement.h"

namespace weft {

// The caller's struct, of whichever version, as the current one.
void read_struct(const void* given, const char* name, std::span<std::byte> current);
template <class Struct>
Struct read_struct(const Struct* given, const char* name) {
  Struct current{};
  read_struct(given, name, std::as_writable_bytes(std::span(&current, 1)));
  return current;
}
// Null gives the defaults.
weft_options read_options(const weft_options* options);
// Fills the caller's struct, of whichever version from the first on, but for its `struct_size`.
void write_info(std::span<const std::byte> current, size_t first_size, const char* name, void* info);
// With the options laid over them.
Settings settings_for(const weft_options& options, Settings settings);

MemoryKind read_memory(weft_memory memory);
void read_op(Call& call, weft_op op);
// Throws unless buffers that overlap are in place.
void check_overlap(const Call& call, int rank, int ranks);

// The next four are inline, since with a known kind little is left of them, and short calls notice the rest.

[[gnu::always_inline]] inline DataType read_type(weft_dtype dtype) {
  if (dtype < 0 || dtype >= kDataTypeCount)
    fail(ErrorCode::invalid_argument, "{} is not a weft_dtype", static_cast<int>(dtype));
  return static_cast<DataType>(dtype);
}

// Returns its address.
[[gnu::always_inline]] inline uintptr_t check_buffer(const char* role, const void* buffer, size_t bytes,
                                                     DataType type) {
  const auto address = reinterpret_cast<uintptr_t>(buffer);
  if (buffer == nullptr) fail(ErrorCode::invalid_argument, "the {} buffer is null", role);
  if ((address & (size_of(type) - 1)) != 0) {
    fail(ErrorCode::invalid_argument, "the {} buffer at {} is not aligned for {}", role, buffer,
         name_of(type));
  }
  // No process on x86-64 or Arm has addresses beyond this.
  if (address > (uintptr_t{1} << 57) - bytes)
    fail(ErrorCode::invalid_argument, "the {} buffer at {} overflows the address space", role, buffer);
  return address;
}

// A call without its buffers. `op` and `root` are ignored by the kinds that have none.
[[gnu::always_inline]] inline Call read_call(CollectiveKind kind, size_t count, weft_dtype dtype, weft_op op,
                                             int root, int ranks) {
  Call call{.collective = {.kind = kind}};
  if (kind == CollectiveKind::barrier) return call;

  Collective& collective = call.collective;
  collective.type = read_type(dtype);
  collective.count = count;
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size_of(collective.type) * (has_part_per_rank(kind) ? ranks : 1),
                             &bytes) ||
      bytes >> 56 != 0) {
    fail(ErrorCode::invalid_argument, "a count of {} {} elements overflows the buffer's size", count,
         name_of(collective.type));
  }
  if (reduces(kind) && op <= WEFT_AVG) collective.op = static_cast<ReduceOp>(op);
  if (reduces(kind) && op > WEFT_AVG) read_op(call, op);
  if (has_root(kind)) {
    if (root < 0 || root >= ranks)
      fail(ErrorCode::invalid_argument, "the root is {}, but must be from 0 to {}", root, ranks - 1);
    collective.root = root;
  }
  return call;
}

[[gnu::always_inline]] inline void attach_buffers(Call& call, const void* in, void* out, int rank,
                                                  int ranks) {
  const Collective& collective = call.collective;
  if (collective.count == 0) return;
  const size_t in_bytes = collective.input_bytes(ranks);
  const size_t out_bytes = collective.output_bytes(ranks);
  if (collective.has_input(rank))
    call.in = reinterpret_cast<const std::byte*>(check_buffer("input", in, in_bytes, collective.type));
  if (collective.has_output(rank))
    call.out = reinterpret_cast<std::byte*>(check_buffer("output", out, out_bytes, collective.output_type()));
  const auto from = reinterpret_cast<uintptr_t>(call.in);
  const auto to = reinterpret_cast<uintptr_t>(call.out);
  if (from != 0 && to != 0 && from < to + out_bytes && to < from + in_bytes) check_overlap(call, rank, ranks);
}

weft_op create_scaled_sum(double factor);
void destroy_scaled_sum(weft_op op);

}  // namespace weft
