// What the program has said of the calls that a thread makes.
#pragma once

#include <atomic>
#include <string_view>

namespace weft {

// So that a program without labels does not pay for thread-local storage.
inline std::atomic<bool> has_call_labels = false;

void set_call_label(const char* label) noexcept;
std::string_view label_of_this_thread();

// Valid until this thread sets another.
inline std::string_view call_label() {
  return has_call_labels.load(std::memory_order_relaxed) ? label_of_this_thread() : std::string_view();
}

}  // namespace weft
