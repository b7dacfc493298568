#include "runtime/call/call_label.h"

#include <cstring>

#include "control/call_page.h"

namespace weft {
namespace {

struct ThreadLabel {
  size_t length = 0;
  std::array<char, control::kLongestLabel> text{};
};
thread_local ThreadLabel thread_label;

}  // namespace

void set_call_label(const char* label) noexcept {
  ThreadLabel& mine = thread_label;
  mine.length = label != nullptr ? ::strnlen(label, mine.text.size()) : 0;
  std::copy_n(label, mine.length, mine.text.begin());
  if (!has_call_labels.load(std::memory_order_relaxed)) has_call_labels = true;
}

std::string_view label_of_this_thread() { return {thread_label.text.data(), thread_label.length}; }

}  // namespace weft
