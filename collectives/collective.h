// A request, without pointers. Together with its sequence number it is a call's signature, so fields that a
// kind does not use keep their defaults, and there is no padding.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "collectives/host_device.h"

namespace weft {

// The values are those of weft_dtype.
enum class DataType : uint8_t {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2,
};
inline constexpr int kDataTypeCount = 12;

// Up to bit_xor, the values are those of weft_op.
enum class ReduceOp : uint8_t { sum, product, max, min, average, bit_and, bit_or, bit_xor, scaled_sum };
inline constexpr int kReduceOpCount = 9;

// Up to all_to_all, the values are those of weft_collective.
enum class CollectiveKind : uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  barrier,
  reduce,
  gather,
  scatter,
  all_to_all,
  // These go straight from each sender to each receiver. The peer of a send or receive is its root.
  all_to_all_v = 64,
  all_gather_v,
  send,
  receive,
  // Of expert parallelism. The count is that of the experts in a routing, and otherwise the hidden size.
  moe_route,
  moe_dispatch,
  moe_combine,
  signal,  // that a kernel of the program waits for; the count is its slot
  // Set-up calls move no data, but they too must match on every rank.
  init = 128,
  split,
  prepare,
  alloc_host,
  alloc_cuda,
  register_buffer,
  deregister_buffer,
  device_team,
};
inline constexpr int kCollectiveKindCount = 9;  // of those that are planned

constexpr bool is_planned(CollectiveKind kind) { return kind <= CollectiveKind::all_to_all; }
constexpr bool is_moe(CollectiveKind kind) {
  return kind >= CollectiveKind::moe_route && kind <= CollectiveKind::moe_combine;
}
constexpr bool is_set_up(CollectiveKind kind) { return kind >= CollectiveKind::init; }

constexpr size_t size_of(DataType type) {
  constexpr std::array<uint8_t, kDataTypeCount> kSizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return kSizes[static_cast<size_t>(type)];
}
constexpr bool is_floating(DataType type) { return type >= DataType::float16; }
// Sums of these are formed in fp32.
constexpr bool is_narrow_float(DataType type) { return is_floating(type) && size_of(type) < 4; }
constexpr bool is_bitwise(ReduceOp op) { return op >= ReduceOp::bit_and && op <= ReduceOp::bit_xor; }
WEFT_HOST_DEVICE constexpr bool reduces(CollectiveKind kind) {
  return kind == CollectiveKind::all_reduce || kind == CollectiveKind::reduce_scatter ||
         kind == CollectiveKind::reduce;
}
constexpr bool has_root(CollectiveKind kind) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce ||
         kind == CollectiveKind::gather || kind == CollectiveKind::scatter;
}
constexpr bool root_sends(CollectiveKind kind) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::scatter;
}
constexpr bool input_has_parts(CollectiveKind kind) {
  return kind == CollectiveKind::reduce_scatter || kind == CollectiveKind::scatter ||
         kind == CollectiveKind::all_to_all;
}
constexpr bool output_has_parts(CollectiveKind kind) {
  return kind == CollectiveKind::all_gather || kind == CollectiveKind::gather ||
         kind == CollectiveKind::all_to_all;
}
// Whether one of the buffers holds a part for every rank.
constexpr bool has_part_per_rank(CollectiveKind kind) {
  return input_has_parts(kind) || output_has_parts(kind);
}

// Only in these does every rank wait for every other.
constexpr bool joins_all(CollectiveKind kind) {
  return !has_root(kind) && kind != CollectiveKind::send && kind != CollectiveKind::receive;
}

// From the bytes of the longer buffer to those of nccl-tests' bus bandwidth.
constexpr double bus_factor(CollectiveKind kind, int ranks) {
  if (kind == CollectiveKind::all_reduce) return 2.0 * (ranks - 1) / ranks;
  const bool is_whole = kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce ||
                        kind == CollectiveKind::send || kind == CollectiveKind::receive;
  return is_whole ? 1 : (ranks - 1.0) / ranks;
}

// How values cross the network. The numbers are those of weft/fused.h.
enum class Wire : uint8_t { plain, bfloat16, int8 };

struct Precision {
  Wire wire : 6;
  bool widens : 1;    // the output is float32, and the type is narrower
  bool is_exact : 1;  // the call is planned as in reproducible mode

  friend constexpr bool operator==(Precision, Precision) = default;
};

struct Collective {
  uint64_t count = 0;  // per rank where has_part_per_rank
  // In an all_gather_v, a checksum of all the counts; where is_moe, of the options. See also norm_hidden().
  int32_t root = 0;
  CollectiveKind kind = CollectiveKind::barrier;
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  Precision precision{};

  // The length of the rows, if an RMSNorm follows the sum.
  constexpr int norm_hidden() const { return kind == CollectiveKind::all_reduce ? root : 0; }
  constexpr DataType output_type() const { return precision.widens ? DataType::float32 : type; }
  constexpr size_t bytes() const { return count * size_of(type); }
  constexpr bool has_input(int rank) const { return kind != CollectiveKind::scatter || rank == root; }
  constexpr bool has_output(int rank) const {
    return (kind != CollectiveKind::reduce && kind != CollectiveKind::gather) || rank == root;
  }
  // At the ranks that have that buffer.
  constexpr size_t input_bytes(int ranks) const { return bytes() * (input_has_parts(kind) ? ranks : 1); }
  constexpr size_t output_bytes(int ranks) const {
    return count * size_of(output_type()) * (output_has_parts(kind) ? ranks : 1);
  }
  // The longer buffer: the size that benchmarks quote.
  constexpr size_t whole_bytes(int ranks) const { return bytes() * (has_part_per_rank(kind) ? ranks : 1); }

  // Whether the order of the fold can change the result's bits.
  constexpr bool depends_on_order() const {
    return reduces(kind) && is_floating(type) && op != ReduceOp::min && op != ReduceOp::max;
  }

  friend constexpr bool operator==(const Collective&, const Collective&) = default;
};
static_assert(sizeof(Collective) == 16);

std::string_view name_of(DataType type);
std::string_view name_of(ReduceOp op);
std::string_view name_of(CollectiveKind kind);
std::string_view name_of(Wire wire);

// "all_reduce(count=1024, float32, sum)"
std::string describe(const Collective& collective);

}  // namespace weft
