// Turns the C API's arguments into requests, or throws ErrorCode::invalid_argument.
#pragma once

#include <weft/weft.h>

#include <span>

#include "control/settings.h"
#include "runtime/call/call.h"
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
DataType read_type(weft_dtype dtype);

// A call without its buffers. `op` and `root` are ignored by the kinds that have none.
Call read_call(CollectiveKind kind, size_t count, weft_dtype dtype, weft_op op, int root, int ranks);
void attach_buffers(Call& call, const void* in, void* out, int rank, int ranks);
// Returns its address.
uintptr_t check_buffer(const char* role, const void* buffer, size_t bytes, DataType type);

weft_op create_scaled_sum(double factor);
void destroy_scaled_sum(weft_op op);

}  // namespace weft
