#pragma once

#include <weft/weft.h>

#include <stdexcept>
#include <string>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {

// A failure of Weft or of the front end. NCCL's own are passed on as results.
struct Error : std::runtime_error {
  Error(Result code, const std::string& message) : std::runtime_error(message), result(code) {}
  Error(weft_status status, const std::string& message);
  Result result;
};

// Throws Weft's last error.
void check(weft_status status);

// Keeps a message for ncclGetLastError, and prints it unless it repeats the one before: most programs show
// only a result's name.
void report_error(const char* message) noexcept;
// The same for the exception in flight.
Result report_current_error() noexcept;

template <class Body>
Result guarded(const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    return report_current_error();
  }
}

// The later of NCCL's last error and ours.
const char* last_error(Comm comm);

}  // namespace weft::nccl_front
