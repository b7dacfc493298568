// Sees which plans a test's collectives follow, so that a job can check that the algorithm which it forces
// has run.
#pragma once

#include <functional>
#include <string_view>

namespace weft::testing {

// If set, it is called with the plan's name after each of this thread's all-reduces, all-gathers,
// reduce-scatters and broadcasts.
inline thread_local std::function<void(std::string_view)> observe_plans;

}  // namespace weft::testing
