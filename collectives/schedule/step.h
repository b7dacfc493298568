// Fold the sources by the contract's tree, in the order given, and write the result to every destination. A
// step waits until its messages have arrived and its links have room.
//
// The destinations have one format. So have the sources, unless the step packs or unpacks. A link occurs at
// most once on each side. A destination may be the very range of a source, as in a call made in place, but
// never overlaps one otherwise. A broadcast uses only the output.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "collectives/wire.h"

namespace weft {

enum class Place : uint8_t { input, output, scratch, link };

// A range of one of the rank's buffers, or the next message of its link to a peer.
struct Operand {
  Place place = Place::input;
  bool wide = false;  // holds fp32 in place of the call's narrow float type
  bool raw = false;   // a source that is this rank's own contribution: a scaled sum's factor applies to it
  int peer = 0;       // of a link
  size_t offset = 0;  // in bytes, in a buffer
  Wire wire = Wire::plain;
  size_t element = 0;  // of the input, that the first value in a wire format stands for

  bool is_link() const { return place == Place::link; }
  bool is_callers() const { return place == Place::input || place == Place::output; }
  bool is_packed() const { return wire != Wire::plain; }
  Format format(DataType type) const {
    if (wire == Wire::int8) return {.is_int8 = true};
    return {wire == Wire::bfloat16 ? DataType::bfloat16 : wide ? DataType::float32 : type};
  }
  size_t bytes(size_t count, DataType type) const { return format(type).bytes(count); }
};

struct Step {
  size_t count = 0;  // elements; 0 only in a barrier or an empty call
  std::span<const Operand> sources;
  std::span<const Operand> destinations;
  bool finishes = false;      // the result is complete, so an average divides now
  bool closes_group = false;  // in a schedule made of rounds: the round's last transfer

  // Whether the bytes pass unchanged.
  bool is_copy(ReduceOp op) const {
    return sources.size() == 1 && !finishes && sources[0].wide == destinations[0].wide &&
           sources[0].wire == destinations[0].wire && !(sources[0].raw && op == ReduceOp::scaled_sum);
  }
  bool has_wire() const {
    return destinations[0].is_packed() || std::ranges::any_of(sources, &Operand::is_packed);
  }
  // In a schedule made of rounds, a step that touches a link is one plain send or one plain receive.
  bool is_transfer() const { return sources[0].is_link() || destinations[0].is_link(); }
};

}  // namespace weft
