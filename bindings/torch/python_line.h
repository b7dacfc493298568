// The line of Python that is making a call, on a thread that has released the GIL.
#pragma once

#include <c10/util/hash.h>

#include <atomic>

#include "call_label.h"
#include "without_gil.h"

// Taking the GIL costs more than the rest of a label, and milliseconds beside a busy thread. A thread's own
// frames stand still while it is in here, but only the interpreter's own header describes them.
#if PY_VERSION_HEX >= 0x030c0000 && PY_VERSION_HEX < 0x030e0000 && !defined(Py_GIL_DISABLED) && \
    __has_include(<internal/pycore_frame.h>)
#define WEFT_READS_FRAMES
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#endif

namespace weft::pytorch {

#ifdef WEFT_READS_FRAMES
// Python finds a line by a search from the start of the function, so the answers are kept.
inline int line_of(_PyInterpreterFrame* frame, const PyCodeObject* code) {
  constexpr uint64_t kLineBits = (1 << 20) - 1;
  static std::array<std::atomic<uint64_t>, 256> known;
  // A later function may get this one's address.
  const uint64_t place =
      c10::twang_mix64(c10::get_hash(static_cast<const void*>(code), code->co_filename, code->co_firstlineno,
                                     PyUnstable_InterpreterFrame_GetLasti(frame)));
  std::atomic<uint64_t>& entry = known[place % known.size()];
  const uint64_t seen = entry.load(std::memory_order_relaxed);
  if ((seen ^ place) <= kLineBits) return static_cast<int>(seen & kLineBits);
  const int line = PyUnstable_InterpreterFrame_GetLine(frame);
  if (line >= 0 && uint64_t(line) <= kLineBits)
    entry.store((place & ~kLineBits) | line, std::memory_order_relaxed);
  return line;
}
#endif

// False if only the GIL will do.
inline bool add_line_without_gil([[maybe_unused]] CallLabel& label) {
#ifdef WEFT_READS_FRAMES
  const PyThreadState* const thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : nullptr;
  if (thread == nullptr) return true;
#if PY_VERSION_HEX < 0x030d0000
  _PyInterpreterFrame* frame = thread->cframe->current_frame;
  const auto code_of = [](_PyInterpreterFrame* of) { return of->f_code; };
#else
  _PyInterpreterFrame* frame = thread->current_frame;
  const auto code_of = _PyFrame_GetCode;
#endif
  for (; frame != nullptr; frame = frame->previous) {
    if (frame->owner == FRAME_OWNED_BY_CSTACK) continue;
    PyObject* const file = code_of(frame)->co_filename;
    if (!PyUnicode_IS_COMPACT_ASCII(file)) return false;
    const std::string_view path(static_cast<const char*>(PyUnicode_DATA(file)), PyUnicode_GET_LENGTH(file));
    if (CallLabel::is_library(path)) continue;
    label.add_line(path, line_of(frame, code_of(frame)));
    break;
  }
  return true;
#else
  return false;
#endif
}

inline void add_python_line(CallLabel& label) {
  if (!add_line_without_gil(label)) with_gil_on_python_thread([&] { label.add_line(); });
}

}  // namespace weft::pytorch
