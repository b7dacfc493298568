// The result of one non-blocking step of an algorithm.
#pragma once

namespace weft {

enum class Progress { stalled, moved, done, mismatch };

}  // namespace weft
