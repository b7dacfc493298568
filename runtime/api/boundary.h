// Where exceptions become status codes.
#pragma once

#include <weft/weft.h>

#include "runtime/comm/communicator.h"

struct weft_comm final : weft::runtime::Communicator {
  using Communicator::Communicator;
  std::optional<weft::Shrinkage> shrinkage;  // if a shrink or a restore made it
  bool is_replacement = false;
};

namespace weft {

[[gnu::cold]] weft_status report_current_failure(const char* function) noexcept;

template <class Body>
weft_status guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return WEFT_OK;
  } catch (...) {
    return report_current_failure(function);
  }
}

template <class T>
T& not_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "{} is null", name);
  return *pointer;
}

// `regroup` is given the function that makes the communicator, and returns the Shrinkage.
std::unique_ptr<weft_comm> regrouped(const runtime::Communicator::Options& options, const auto& regroup) {
  std::unique_ptr<weft_comm> made;
  Shrinkage shrinkage = regroup([&](Bootstrap& bootstrap) {
    made.reset();
    made = std::make_unique<weft_comm>(bootstrap, options);
  });
  if (made) made->shrinkage = std::move(shrinkage);
  return made;
}

inline runtime::Communicator& usable(weft_comm* comm) {
  if (not_null(comm, "the communicator").is_inherited())
    fail(ErrorCode::invalid_argument,
         "the communicator belongs to the process that this one was forked from");
  return *comm;
}

}  // namespace weft
