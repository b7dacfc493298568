// One rank's side of a routing, a dispatch or a combine.
#pragma once

#include <variant>

#include "collectives/collective.h"
#include "collectives/moe/fp8.h"
#include "collectives/moe/layout.h"

namespace weft::moe {

// As weft_moe_routing.
struct Routing {
  Shape shape;
  int tokens = 0;
  int rows = 0;  // not known to the call that routes, unless they are stated
  Place* places = nullptr;
  int32_t* counts = nullptr;
  int32_t* offsets = nullptr;
  int32_t* source_counts = nullptr;
  int64_t* sizes = nullptr;
};

struct Route {
  const std::byte* ids;
  int id_bytes;
};

// One of the things that each token has.
struct Field {
  const std::byte* in;
  std::byte* out;
  size_t in_pitch;
  size_t out_pitch;
  uint32_t bytes;   // as it travels
  uint32_t offset;  // in the record
};

// A token travels as a record of its fields.
struct Dispatch {
  static constexpr int kPlaces = 0;  // which no row gets
  static constexpr int kValues = 1;
  static constexpr int kScales = 2;  // if there is a cast, which makes them
  static constexpr int kMaxFields = 7;
  static constexpr uint32_t kFieldAlignment = 16;

  void add(const void* in, size_t in_pitch, void* out, size_t bytes) {
    fields[field_count++] = {static_cast<const std::byte*>(in),
                             static_cast<std::byte*>(out),
                             in_pitch,
                             bytes,
                             static_cast<uint32_t>(bytes),
                             record_bytes};
    record_bytes += (static_cast<uint32_t>(bytes) + kFieldAlignment - 1) / kFieldAlignment * kFieldAlignment;
  }

  Field fields[kMaxFields] = {};
  int field_count = 0;
  uint32_t record_bytes = 0;
  Cast cast = Cast::none;
  DataType type = DataType::uint8;  // of the values before a cast
};

struct Combine {
  WEFT_HOST_DEVICE uint32_t row_bytes() const { return hidden * (type == DataType::float32 ? 4 : 2); }

  const std::byte* rows;
  std::byte* tokens;
  const float* weights;
  uint32_t hidden;
  DataType type;
};

struct Call {
  // Runs `check` on the address of each of its buffers that the GPU or the CPU will touch.
  void for_each_buffer(const auto& check) const {
    check(routing.places);
    check(routing.counts);
    check(routing.offsets);
    check(routing.source_counts);
    if (const Route* const route = std::get_if<Route>(&step)) check(route->ids);
    if (const Dispatch* const dispatch = std::get_if<Dispatch>(&step)) {
      for (const Field& field : dispatch->fields) check(field.in), check(field.out);
    }
    if (const Combine* const combine = std::get_if<Combine>(&step))
      check(combine->rows), check(combine->tokens), check(combine->weights);
  }

  Collective signature;
  Routing routing;
  std::variant<Route, Dispatch, Combine> step;
  int max_blocks = 0;
};

}  // namespace weft::moe
