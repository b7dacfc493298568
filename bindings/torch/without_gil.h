#pragma once

#include <Python.h>
#include <unistd.h>

namespace weft::pytorch {

inline void take_gil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // An older Python that shuts down answers with pthread_exit, whose unwinding would abort the process.
    for (;;) pause();
  }
}

// Releases the GIL if this thread holds it, as it may when Python drops a backend. Futures' callbacks need
// it.
class WithoutGil {
 public:
  WithoutGil() : state_(Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (state_ != nullptr) take_gil(state_);
  }

 private:
  PyThreadState* state_;
};

// The opposite. A thread that has never run Python gets no GIL, since it has nothing to read there.
void with_gil_on_python_thread(const auto& work) noexcept {
  PyThreadState* const state = Py_IsInitialized() ? PyGILState_GetThisThreadState() : nullptr;
  if (state == nullptr) return;
  if (PyGILState_Check()) return work();
  take_gil(state);
  work();
  PyEval_SaveThread();
}

}  // namespace weft::pytorch
