// The line of Python that is making a call, on a thread that has released the GIL.
#pragma once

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
    label.add_line(path, PyUnstable_InterpreterFrame_GetLine(frame));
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
