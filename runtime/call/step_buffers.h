// Where one rank's places are.
#pragma once

#include "collectives/schedule/step.h"
#include "runtime/call/call.h"

namespace weft {

struct StepBuffers {
  Call call;
  std::byte* scratch = nullptr;

  // Null for a buffer that this rank does not have. Nothing writes to the input.
  std::byte* locate(Place place, size_t offset) const {
    std::byte* const start = place == Place::scratch ? scratch
                             : place == Place::input ? const_cast<std::byte*>(call.in)
                                                     : call.out;
    return start == nullptr ? nullptr : start + offset;
  }
  std::byte* locate(const Operand& operand) const { return locate(operand.place, operand.offset); }
  // For a step that writes this. Null unless it rounds to a wire format, and the caller keeps the errors.
  float* feedback_for(const Operand& destination) const {
    return call.feedback != nullptr && destination.is_packed() ? call.feedback + destination.element
                                                               : nullptr;
  }
};

}  // namespace weft
